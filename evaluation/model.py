"""Tiderank as a method to evaluate: production's learner, publisher and published model."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.arrays import Floats
from ..core.catalogue import Item
from ..core.events import Events
from ..ranking.model import Model
from ..training.checks import choose_backend
from ..training.deltas import DeltaMaker
from ..training.learner import EVENTS_PER_ROUND, Learner, StepReport
from ..training.settings import Tower, TrainingSettings
from .splits import Case

_NO_STREAMS = np.zeros(0, np.int64)


class Tiderank:
    def __init__(
        self,
        settings: TrainingSettings,
        catalogue: Sequence[Item] = (),
        tower: Tower = "history",
        on_step: Callable[[StepReport], None] = lambda _: None,
    ) -> None:
        self.learner = Learner(settings, choose_backend(settings).backend, on_step, tower)
        if catalogue:
            self.learner.describe(catalogue)
        self._tower = tower
        self._delta_maker = DeltaMaker(self.learner)

    def fit(self, events: Events, item_count: int) -> None:
        self.learner.reserve_items(item_count)
        self.learner.remember(events)
        self.learner.fit()
        self.publish()

    def learn(self, events: Events, item_count: int) -> None:
        self.learner.reserve_items(item_count)
        for start in range(0, len(events), EVENTS_PER_ROUND):
            self.learner.learn(events[start : start + EVENTS_PER_ROUND])
        self.publish()

    def publish(self) -> None:
        self.model = Model(self._delta_maker.snapshot(_NO_STREAMS, 0)())

    def scores(self, cases: Sequence[Case]) -> Floats:
        user_embeddings = None
        if self._tower == "user":
            user_embeddings = np.stack([self.learner.user_embedding(case.user) for case in cases])
        queries = self.model.queries([case.history for case in cases], user_embeddings)
        return self.model.scores(queries, np.arange(self.model.size))
