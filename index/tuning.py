"""Measures an index's recall, and tunes its search effort to meet a target."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, ragged
from ..core.events import History
from ..core.sets import ItemSet, ItemSets
from ..ranking.item_table import Ranking
from ..ranking.layout import BLANKNESS
from ..ranking.loops import BLOCK
from ..ranking.model import Model
from ..ranking.queries import similarity
from ..ranking.retrieve import Scorer, Search, retrieve, top_k
from ..ranking.selection import WALKED, Quota, Walk
from ..ranking.shortlists import RETRIEVED
from .fast_scan import FastScanIndex, SearchEffort

_K = 10
_TUNED_RECALL = 0.995  # Leaves room for other users, and for the model to move.
_DEEP_RECALL = 0.98  # Of a long list, whose tail is full of near ties.
_SLACKS = (*np.linspace(-0.3, 0.6, 31).tolist(), np.inf)
_SPARES = (20, 40, 80, 160, 320)
_EXTRA_SLACK = _EXTRA_MARGIN = 0.03
_CAP, _DEEP_K, _WALKED_QUERIES = 2, 100, 64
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
        return cls(model, queries, eligible, _thresholds(lists), of_items)

    @classmethod
    def of_users(cls, model: Model, histories: Sequence[History]) -> Self:
        return cls.of(model, model.queries(histories), [h.items for h in histories], False)

    def recall(self, index: Search) -> float:
        lists = top_k(self.model, index, self.queries, self.eligible, _K, self.of_items)
        return _share_found(lists, self.thresholds)

    def served_recall(self, index: Search) -> float:
        """The ranker's candidates may come from a walk, and then it is the lower of the two."""
        recall = self.recall(index)
        if not (len(self.queries) and index.prefers_walk(RETRIEVED, is_blend=False)):
            return recall
        scorers = [Scorer(self.model, index, query) for query in self.queries]
        deep = retrieve(scorers, self.eligible, [RETRIEVED] * len(scorers))
        tops = [Ranking(items[:_K], scores[:_K]) for items, scores in deep]
        return min(recall, _share_found(tops, self.thresholds))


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
    baskets = [np.concatenate(own) for own in zip(last, last[1:], last[2:], strict=False)]
    singles = checks[1].queries
    blends = (singles[:-2] + singles[1:-1] + singles[2:]) / np.float32(np.sqrt(3))
    walked = checks[0], RecallCheck.of(model, blends, baskets, True)
    index.efforts = [
        _effort(index, check)._replace(
            reach=_reach(index, own, depth), capped_reach=_reach(index, check, _K, _CAP)
        )
        for check, own, depth in zip(checks, walked, (_DEEP_K, _K), strict=True)
    ]


def _reach(index: FastScanIndex, check: RecallCheck, k: int, cap: int = 0) -> float:
    """The least with which a walk meets the target for a top k.

    The hardest diversity rule is one that leads into other clusters, so the cap is on each cluster.
    """
    clusters, model = index.clusters, check.model
    assert clusters
    homes = np.zeros(model.size + 1, np.int32)  # The last entry takes the padding.
    homes[clusters.members] = 1 + ragged(BLOCK * np.diff(clusters.ends, prepend=0))[0]
    cases = [*zip(check.queries, check.eligible, strict=True)][:_WALKED_QUERIES]

    def best(query: Floats, items: Ints) -> Ranking:
        return model.best(query, items, k, quota=Quota(cap, homes))

    def walked(query: Floats, eligible: ItemSet, reach: float) -> Ints:
        quota, walk = Quota(cap * WALKED // _K, homes), Walk(clusters, reach, eligible)
        return model.best(query, NO_ITEMS, max(k, WALKED), None, quota, walk).items

    def suffices(reach: float) -> bool:
        lists = [best(query, walked(query, eligible, reach)) for query, eligible in cases]
        return _share_found(lists, thresholds) >= (_TUNED_RECALL if k == _K else _DEEP_RECALL)

    thresholds = _thresholds([best(query, eligible.members()) for query, eligible in cases])
    return max(_SLACKS[bisect_left(_SLACKS[:-1], True, key=suffices)], 0) + _EXTRA_SLACK


def _thresholds(lists: Sequence[Ranking]) -> list[float]:
    return [scores.min(initial=np.inf) for _, scores in lists]


def _share_found(lists: Sequence[Ranking], thresholds: Sequence[float]) -> float:
    """By score, since items may tie."""
    hits = [own.scores >= least - 1e-4 for own, least in zip(lists, thresholds, strict=True)]
    found = np.concatenate([np.ones(0, np.bool_), *hits])
    return float(found.mean()) if len(found) else 1.0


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
