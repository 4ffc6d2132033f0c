"""Measures an index's recall, and tunes its search effort to meet a target."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.events import History
from ..core.sets import ItemSets
from ..ranking.layout import BLANKNESS
from ..ranking.model import Model
from ..ranking.queries import similarity
from ..ranking.retrieve import Search, top_k
from .fast_scan import FastScanIndex, SearchEffort

_K = 10
_TUNED_RECALL = 0.995  # Leaves room for other users, and for the model to move.
_SLACKS = (*np.linspace(-0.3, 0.6, 31).tolist(), np.inf)
_SPARES = (20, 40, 80, 160, 320)
_EXTRA_SLACK = _EXTRA_MARGIN = 0.03
_ONE_ROUND_SHARE = 0.97
_FEWEST_USERS, _SIMILAR_ITEMS = 64, 64


class RecallCheck(NamedTuple):
    """Queries, their eligible items, and the lowest score of each exact top 10."""

    model: Model
    queries: Floats
    eligible: ItemSets
    thresholds: list[float]
    of_items: bool

    @classmethod
    def of(cls, model: Model, queries: Floats, excluded: list[Ints], of_items: bool) -> Self:
        eligible = ItemSets.copies(model.items, len(excluded))
        for own, items in zip(eligible, excluded, strict=True):
            own.discard(items)
        lists = top_k(model, None, queries, eligible, _K, of_items)
        thresholds = [scores.min(initial=np.inf) for _, scores in lists]
        return cls(model, queries, eligible, thresholds, of_items)

    @classmethod
    def of_users(cls, model: Model, histories: Sequence[History]) -> Self:
        return cls.of(model, model.queries(histories), [h.items for h in histories], False)

    def recall(self, index: Search) -> float:
        """By score, since items may tie."""
        lists = top_k(self.model, index, self.queries, self.eligible, _K, self.of_items)
        hits = [
            scores >= threshold - 1e-4
            for (_, scores), threshold in zip(lists, self.thresholds, strict=True)
        ]
        found = np.concatenate([np.ones(0, np.bool_), *hits])
        return float(found.mean()) if len(found) else 1.0


def tune(index: FastScanIndex, model: Model, histories: Sequence[History]) -> None:
    """Tunes for users and for similar items. With too few users, adds one-item histories."""
    rng = np.random.default_rng(model.version)
    lone = rng.choice(model.numbers, (max(_FEWEST_USERS - len(histories), 0), 1))
    histories = [*histories, *(History(item, np.full(1, model.clock)) for item in lone)]
    last = [history.items[-1:] for history in histories[:_SIMILAR_ITEMS]]
    checks = (
        RecallCheck.of_users(model, histories),
        RecallCheck.of(model, np.array([similarity(model, i)[0] for i in last]), last, True),
    )
    index.efforts = [_effort(index, check) for check in checks]


def _effort(index: FastScanIndex, check: RecallCheck) -> SearchEffort:
    """The slack decides the recall. The rest lets most queries be settled in the first round."""
    queries = check.queries
    estimates = index.centres @ queries.T
    lengths = np.linalg.norm(queries[:, :BLANKNESS], axis=1).clip(min=1e-9)

    def with_slack(slack: float) -> SearchEffort:
        needed = (estimates > check.thresholds - slack * lengths).sum(axis=0)
        probes = min(int(np.quantile(needed, _ONE_ROUND_SHARE)) + 1, len(estimates))
        lead = np.quantile((estimates.max(axis=0) - check.thresholds) / lengths, _ONE_ROUND_SHARE)
        margin = max(float(lead) + slack, 0) + _EXTRA_MARGIN
        efforts = [SearchEffort(slack, margin, probes, spare) for spare in _SPARES]
        rounds = (index.first_round(queries, _K, check.eligible, effort) for effort in efforts)
        settled = np.array([np.count_nonzero(own.settled_by) for own in rounds])
        return efforts[np.argmax(settled >= _ONE_ROUND_SHARE * settled.max())]

    def suffices(slack: float) -> bool:
        index.efforts = [with_slack(slack)] * 2
        return check.recall(index) >= _TUNED_RECALL

    return with_slack(_SLACKS[bisect_left(_SLACKS[:-1], True, key=suffices)] + _EXTRA_SLACK)
