"""Tiderank as a method to evaluate: production's learner, snapshots and published model."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.arrays import Floats
from ..core.catalogue import Item
from ..core.events import Events
from ..ranking.model import Model
from ..ranking.pipeline import recommend_offline
from ..training import factorisation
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
        if self._tower == "user":
            self._item_rows = factorisation.item_rows(self.learner)
        else:
            self.model = Model(self._delta_maker.snapshot(_NO_STREAMS, 0)())

    def scores(self, cases: Sequence[Case]) -> Floats:
        """The scores of the top k + 1 that a server would list: the extra item reveals a tie."""
        users, histories, excluded, _, (k, *_) = zip(*cases, strict=True)
        if self._tower == "user":
            return factorisation.user_queries(self.learner, users, histories) @ self._item_rows.T
        scores = np.full((len(cases), self.model.size), -np.inf, np.float32)
        for row, listed in enumerate(recommend_offline(self.model, histories, excluded, k + 1)):
            scores[row, listed.items] = listed.scores
        return scores
