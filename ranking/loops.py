"""The compiled loops of `item_table.py` and `selection.py`, over embeddings and their codes.

They inline each other, so they share a file: Numba's cache would miss a change in another.

A code holds an item's features and two bits for each entry of its embedding: two cache lines at the
default width, where the row has thirteen. The bits give an unbiased estimate of a score with a
known error, as in Gao and Long's RaBitQ (SIGMOD 2024).

`slots` is indexed by item number, and the other tables by slot. `size` counts the slots.
An item under `dense` has its number as its slot.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.compiled import (
    Int32s,
    IntMatrix,
    Matrix,
    WordMatrix,
    Words,
    add_row,
    compiled,
    compiled_apart,
    count_ones,
    dot,
    holds,
    inlined,
    prefetch,
    widen_vectors,
)
from .layout import TERMS
from .trend import TREND_TERMS

# A quantised code's float columns after the features, and the 64-bit word at which its signs start.
SIZE, _VARIANCE, SIGNS = TERMS, TERMS + 1, (TERMS + 3) // 2
_MEAN_CODE_SQUARE = 4
_DEVIATIONS = 4  # An item is skipped if its estimate is this many standard errors too low.
# Among near ties the floor is hardly below the leading scores. A walk reaches this far from those.
_NEAR_TIE_REACH = 0.2
_WALK_DEVIATIONS = 2  # A walk is approximate anyway, and its reach is tuned with this.
_AHEAD = 6  # How many rows ahead a loop prefetches.
_BISECTIONS, _BEST_FIRST, _LEAD_UNDER_QUOTA = 8, 8, 24
_BOUNDED_AT_ONCE = 32
BLOCK, RUN = 8, 16  # Items in a block, and blocks that a walk estimates at once.
WAITING = 64  # A walk offers its items once they are this many.
_CODE_VARIANCE = 0.42  # Of a normal entry's code, in units of the code's size squared.
_DRIFT = 0.02  # How far an embedding may move towards a query while an index is in use.
IN_SNAPSHOT = -1


@inlined
def _slot(slots: Int32s, dense: int, size: int, item: int) -> int:
    """`size` for an item that has no row."""
    at = np.uint64(item)
    if at < np.uint64(dense):  # Spares a cache miss in `slots`, which costs a list about 4%.
        return item
    return min(int(slots[at]), size) if at < np.uint64(len(slots)) else size


@inlined
def _highest(items: Ints) -> np.uint64:
    highest = np.uint64(0)
    for place in range(len(items)):
        highest = max(highest, np.uint64(items[place]))
    return highest


@inlined
def _place(base: Matrix, patches: Matrix, patch_of: Int32s, slot: int) -> tuple[Matrix, int]:
    patch = int(patch_of[slot])
    return (base, slot) if patch == IN_SNAPSHOT else (patches, patch)


@inlined
def _prefetch_embedding(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int, size: int, item: int
) -> None:
    slot = _slot(slots, dense, size, item)
    if slot < size:
        prefetch(*_place(base, patches, patch_of, slot))


@compiled
def find_slots(slots: Int32s, dense: int, size: int, items: Ints, found: Ints) -> None:
    for place, item in enumerate(items):
        found[place] = _slot(slots, dense, size, item)


@compiled_apart
def quantise(slots: Ints, embeddings: Matrix, codes: Matrix, words: WordMatrix) -> None:
    """Each entry becomes -3, -1, 1 or 3, stored as two signs: twice one, plus the other."""
    for place, slot in enumerate(slots):
        embedding, along, code_square = embeddings[place], np.float32(0), 0
        square = dot(embedding, embedding)
        usual = np.sqrt(square / len(embedding))
        for word in range((len(embedding) + 63) // 64):
            major, minor = np.uint64(0), np.uint64(0)
            for bit, entry in enumerate(embedding[64 * word : 64 * word + 64]):
                is_large = abs(entry) > usual
                major |= np.uint64(entry < 0) << np.uint64(bit)
                minor |= np.uint64((entry < 0) == is_large) << np.uint64(bit)
                along += abs(entry) * np.float32(1 + 2 * is_large)
                code_square += 1 + 8 * is_large
            words[slot, SIGNS + 2 * word], words[slot, SIGNS + 2 * word + 1] = major, minor
        size = codes[slot, SIZE] = square / along if along else 0
        codes[slot, _VARIANCE] = max(size * size * code_square - square, 0) / len(embedding)


@compiled
def gather_rows(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int,
    codes: Matrix, size: int, items: Ints, unknown: Floats, rows: Matrix,
) -> None:  # fmt: skip
    for place in range(-_AHEAD, len(items)):
        if place + _AHEAD < len(items):
            _prefetch_embedding(base, patches, patch_of, slots, dense, size, items[place + _AHEAD])
        if place >= 0:
            slot, row = _slot(slots, dense, size, items[place]), rows[place]
            embedding, features = unknown, unknown[base.shape[1] :]
            if slot < size:
                table, at = _place(base, patches, patch_of, slot)
                embedding, features = table[at], codes[slot]
            for entry in range(base.shape[1]):
                row[entry] = embedding[entry]
            for term in range(TERMS):
                row[base.shape[1] + term] = features[term]


@compiled
def pool_embeddings(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int, size: int,
    items: Ints, rows: Ints, weights: Matrix, sums: Matrix,
) -> None:  # fmt: skip
    widen_vectors()
    width = base.shape[1]
    for place, item in enumerate(items):
        if place + _AHEAD < len(items):
            _prefetch_embedding(base, patches, patch_of, slots, dense, size, items[place + _AHEAD])
        slot = _slot(slots, dense, size, item)
        if slot < size:
            table, at = _place(base, patches, patch_of, slot)
            for pool, weight in enumerate(weights[place]):
                if weight:
                    add_row(sums[rows[place], pool * width : (pool + 1) * width], table[at], weight)


@inlined
def _steps_against(signs: np.uint64, planes: Words) -> int:
    """The sum of the user embedding's quantised magnitudes where its signs differ from these."""
    against = signs ^ planes[3]
    low = count_ones(against & planes[0]) + 2 * count_ones(against & planes[1])
    return low + 4 * count_ones(against & planes[2])


class Table(NamedTuple):
    base: Matrix
    patches: Matrix
    patch_of: Int32s
    slots: Int32s
    dense: int
    codes: Matrix
    size: int
    words: WordMatrix
    unknown: Floats  # The row of an item that has none.


class Top(NamedTuple):
    """The best items so far, as a heap with the worst first. A tie goes to the older item."""

    items: Ints
    scores: Floats
    size: Ints  # One entry.
    quota: int  # The most items of one group. 0 sets no limit, and group 0 has none.
    groups: Int32s  # By item.
    own_groups: Int32s  # Those of `items`.
    full_groups: Int32s  # A direct-mapped cache of the groups that have met their quota,
    full_floors: Floats  # and of a score that their items must beat.


class Clusters(NamedTuple):
    """An index's items, by cluster and then in blocks, the most popular first."""

    directions: Matrix
    ends: Ints  # Each cluster's last block, plus 1.
    members: Int32s  # A cluster's last block is padded with -1.
    highest: Matrix  # For each block, the highest counts in it or in its cluster's later ones.
    # Quantised residuals, which are embeddings less their cluster's direction. Each has a column.
    signs: WordMatrix
    sizes: Floats


class Scratch(NamedTuple):
    planes: WordMatrix  # The user embedding, quantised to a sign and three bits.
    slots: Ints
    bounds: Floats
    # A walk's items that wait to be offered, and their boosts.
    items: Ints
    boosts: Floats
    # Its estimates: for each cluster, and for each member of the run that it is at.
    tastes: Floats
    trends: Floats
    run_bounds: Floats
    # As in `Top`.
    size: Ints
    full_groups: Int32s
    full_floors: Floats


class _Probe(NamedTuple):
    """What every bound needs of a query."""

    query: Floats
    step: np.float32
    total: int
    square: np.float32
    rounding: np.float32
    deviations: np.float32


@inlined
def _probe(query: Floats, planes: WordMatrix, deviations: float) -> _Probe:
    user_embedding = query[:-TERMS]
    step, total, rounding = np.float32(1e-30), 0, np.float32(0)
    for entry in user_embedding:
        step = max(step, abs(entry) / np.float32(7))
    planes[: (len(user_embedding) + 63) // 64] = 0
    for at, entry in enumerate(user_embedding):
        steps, bit = int(abs(entry) / step + 0.5), np.uint64(at & 63)
        total, rounding = total + steps, rounding + (abs(entry) - np.float32(steps) * step) ** 2
        planes[at >> 6, 3] |= np.uint64(entry < 0) << bit
        for plane in range(3):
            planes[at >> 6, plane] |= np.uint64(steps >> plane & 1) << bit
    square = dot(user_embedding, user_embedding)
    return _Probe(
        query, step, total, square, rounding * np.float32(_MEAN_CODE_SQUARE), np.float32(deviations)
    )


@inlined
def _bound(table: Table, probe: _Probe, items: Ints, scratch: Scratch) -> None:
    """Writes an upper bound on each item's score."""
    codes, words, planes, slots = table.codes, table.words, scratch.planes, items
    if _highest(items) >= np.uint64(table.dense):  # Vectorised, unlike the look-ups that it spares.
        slots = scratch.slots[: len(items)]
        for place, item in enumerate(items):
            slots[place] = _slot(table.slots, table.dense, table.size, item)
    weights, last = probe.query[-TERMS:], max(table.size - 1, 0)
    of_unknown = dot(table.unknown[-TERMS:], weights)
    for end in range(0, len(slots) + _BOUNDED_AT_ONCE, _BOUNDED_AT_ONCE):
        for slot in slots[end : end + _BOUNDED_AT_ONCE]:
            prefetch(codes, slot)
        start = max(end - _BOUNDED_AT_ONCE, 0)
        block, own = slots[start:end], scratch.bounds[start:]
        for place in range(len(block)):
            own[place] = 3 * probe.total
        # The inner loops are the long ones, to be vectorised.
        for word in range((table.base.shape[1] + 63) // 64):
            for place in range(len(block)):
                signs = words[np.uint64(min(block[place], last)), SIGNS + 2 * word :]
                steps = 2 * _steps_against(signs[0], planes[word])
                own[place] -= np.float32(2 * (steps + _steps_against(signs[1], planes[word])))
        for place in range(len(block)):
            code = codes[np.uint64(min(block[place], last))]
            error = np.sqrt(code[_VARIANCE] * probe.square + code[SIZE] ** 2 * probe.rounding)
            bound = code[SIZE] * own[place] * probe.step + probe.deviations * error
            for term in range(TERMS):
                bound += code[term] * weights[term]
            own[place] = bound if block[place] < table.size else of_unknown


@inlined
def _score(table: Table, query: Floats, item: int) -> np.float32:
    slot = _slot(table.slots, table.dense, table.size, item)
    if slot == table.size:
        return dot(table.unknown[-TERMS:], query[-TERMS:])
    rows, at = _place(table.base, table.patches, table.patch_of, slot)
    return dot(rows[at], query[:-TERMS]) + dot(table.codes[slot, :TERMS], query[-TERMS:])


@inlined
def _is_worse(top: Top, place: int, item: int, score: np.float32) -> bool:
    return (top.scores[place] < score) | (top.scores[place] == score) & (top.items[place] > item)


@inlined
def _put(top: Top, place: int, item: int, score: np.float32, group: int) -> None:
    top.items[place], top.scores[place], top.own_groups[place] = item, score, group


@inlined
def _sink(top: Top, place: int, item: int, score: np.float32, group: int) -> None:
    """Puts the item in the place of one that is no better."""
    count = top.size[0]
    while 2 * place + 1 < count:
        child, other = 2 * place + 1, min(2 * place + 2, count - 1)
        child += _is_worse(top, other, top.items[child], top.scores[child])
        if not _is_worse(top, child, item, score):
            break
        _put(top, place, top.items[child], top.scores[child], top.own_groups[child])
        place = child
    _put(top, place, item, score, group)


@inlined
def _group(top: Top, item: int) -> int:
    at = np.uint64(item)  # The padding, -1, is past the end too.
    return top.groups[at] if top.quota and at < np.uint64(len(top.groups)) else 0


@inlined
def _group_floor(top: Top, group: int) -> np.float32:
    cached = np.uint64(group & len(top.full_groups) - 1)
    is_full = (group != 0) & (top.full_groups[cached] == group)
    return top.full_floors[cached] if is_full else np.float32(-np.inf)


@inlined
def _floor(top: Top, group: int) -> np.float32:
    """No item of this group can enter with a lower score."""
    floor = top.scores[0] if top.size[0] == len(top.items) else np.float32(-np.inf)
    return max(floor, _group_floor(top, group))


@inlined
def _enter(top: Top, item: int, score: np.float32) -> None:
    group, count, repeats, peers = _group(top, item), top.size[0], 0, 0
    if score < _floor(top, group):
        return
    for place in range(count):  # Without branches, so that it is vectorised.
        repeats += top.items[place] == item  # Whatever its score, which a patch may have changed.
        peers += top.own_groups[place] == group
    if repeats:
        return
    worst = 0
    if group and peers >= top.quota:
        while top.own_groups[worst] != group:
            worst += 1
        for place in range(worst + 1, count):
            if top.own_groups[place] == group and _is_worse(
                top, place, top.items[worst], top.scores[worst]
            ):
                worst = place
        cached = group & len(top.full_groups) - 1
        top.full_groups[cached], top.full_floors[cached] = group, top.scores[worst]
    elif count < len(top.items):
        top.size[0] += 1
        while count and not _is_worse(top, (count - 1) // 2, item, score):
            parent = (count - 1) // 2
            _put(top, count, top.items[parent], top.scores[parent], top.own_groups[parent])
            count = parent
        _put(top, count, item, score, group)
        return
    if _is_worse(top, worst, item, score):
        _sink(top, worst, item, score, group)


@inlined
def _offer(
    table: Table, probe: _Probe, top: Top, items: Ints, boosts: Floats, scratch: Scratch
) -> None:
    """Scores only the items whose bounds may beat the floor, and the most promising first."""
    bounds, queue = scratch.bounds[: len(items)], scratch.slots
    lead = _LEAD_UNDER_QUOTA if top.quota else len(top.items) - top.size[0]
    cut = _nth_highest(bounds, lead) if lead else np.float32(np.inf)
    for is_first_round in (True, False):
        waiting, least = 0, max(cut, _floor(top, 0)) if is_first_round else _floor(top, 0)
        for place, bound in enumerate(bounds):
            queue[waiting] = place
            if top.quota and not is_first_round:
                least = _floor(top, _group(top, items[place]))
            waiting += (bound >= least) & (is_first_round | (bound < cut))
        for turn in range(-_AHEAD, waiting):
            if turn + _AHEAD < waiting:
                _prefetch_embedding(*table[:5], table.size, items[queue[turn + _AHEAD]])
            if turn >= 0:
                place = queue[turn]
                if bounds[place] >= _floor(top, _group(top, items[place])):
                    boost = boosts[place] if len(boosts) else np.float32(0)
                    _enter(top, items[place], _score(table, probe.query, items[place]) + boost)


@inlined
def _nth_highest(values: Floats, n: int) -> np.float32:
    """Roughly. A few vectorised counts are quicker than a selection."""
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(_BISECTIONS if len(values) > n else 0):
        middle, count = (low + high) / np.float32(2), np.int32(0)
        for place in range(len(values)):
            count = np.int32(count + np.int32(values[place] >= middle))
        low, high = (middle, high) if count >= n else (low, middle)
    return low


@inlined
def _sort(top: Top) -> None:
    """Best first. It is no heap after that."""
    count = top.size[0]
    for last in range(count - 1, 0, -1):
        item, score, top.size[0] = top.items[last], top.scores[last], last
        top.items[last], top.scores[last] = top.items[0], top.scores[0]
        _sink(top, 0, item, score, 0)
    top.size[0] = count


@inlined
def _offer_all(
    table: Table, probe: _Probe, top: Top, items: Ints, boosts: Floats, scratch: Scratch
) -> None:
    for start in range(0, len(items), len(scratch.bounds)):
        part = slice(start, start + len(scratch.bounds))
        _bound(table, probe, items[part], scratch)
        for place, boost in enumerate(boosts[part]):
            scratch.bounds[place] += boost
        _offer(table, probe, top, items[part], boosts[part], scratch)


@inlined
def _bound_run(
    clusters: Clusters, probe: _Probe, start: int, shared: float, bounds: Floats, scratch: Scratch
) -> None:
    """As `_bound`, for the members from `start`. Their codes adjoin, so it is far quicker."""
    error = np.sqrt(np.float32(_CODE_VARIANCE) * probe.square + probe.rounding)
    most = np.float32(3 * probe.total) * probe.step + probe.deviations * error
    for word in range(len(clusters.signs) // 2):
        major, minor = clusters.signs[2 * word, start:], clusters.signs[2 * word + 1, start:]
        planes, step = scratch.planes[word], np.float32(2) * probe.step
        for place in range(len(bounds)):
            steps = 2 * _steps_against(major[place], planes) + _steps_against(minor[place], planes)
            bounds[place] = (bounds[place] if word else most) - np.float32(steps) * step
    sizes, trends = clusters.sizes[start:], scratch.trends
    for place in range(len(bounds)):
        bounds[place] = bounds[place] * sizes[place] + shared + trends[place]


@inlined
def _promising(top: Top, items: Int32s, bounds: Floats, most_boost: float, places: Ints) -> int:
    """Lists the places of the items that may enter, with few branches to mispredict."""
    count, least = 0, _floor(top, 0) - most_boost
    for start in range(0, len(bounds), 64):
        own, passed = bounds[start : start + 64], np.uint64(0)
        for place in range(len(own)):
            passed |= np.uint64(own[place] >= least) << np.uint64(place)
        while passed:
            at = np.uint64(start + count_ones(~passed & (passed - np.uint64(1))))
            places[np.uint64(count)], passed = at, passed & (passed - np.uint64(1))
            count += bounds[at] + most_boost >= _group_floor(top, _group(top, items[at]))
    return count


@inlined
def _reached(
    clusters: Clusters, weights: Floats, least: float, first: int, end: int, trends: Floats
) -> int:
    """Counts the members of the blocks up to one whose trend is too low, and notes their trends."""
    for block in range(end - first):
        highest, trend = clusters.highest[np.uint64(first + block)], np.float32(0)
        for term in range(TREND_TERMS):
            trend += highest[term] * max(weights[term], np.float32(0))  # No count is negative.
        if trend < least:
            return BLOCK * block
        for lane in range(BLOCK):
            trends[np.uint64(BLOCK * block + lane)] = trend
    return BLOCK * (end - first)


@inlined
def _walk(
    table: Table, probe: _Probe, top: Top, clusters: Clusters, reach: float, eligible: Words,
    boosted: WordMatrix, amounts: Floats, scratch: Scratch,
) -> None:  # fmt: skip
    """Offers the promising items of every block whose estimate is within reach of the floor."""
    weights, length = probe.query[-TREND_TERMS:], np.sqrt(probe.square)
    items, boosts, ceilings = scratch.items, scratch.boosts, scratch.bounds
    tastes, places = scratch.tastes[: len(clusters.ends)], scratch.slots
    waiting, most_boost, floor = 0, np.float32(0), np.float32(-np.inf)
    shortfall = np.float32(max(_NEAR_TIE_REACH - reach, 0)) * length
    full_reach = np.float32(min(reach, 1e9)) * length  # An infinite one times 0 would be NaN.
    drift = np.float32(_DRIFT) * length
    for amount in amounts:
        most_boost += max(amount, np.float32(0))
    for cluster in range(len(tastes)):
        tastes[cluster] = dot(clusters.directions[cluster], probe.query)
    for turn in range(-_BEST_FIRST, len(tastes)):
        cluster = turn if turn >= 0 else tastes.argmax()  # These raise the floor for the others.
        taste, tastes[cluster] = tastes[cluster], -np.inf
        end = clusters.ends[cluster] if taste > -np.inf else 0
        # A member's own blankness can only lower its score.
        shared = taste + drift - clusters.directions[cluster, -1] * probe.query[-TERMS]
        for first in range(clusters.ends[cluster - 1] if cluster else 0, end, RUN):
            least, last = floor - taste - full_reach - most_boost, min(first + RUN, end)
            count = _reached(clusters, weights, least, first, last, scratch.trends)
            if not count:
                break
            members, bounds = clusters.members[BLOCK * first :], scratch.run_bounds[:count]
            _bound_run(clusters, probe, BLOCK * first, shared, bounds, scratch)
            for place in places[: _promising(top, members, bounds, most_boost, places)]:
                item, boost = members[place], np.float32(0)
                for number, amount in enumerate(amounts):
                    boost += amount * holds(boosted[number], item)
                ceiling = bounds[place] + boost
                items[waiting], boosts[waiting], ceilings[waiting] = item, boost, ceiling
                waiting += holds(eligible, item) & (ceiling >= _floor(top, _group(top, item)))
            if waiting >= WAITING:
                _offer(table, probe, top, items[:waiting], boosts, scratch)
                leading = _nth_highest(top.scores[: top.size[0]], len(top.items) // 4)
                waiting, floor = 0, min(_floor(top, 0), leading - shortfall)
            if count < RUN * BLOCK:
                break
    _offer(table, probe, top, items[:waiting], boosts, scratch)


@compiled
def choose(
    table: Table, query: Floats, items: Ints, boosts: Floats, quota: int, groups: Int32s,
    clusters: Clusters, reach: float, eligible: Words, boosted: WordMatrix, amounts: Floats,
    scratch: Scratch, own_groups: Int32s, best: Ints, scores: Floats,
) -> int:  # fmt: skip
    """Fills the last two with the best of the items and the clusters, and returns how many."""
    widen_vectors()
    scratch.size[0], scratch.full_groups[:] = 0, 0
    top = Top(best, scores, scratch.size, quota, groups, own_groups, *scratch[-2:])
    probe = _probe(query, scratch.planes, _WALK_DEVIATIONS if len(clusters.ends) else _DEVIATIONS)
    if len(clusters.ends):
        _walk(table, probe, top, clusters, reach, eligible, boosted, amounts, scratch)
    _offer_all(table, probe, top, items, boosts, scratch)
    _sort(top)
    return top.size[0]


@compiled
def choose_for_each(
    table: Table, queries: Matrix, items: Ints, ends: Ints, scratch: Scratch, groups: Int32s,
    best: IntMatrix, scores: Matrix, counts: Ints,
) -> None:  # fmt: skip
    widen_vectors()
    for row, end in enumerate(ends):
        top = Top(best[row], scores[row], counts[row : row + 1], 0, groups, groups, *scratch[-2:])
        probe = _probe(queries[row], scratch.planes, _DEVIATIONS)
        own = items[ends[row - 1] if row else 0 : end]
        _offer_all(table, probe, top, own, scratch.boosts[:0], scratch)
        _sort(top)
