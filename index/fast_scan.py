"""An index of fast-scan codes, two bits an entry, in one cluster or in many.

A cluster's centre holds its items' direction and the highest of their counts. The best few clusters
set a bar: the k-th score among their eligible items. The search is made again, wider, if another
cluster might clear that bar, or if too many items lie too near it for the codes to tell apart. So
a vague taste, a filter, a long history or a large k each get as much work as they need.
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
from ..ranking.trend import TREND_TERMS
from .search import Index, faiss, parameters

# The last candidate should lie this many of the codes' errors below the bar. In a crowd it must lie
# further, since the k-th is then there by luck, and the centres say less than they were tuned to.
_BLURS, _BLURS_IN_A_CROWD = 2.5, 3.5
_WIDENING, _ENOUGH_CANDIDATES = 4, 2000
_CODES_PER_SKETCH = 3  # Scanning that many codes costs about as much as one item of the model's.
_FIELDS = ("centres", "sizes", "blur", "reaches")


class Reach(NamedTuple):
    """How hard a search looks."""

    slack: float  # By how much an item may beat its cluster's centre, for a taste of length 1.
    margin: float  # The first round has the clusters that promise within this of the best,
    probes: int  # and at most this many.
    spare: int  # The first round's candidates beyond 2k, some of which will be seen.


class Round(NamedTuple):
    """A first search, with a row for each query."""

    found: Ints
    settled_by: Ints  # How many of the first candidates are sure to hold the best k, or else 0.
    bars: Floats  # The k-th eligible candidate's score, or with fewer, the last one's.
    opened: Ints
    promises: Floats  # Of the other clusters.
    lengths: Floats  # Of the tastes.


@inlined
def _open(promises: Floats, bar: float, opened: Ints, count: int) -> int:
    """Adds the best clusters above the bar to the `count` that are open, while there is room."""
    while count < len(opened):
        best, highest = -1, np.float32(bar)
        for cluster in range(len(promises)):
            if promises[cluster] > highest:
                best, highest = cluster, promises[cluster]
        if best < 0:
            break
        opened[count], promises[best] = best, -np.inf
        count += 1
    return count


@compiled
def _open_more(promises: Floats, bar: float, opened: Ints, count: int) -> int:
    return _open(promises, bar, opened, count)


@compiled
def _open_first(
    centres: Matrix,
    queries: Matrix,
    margin: float,
    promises: Matrix,
    opened: IntMatrix,
    lengths: Floats,
) -> None:
    widen_vectors()
    multiply(queries, centres, promises)
    for row in range(len(queries)):
        lengths[row] = np.sqrt(dot(queries[row, :-TREND_TERMS], queries[row, :-TREND_TERMS]))
        opened[row] = -1
        if _open(promises[row], -np.inf, opened[row, :1], 0):
            highest = dot(queries[row], centres[opened[row, 0]])
            _open(promises[row], highest - margin * lengths[row], opened[row], 1)


@inlined
def _bar(found: Ints, scores: Floats, eligible: Words, k: int) -> tuple[int, float]:
    """How many candidates it takes to get k eligible ones, and the k-th's score."""
    count = 0
    for place, item in enumerate(found):
        count += holds(eligible, item)
        if count == k:
            return place + 1, scores[place]
    return len(found), -np.inf


@compiled
def _settle(
    found: IntMatrix, scores: Matrix, eligible: WordMatrix, k: int, promises: Matrix,
    lengths: Floats, slack: float, gap: float, settled_by: Ints, bars: Floats,
) -> None:  # fmt: skip
    for row, length in enumerate(lengths):
        items, own = found[row], scores[row]
        end, bar = _bar(items, own, eligible[row], k)
        while end < len(items) and items[end] >= 0 and own[end] > bar - 2 * gap * length:
            end += 1
        is_sure = length > 0 and (items[-1] < 0 or own[-1] <= bar - gap * length)
        for promise in promises[row]:
            is_sure &= promise <= bar - slack * length
        settled_by[row], bars[row] = end * is_sure, max(bar, own[-1])


@dataclass
class FastScanIndex(Index):
    centres: Floats
    sizes: Ints
    blur: float  # The codes' usual error, for a taste of length 1.
    reaches: list[Reach]  # For queries that weigh the trend, and for those that do not.

    def search(self, queries: Floats, k: int, eligible: ItemSets) -> list[Ints]:
        reach = self.reaches[queries.item(-1) == 0]
        first = self.first_round(queries, k, eligible, reach)
        return [
            first.found[row, :count]
            if count
            else self._widening(queries[row], k, eligible[row], reach, first, row)
            for row, count in enumerate(first.settled_by.tolist())
        ]

    def first_round(self, queries: Floats, k: int, eligible: ItemSets, reach: Reach) -> Round:
        """One call of FAISS for all, and so without their filters."""
        count, gap = len(queries), _BLURS * self.blur
        promises = np.empty((count, len(self.centres)), np.float32)
        opened, settled_by = np.empty((count, reach.probes), np.int64), np.empty(count, np.int64)
        lengths, bars = np.empty(count, np.float32), np.empty(count, np.float32)
        _open_first(self.centres, queries, reach.margin, promises, opened, lengths)
        scores, found = self._scan(queries, opened, 2 * k + reach.spare, None)
        _settle(
            found, scores, eligible.words, k, promises, lengths, reach.slack, gap, settled_by, bars
        )
        return Round(found, settled_by, bars, opened, promises, lengths)

    def to_tensors(self) -> Tensors:
        return super().to_tensors() | {name: np.asarray(getattr(self, name)) for name in _FIELDS}

    @classmethod
    def from_tensors(cls, tensors: Tensors, **_: Any) -> Self:
        centres, sizes, blur, reaches = (tensors[name].copy() for name in _FIELDS)
        reaches = [Reach(a, b, int(probes), int(spare)) for a, b, probes, spare in reaches.tolist()]
        return super().from_tensors(
            tensors, centres=centres, sizes=sizes, blur=blur.item(), reaches=reaches
        )

    def _widening(
        self, query: Floats, k: int, eligible: ItemSet, reach: Reach, first: Round, row: int
    ) -> Ints:
        promises, length, bar = first.promises[row], first.lengths.item(row), first.bars.item(row)
        if not length:  # The codes keep too little of the trend to rank by it alone.
            return NO_ITEMS
        slack, gap = reach.slack * length, _BLURS * self.blur * length
        opened = np.empty_like(self.sizes)
        opened[: reach.probes] = first.opened[row]
        probes = int(np.count_nonzero(first.opened[row] >= 0))
        probes = _open_more(promises, bar - slack - gap, opened[: 2 * reach.probes], probes)
        crowd = 2 * k + reach.spare
        wanted, most = _WIDENING * crowd, max(_WIDENING * crowd, 2 * k + _ENOUGH_CANDIDATES)
        while self.sizes[opened[:probes]].sum() <= _CODES_PER_SKETCH * len(eligible):
            (scores,), (found,) = self._scan(query[None], opened[None, :probes], wanted, eligible)
            bar = scores.item(k - 1) if found.item(k - 1) >= 0 else -np.inf
            if found.item(crowd - 1) >= 0 and scores.item(crowd - 1) > bar - gap:
                gap = _BLURS_IN_A_CROWD * self.blur * length
                slack = max(slack, gap)
            room, before = opened[: _WIDENING * probes], probes
            probes = _open_more(promises, bar - slack, room, probes)
            if wanted < most and found.item(-1) >= 0 and scores.item(-1) > bar - gap:
                wanted = most
            elif probes == before:
                return found[: np.count_nonzero(scores >= bar - 2 * gap)]
        return NO_ITEMS  # The model can go through the eligible items sooner.

    def _scan(
        self, queries: Floats, clusters: Ints, count: int, eligible: ItemSet | None
    ) -> tuple[Floats, Ints]:
        """Through FAISS's bare call, since its wrapper costs more than a search."""
        shape, queries, pointer = (len(queries), count), in_pairs(queries), faiss.swig_ptr
        scores, found = np.empty(shape, np.float32), np.empty(shape, np.int64)
        self._index.search_preassigned_c(
            len(queries), pointer(queries), count, pointer(clusters), None,
            pointer(scores), pointer(found), False, parameters.of(eligible, clusters.shape[1]),
        )  # fmt: skip
        return scores, found


def in_pairs(rows: Floats) -> Floats:
    """A code stands for two entries, so an odd width gets a zero in front."""
    return np.insert(rows, 0, 0, axis=1) if rows.shape[1] % 2 else rows


def read_index(tensors: Tensors) -> Index:
    return (FastScanIndex if "centres" in tensors else Index).from_tensors(tensors)
