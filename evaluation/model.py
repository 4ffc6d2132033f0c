"""Tiderank as a method to evaluate: production's learner, snapshots and published model."""

import copy
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..core.arrays import Floats
from ..core.events import Events
from ..ranking.model import Model
from ..ranking.pipeline import recommend_offline
from ..ranking.ranker import Ranker
from ..training import factorisation
from ..training.cascade import Cascade
from ..training.checks import choose_backend
from ..training.data.past import Past
from ..training.deltas import NO_POSITIONS
from ..training.learner import StepReport
from ..training.ranks import ALONE, Ranks
from ..training.settings import Tower, TrainingSettings
from .log import Log
from .splits import Case


class Tiderank:
    """Of the log, it reads only the catalogue, the types, and `others` that are past."""

    def __init__(
        self,
        settings: TrainingSettings,
        log: Log,
        tower: Tower = "history",
        on_step: Callable[[StepReport], None] = lambda _: None,
        ranks: Ranks = ALONE,
    ) -> None:
        backend = choose_backend(settings).backend
        self._new_cascade = partial(Cascade, settings, backend, on_step, tower=tower, ranks=ranks)
        self._log = log
        self._tower = tower
        self._begin(self._new_cascade())

    def fit(self, events: Events, item_count: int) -> None:
        self._cascade.reserve_items(item_count)
        if self._tower == "user":  # It is never served, so it has no second stage.
            self.learner.remember(events)
            self.learner.fit()
        else:
            self._cascade.fit(Past(self._log.with_others(events)[0]), self._log.types)
        self.publish()

    def learn(self, events: Events, item_count: int) -> None:
        self._cascade.reserve_items(item_count)
        if self._tower != "user":
            events, _ = self._log.with_others(events, after=self.learner.buffer.clock)
            self.ranker.take_in(events, self._log.types, self.model)
        self._cascade.learn(events)
        if (full := self._cascade).is_full:
            (cascade := self._new_cascade()).load_state(full.state()())
            self._begin(cascade)
            cascade.remember(full.past(), self._log.types)
        self.publish()

    def publish(self) -> None:
        if self._tower == "user":
            self._item_rows = factorisation.item_rows(self.learner)
        else:
            snapshot = self._delta_maker.snapshot(NO_POSITIONS, 0)()
            self.model = Model(self.ranker.added_to(snapshot, is_snapshot=True))

    def _begin(self, cascade: Cascade) -> None:
        self._cascade, self.learner, self.ranker = cascade, cascade.learner, cascade.ranker
        if self._log.catalogue:
            cascade.describe(self._log.catalogue)
        self._delta_maker = cascade.delta_maker()

    def scores(self, cases: Sequence[Case]) -> Floats:
        if self._tower == "user":
            users, histories, *_ = zip(*cases, strict=True)
            return factorisation.user_queries(self.learner, users, histories) @ self._item_rows.T
        return _listed(self.model, cases)


class Retrieval:
    """The first stage alone of a `Tiderank` that is being scored beside it."""

    def __init__(self, whole: Tiderank) -> None:
        self._whole = whole

    def fit(self, events: Events, item_count: int) -> None:
        pass

    learn = fit

    def scores(self, cases: Sequence[Case]) -> Floats:
        (model := copy.copy(self._whole.model)).ranker = Ranker.of({})
        return _listed(model, cases)


def _listed(model: Model, cases: Sequence[Case]) -> Floats:
    """The scores of the top k + 1 that a server would list: the extra item reveals a tie."""
    histories, excluded = [case.served for case in cases], [case.excluded for case in cases]
    scores = np.full((len(cases), model.size), -np.inf, np.float32)
    for row, listed in enumerate(recommend_offline(model, histories, excluded, cases[0].k + 1)):
        scores[row, listed.items] = listed.scores
    return scores
