"""An index of fast-scan codes, two bits an entry, in one cluster or in many.

A cluster's centre holds its items' direction and the highest of their counts. The best few clusters
set a bar: the k-th score among their eligible items. The search is made again, wider, if another
cluster might clear that bar, or if too many items lie too near it for the codes to tell apart. So
a vague taste, a filter, a long history or a large k each get as much work as they need.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..ranking.arrays import NO_ITEMS, Floats, Ints, Tensors
from ..ranking.compiled import (
    ABREAST,
    IntMatrix,
    Matrix,
    Words,
    compiled,
    dot,
    dots,
    holds,
    inlined,
    widen_vectors,
)
from ..ranking.sets import ItemSet
from ..ranking.trend import TREND_TERMS
from .search import Index, faiss, parameters

# The last candidate should lie this many of the codes' errors below the bar. In a crowd it must lie
# further, since the k-th is then there by luck, and the centres say less than they were tuned to.
_BLURS, _BLURS_IN_A_CROWD = 2.5, 3.5
_WIDENING, _ENOUGH_CANDIDATES = 4, 1500
_CODES_PER_SKETCH = 3  # Scanning that many codes costs about as much as one item of the model's.
_FIELDS = ("centres", "sizes", "blur", "reaches")


class Reach(NamedTuple):
    """How hard a search looks."""

    slack: float  # By how much an item may beat its cluster's centre, for a taste of length 1.
    margin: float  # The first round has the clusters that promise within this of the best,
    probes: int  # and at most this many.
    spare: int  # The first round's candidates beyond 2k, some of which will be seen.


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
    for row in range(len(queries)):
        for first in range(0, len(centres) - ABREAST + 1, ABREAST):
            for place, promise in enumerate(dots(queries[row], centres, first)):
                promises[row, first + place] = promise
        for cluster in range(len(centres) - len(centres) % ABREAST, len(centres)):
            promises[row, cluster] = dot(queries[row], centres[cluster])
        lengths[row] = np.sqrt(dot(queries[row, :-TREND_TERMS], queries[row, :-TREND_TERMS]))
        opened[row] = -1
        if _open(promises[row], -np.inf, opened[row, :1], 0):
            highest = dot(queries[row], centres[opened[row, 0]])
            _open(promises[row], highest - margin * lengths[row], opened[row], 1)


@compiled
def _settled_by(
    found: Ints, scores: Floats, eligible: Words, k: int, promises: Floats,
    length: float, slack: float, gap: float,
) -> int:  # fmt: skip
    """How many of the first candidates are sure to hold the best k, or 0 if all may not."""
    if not length:
        return 0
    end, count, slack, gap = 0, 0, slack * length, gap * length
    while count < k and end < len(found):
        count, end = count + holds(eligible, found[end]), end + 1
    bar = scores[end - 1] if count == k else -np.inf
    for promise in promises:
        if promise > bar - slack:
            return 0
    while end < len(found) and found[end] >= 0 and scores[end] > bar - 2 * gap:
        end += 1
    return end if found[-1] < 0 or scores[-1] <= bar - gap else 0


@dataclass
class FastScanIndex(Index):
    centres: Floats
    sizes: Ints
    blur: float  # The codes' usual error, for a taste of length 1.
    reaches: list[Reach]  # For queries that weigh the trend, and for those that do not.

    def search(self, queries: Floats, k: int, eligible: Sequence[ItemSet]) -> list[Ints]:
        reach = self.reaches[queries.item(-1) == 0]
        settled = zip(queries, eligible, self.first_round(queries, k, eligible, reach), strict=True)
        return [
            found if len(found) else self._widening(query, k, own, reach)
            for query, own, found in settled
        ]

    def first_round(
        self, queries: Floats, k: int, eligible: Sequence[ItemSet], reach: Reach
    ) -> list[Ints]:
        """One call of FAISS for all. Returns nothing for a query that needs more."""
        promises, opened, lengths = self._first_clusters(queries, reach.margin, reach.probes)
        scores, found = self._scan(queries, opened, 2 * k + reach.spare, None)
        slack, gap = reach.slack, _BLURS * self.blur
        return [
            items[: _settled_by(items, own, allowed.words, k, left, length, slack, gap)]
            for items, own, allowed, left, length in zip(
                found, scores, eligible, promises, lengths, strict=True
            )
        ]

    def to_tensors(self) -> Tensors:
        return super().to_tensors() | {name: np.asarray(getattr(self, name)) for name in _FIELDS}

    @classmethod
    def from_tensors(cls, tensors: Tensors, **_: Any) -> Self:
        centres, sizes, blur, reaches = (tensors[name].copy() for name in _FIELDS)
        reaches = [Reach(a, b, int(probes), int(spare)) for a, b, probes, spare in reaches.tolist()]
        return super().from_tensors(
            tensors, centres=centres, sizes=sizes, blur=blur.item(), reaches=reaches
        )

    def _widening(self, query: Floats, k: int, eligible: ItemSet, reach: Reach) -> Ints:
        (promises,), _, (length,) = self._first_clusters(query[None], 0, 0)
        if not length:  # The codes keep too little of the trend to rank by it alone.
            return NO_ITEMS
        opened, slack, gap = np.empty_like(self.sizes), reach.slack, _BLURS * self.blur
        probes = _open_more(promises, -np.inf, opened[: 2 * reach.probes], 0)
        wanted = 2 * k + reach.spare
        while probes and self.sizes[opened[:probes]].sum() <= _CODES_PER_SKETCH * len(eligible):
            (scores,), (found,) = self._scan(query[None], opened[None, :probes], wanted, eligible)
            bar = scores.item(k - 1) if found.item(k - 1) >= 0 else -np.inf
            is_crowded = found.item(-1) >= 0 and scores.item(-1) > bar - gap * length
            if is_crowded:
                gap = _BLURS_IN_A_CROWD * self.blur
                slack = max(slack, gap)
            room, before = opened[: _WIDENING * probes], probes
            probes = _open_more(promises, bar - slack * length, room, probes)
            if is_crowded and wanted < _ENOUGH_CANDIDATES + 2 * k:
                wanted *= _WIDENING
            elif probes == before:
                return found
        return NO_ITEMS  # The model can go through the eligible items sooner.

    def _first_clusters(
        self, queries: Floats, margin: float, probes: int
    ) -> tuple[Floats, Ints, list[float]]:
        """The other clusters' promises, the best clusters, and the length of each taste."""
        promises = np.empty((len(queries), len(self.centres)), np.float32)
        opened = np.empty((len(queries), probes), np.int64)
        lengths = np.empty(len(queries), np.float32)
        _open_first(self.centres, queries, margin, promises, opened, lengths)
        return promises, opened, lengths.tolist()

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
