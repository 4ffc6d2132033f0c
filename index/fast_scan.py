"""An IVF index of fast-scan PQ codes, two bits an entry, in one cluster or in many.

A cluster's centre holds its items' direction and their highest counts, so it estimates their best
score. A search probes the top few clusters, and takes the k-th eligible score as its threshold. It
widens if another cluster's estimate may beat that, or if too many items lie within the quantisation
error of it. So the work adapts to a vague user embedding, a filter, a long history or a large k.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, Tensors
from ..core.compiled import (
    IntMatrix,
    Matrix,
    WordMatrix,
    Words,
    compiled,
    dot,
    holds,
    inlined,
    multiply,
    widen_vectors,
)
from ..core.sets import ItemSet, ItemSets
from ..ranking.layout import BLANKNESS
from .search import Index, faiss, parameters

# The last candidate should score this many quantisation errors below the threshold. With many near
# ties it takes more: the k-th is then there by luck, and the centres say less than in tuning.
_ERRORS, _ERRORS_WITH_NEAR_TIES = 2.5, 3.5
_WIDENING, _ENOUGH_CANDIDATES = 4, 2000
_SCANS_PER_ITEM = 3  # Scanning this many quantised codes costs about one exact score.
_WALKED_FROM = 20
_FIELDS = ("centres", "sizes", "code_error", "efforts")


class SearchEffort(NamedTuple):
    """Search parameters, tuned for each index. Scores are for a user embedding of length 1."""

    slack: float  # By how much an item's score may exceed its cluster's estimate.
    margin: float  # The first round probes the clusters whose estimate is within this of the best,
    probes: int  # and at most this many.
    spare: int  # The first round's candidates beyond 2k, since filters will drop some.
    reach: float = np.inf  # As `slack`, for a walk through the clusters' blocks,
    capped_reach: float = np.inf  # and for one under a diversity rule.


class Round(NamedTuple):
    """A first search, with a row for each query."""

    found: Ints
    settled_by: Ints  # How many of the first candidates are sure to hold the best k, or else 0.
    thresholds: Floats  # The k-th eligible candidate's score, or with fewer, the last one's.
    opened: Ints  # The clusters that were probed.
    estimates: Floats  # Of the other clusters' best scores.
    lengths: Floats  # Of the user embeddings.


@inlined
def _open(estimates: Floats, threshold: float, opened: Ints, count: int) -> int:
    """Appends the best clusters above the threshold to the `count` in `opened`, while they fit."""
    while count < len(opened):
        best, highest = -1, np.float32(threshold)
        for cluster in range(len(estimates)):
            if estimates[cluster] > highest:
                best, highest = cluster, estimates[cluster]
        if best < 0:
            break
        opened[count], estimates[best] = best, -np.inf
        count += 1
    return count


@compiled
def _open_more(estimates: Floats, threshold: float, opened: Ints, count: int) -> int:
    return _open(estimates, threshold, opened, count)


@compiled
def _open_first(
    centres: Matrix, queries: Matrix, margin: float,
    estimates: Matrix, opened: IntMatrix, lengths: Floats,
) -> None:  # fmt: skip
    widen_vectors()
    multiply(queries, centres, estimates)
    for row in range(len(queries)):
        lengths[row] = np.sqrt(dot(queries[row, :BLANKNESS], queries[row, :BLANKNESS]))
        opened[row] = -1
        if _open(estimates[row], -np.inf, opened[row, :1], 0):
            highest = dot(queries[row], centres[opened[row, 0]])
            _open(estimates[row], highest - margin * lengths[row], opened[row], 1)


@inlined
def _kth_eligible(found: Ints, scores: Floats, eligible: Words, k: int) -> tuple[int, float]:
    """How many candidates it takes to get k eligible ones, and the k-th's score."""
    count = 0
    for place, item in enumerate(found):
        count += holds(eligible, item)
        if count == k:
            return place + 1, scores[place]
    return len(found), -np.inf


@compiled
def _settle(
    found: IntMatrix, scores: Matrix, eligible: WordMatrix, k: int, estimates: Matrix,
    lengths: Floats, slack: float, gap: float, settled_by: Ints, thresholds: Floats,
) -> None:  # fmt: skip
    for row, length in enumerate(lengths):
        items, own = found[row], scores[row]
        end, threshold = _kth_eligible(items, own, eligible[row], k)
        while end < len(items) and items[end] >= 0 and own[end] > threshold - 2 * gap * length:
            end += 1
        is_sure = length > 0 and (items[-1] < 0 or own[-1] <= threshold - gap * length)
        for estimate in estimates[row]:
            is_sure &= estimate <= threshold - slack * length
        settled_by[row], thresholds[row] = end * is_sure, max(threshold, own[-1])


@dataclass
class FastScanIndex(Index):
    centres: Floats
    sizes: Ints
    code_error: float  # The typical quantisation error, for a user embedding of length 1.
    efforts: list[SearchEffort]  # For users, and for similar items.

    def search(self, queries: Floats, k: int, eligible: ItemSets, of_items: bool) -> list[Ints]:
        effort = self.efforts[of_items]
        first = self.first_round(queries, k, eligible, effort)
        return [
            first.found[row, :count]
            if count
            else self._widening(queries[row], k, eligible[row], effort, first, row)
            for row, count in enumerate(first.settled_by.tolist())
        ]

    def prefers_walk(self, k: int, is_blend: bool) -> bool:
        """These would take FAISS a second round."""
        return bool(self.clusters) and len(self.centres) > 1 and (is_blend or k >= _WALKED_FROM)

    def reach(self, of_items: bool, is_capped: bool) -> float:
        effort = self.efforts[of_items]
        return effort.capped_reach if is_capped else effort.reach

    def first_round(
        self, queries: Floats, k: int, eligible: ItemSets, effort: SearchEffort
    ) -> Round:
        """One FAISS call for all the queries, and so without their filters."""
        count, gap = len(queries), _ERRORS * self.code_error
        estimates = np.empty((count, len(self.centres)), np.float32)
        opened, settled_by = np.empty((count, effort.probes), np.int64), np.empty(count, np.int64)
        lengths, thresholds = np.empty(count, np.float32), np.empty(count, np.float32)
        _open_first(self.centres, queries, effort.margin, estimates, opened, lengths)
        scores, found = self._scan(queries, opened, 2 * k + effort.spare, None)
        _settle(
            found, scores, eligible.words, k, estimates,
            lengths, effort.slack, gap, settled_by, thresholds,
        )  # fmt: skip
        return Round(found, settled_by, thresholds, opened, estimates, lengths)

    def to_tensors(self) -> Tensors:
        return super().to_tensors() | {name: np.asarray(getattr(self, name)) for name in _FIELDS}

    @classmethod
    def from_tensors(cls, tensors: Tensors, **_: Any) -> Self:
        centres, sizes, code_error, efforts = (tensors[name].copy() for name in _FIELDS)
        efforts = [
            SearchEffort(a, b, int(c), int(d), *rest) for a, b, c, d, *rest in efforts.tolist()
        ]
        return super().from_tensors(
            tensors, centres=centres, sizes=sizes, code_error=code_error.item(), efforts=efforts
        )

    def _widening(
        self, query: Floats, k: int, eligible: ItemSet, effort: SearchEffort, first: Round, row: int
    ) -> Ints:
        estimates, length = first.estimates[row], first.lengths.item(row)
        threshold = first.thresholds.item(row)
        if not length:  # The quantised codes are too coarse to rank by the trend alone.
            return NO_ITEMS
        slack, gap = effort.slack * length, _ERRORS * self.code_error * length
        opened = np.empty_like(self.sizes)
        opened[: effort.probes] = first.opened[row]
        probes = int(np.count_nonzero(first.opened[row] >= 0))
        probes = _open_more(estimates, threshold - slack - gap, opened[: 2 * effort.probes], probes)
        crowd = 2 * k + effort.spare
        wanted, most = _WIDENING * crowd, max(_WIDENING * crowd, 2 * k + _ENOUGH_CANDIDATES)
        while self.sizes[opened[:probes]].sum() <= _SCANS_PER_ITEM * len(eligible):
            (scores,), (found,) = self._scan(query[None], opened[None, :probes], wanted, eligible)
            threshold = scores.item(k - 1) if found.item(k - 1) >= 0 else -np.inf
            if found.item(crowd - 1) >= 0 and scores.item(crowd - 1) > threshold - gap:
                gap = _ERRORS_WITH_NEAR_TIES * self.code_error * length
                slack = max(slack, gap)
            room, before = opened[: _WIDENING * probes], probes
            probes = _open_more(estimates, threshold - slack, room, probes)
            if wanted < most and found.item(-1) >= 0 and scores.item(-1) > threshold - gap:
                wanted = most
            elif probes == before:
                return found[: np.count_nonzero(scores >= threshold - 2 * gap)]
        return NO_ITEMS  # An exact scan of the eligible items is cheaper.

    def _scan(
        self, queries: Floats, clusters: Ints, count: int, eligible: ItemSet | None
    ) -> tuple[Floats, Ints]:
        """Calls FAISS's C++ method directly, since its Python wrapper costs more than a search."""
        shape, queries, pointer = (len(queries), count), in_pairs(queries), faiss.swig_ptr
        scores, found = np.empty(shape, np.float32), np.empty(shape, np.int64)
        self._index.search_preassigned_c(
            len(queries), pointer(queries), count, pointer(clusters), None,
            pointer(scores), pointer(found), False, parameters.of(eligible, clusters.shape[1]),
        )  # fmt: skip
        return scores, found


def in_pairs(rows: Floats) -> Floats:
    """Each PQ code covers two entries, so an odd width gets a zero beside the blankness."""
    zeros = np.zeros((len(rows), rows.shape[1] % 2), np.float32)
    return np.concatenate([rows[:, :BLANKNESS], zeros, rows[:, BLANKNESS:]], axis=1)


def read_index(tensors: Tensors) -> Index:
    return (FastScanIndex if "centres" in tensors else Index).from_tensors(tensors)
