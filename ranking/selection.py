"""Picks the best k of many items, and works out exactly only the scores that may matter."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, end_to_end
from ..core.compiled import Int32s, WordMatrix
from ..core.sets import ItemSet
from . import loops
from .item_table import Ranking

WALKED = 40  # The fewest items that a walk keeps. With fewer, it would have to reach further.

_CANDIDATES_AT_ONCE = 131_072  # A compiled loop holds the GIL.
_OFFERED_AT_ONCE, _CACHED_GROUPS = 4096, 256
_WALKED_AT_ONCE = loops.WAITING + loops.RUN * loops.BLOCK
_MOST_SIGN_WORDS, _MOST_CLUSTERS = 1024, 65_536
_NO_BOOSTS, _NO_SETS = np.zeros(0, np.float32), np.zeros((0, 0), np.uint64)


class Quota(NamedTuple):
    """At most so many items of each group. Group 0 has no limit."""

    most: int
    groups: Int32s  # By item.


class Walk(NamedTuple):
    """A search of an index's clusters, which unlike FAISS's can follow boosts and quotas."""

    clusters: loops.Clusters
    reach: float
    eligible: ItemSet
    boosted: Sequence[tuple[ItemSet, float]] = ()


_NO_QUOTA = Quota(0, np.zeros(0, np.int32))
_NO_ROWS, _NO_MEMBERS = np.zeros((0, 0), np.float32), np.zeros(0, np.int32)
_NO_CLUSTERS = loops.Clusters(_NO_ROWS, NO_ITEMS, _NO_MEMBERS, _NO_ROWS, _NO_SETS, _NO_BOOSTS)
_NO_WALK = Walk(_NO_CLUSTERS, 0, ItemSet())
# One is enough, since a compiled loop holds the GIL.
_SCRATCH = loops.Scratch(
    planes=np.empty((_MOST_SIGN_WORDS, 4), np.uint64),
    slots=np.empty(_OFFERED_AT_ONCE + 1, np.int64),
    bounds=np.empty(_OFFERED_AT_ONCE, np.float32),
    items=np.empty(_WALKED_AT_ONCE, np.int64),
    boosts=np.empty(_WALKED_AT_ONCE, np.float32),
    tastes=np.empty(_MOST_CLUSTERS, np.float32),
    trends=np.empty(loops.RUN * loops.BLOCK, np.float32),
    run_bounds=np.empty(loops.RUN * loops.BLOCK, np.float32),
    size=np.empty(1, np.int64),
    full_groups=np.empty(_CACHED_GROUPS, np.int32),
    full_floors=np.empty(_CACHED_GROUPS, np.float32),
)


def best(
    table: loops.Table, query: Floats, items: Ints, k: int,
    boosts: Floats | None = None, quota: Quota | None = None, walk: Walk | None = None,
) -> Ranking:  # fmt: skip
    """Of these items, which may repeat, and the walk's. `boosts` has an entry for each item."""
    boosts = _NO_BOOSTS if boosts is None else boosts
    if len(items) > max(_CANDIDATES_AT_ONCE, 4 * k):
        halves = slice(len(items) // 2), slice(len(items) // 2, None)
        leaders = [best(table, query, items[own], k, boosts[own], quota).items for own in halves]
        is_kept = np.isin(items, np.concatenate(leaders))
        items, boosts = items[is_kept], boosts[is_kept] if len(boosts) else boosts
    clusters, reach, eligible, boosted = walk or _NO_WALK
    kept = max(k, WALKED if walk else 1)
    found, scores = np.empty(kept, np.int64), np.empty(kept, np.float32)
    count = loops.choose(
        table, query, items, boosts, *quota or _NO_QUOTA, clusters, reach, eligible.words,
        *_stacked(boosted), _SCRATCH, np.empty(kept, np.int32), found, scores,
    )  # fmt: skip
    return Ranking(found[: min(count, k)], scores[: min(count, k)])


def best_for_each(
    table: loops.Table, queries: Floats, items: Iterable[Ints], k: int
) -> list[Ranking]:
    """Each query's best k of its own items. Those with few share one compiled loop."""
    most, few, apart = _CANDIDATES_AT_ONCE // max(len(queries), 1), [NO_ITEMS], {}
    for place, own in enumerate(items):
        if len(own) > most:
            apart[place] = best(table, queries[place], own, k)
        few.append(own if len(own) <= most else NO_ITEMS)
    (joined, ends), shape = end_to_end(few), (len(queries), max(k, 1))
    found, scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
    groups, counts = np.empty(shape[1], np.int32), np.zeros(len(queries), np.int64)
    loops.choose_for_each(table, queries, joined, ends[1:], _SCRATCH, groups, found, scores, counts)
    return [
        apart.get(n) or Ranking(found[n, : min(count, k)], scores[n, : min(count, k)])
        for n, count in enumerate(counts.tolist())
    ]


def _stacked(boosted: Sequence[tuple[ItemSet, float]]) -> tuple[WordMatrix, Floats]:
    if not boosted:
        return _NO_SETS, _NO_BOOSTS
    words = np.zeros((len(boosted), max(len(own.words) for own, _ in boosted)), np.uint64)
    for row, (own, _) in zip(words, boosted, strict=True):
        row[: len(own.words)] = own.words
    return words, np.array([amount for _, amount in boosted], np.float32)
