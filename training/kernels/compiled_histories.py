"""Numba loops over the replay buffer: the users' histories, and the items' past trend."""

from typing import Annotated, NamedTuple

import numpy as np

from ...core.arrays import Doubles, Floats, Ints
from ...core.compiled import Int32s, Matrix, add_row, compiled_apart, prefetch, widen_vectors
from ...ranking.trend import TREND_TERMS

Cube = Annotated[Floats, 3]

_AHEAD = 8  # How many entries early a loop asks for memory.


class Ragged(NamedTuple):
    values: Int32s
    starts: Ints
    lengths: Ints


class Dropout(NamedTuple):
    """Each row's mask is the slice of one short mask that begins at its offset."""

    mask: Floats
    offsets: Ints


class Pooled(NamedTuple):
    """The history events that a step pools, example by example."""

    slots: Int32s  # The item's place among those of the step.
    examples: Int32s
    ages: Int32s


@compiled_apart
def gather_histories(newest: Ints, by_user: Int32s, items: Int32s, histories: Ragged) -> None:
    """Fills in each history's items, newest first. `newest` are places in `by_user`."""
    values, starts, lengths = histories
    for example, start in enumerate(starts):
        if example + _AHEAD < len(starts):
            prefetch(by_user, newest[example + _AHEAD])
        for age in range(lengths[example]):
            values[start + age] = by_user[newest[example] - age]
    for at in range(len(values)):  # Apart, so that the cache misses overlap.
        values[at] = items[values[at]]


@compiled_apart
def assign_slots(
    histories: Ragged, window: int, dropout: Dropout, negatives: int, slots: Int32s, items: Ints,
    pooled: Pooled, own_counts: Ints,
) -> tuple[int, int]:  # fmt: skip
    """Appends each pooled item once to `items`, which starts with the negatives.

    Each history is overwritten with the columns of its items that are negatives. `slots` holds -1
    for every item, before and after. Returns the numbers of items and of pooled events.
    """
    for slot in range(negatives):
        slots[items[slot]] = slot
    size, events = negatives, 0
    for example, start in enumerate(histories.starts):
        history = histories.values[start : start + histories.lengths[example]]
        kept, own = dropout.mask[dropout.offsets[example] :], 0
        for age in range(min(len(history), window)):
            if age == 0 or kept[age]:
                item = history[age]
                is_new = slots[item] < 0
                slots[item], items[size] = size if is_new else slots[item], item
                pooled.slots[events], pooled.examples[events] = slots[item], example
                pooled.ages[events] = age
                size, events = size + int(is_new), events + 1
        for item in history:  # Without a branch, which would often be mispredicted.
            history[own] = slot = slots[item]
            own += np.uint32(slot) < negatives
        own_counts[example] = own
    for slot in range(size):
        slots[items[slot]] = -1
    return size, events


@compiled_apart
def pool_histories(pooled: Pooled, embeddings: Matrix, pooling: Matrix, pools: Cube) -> None:
    """Adds each event's embedding to its example's sums."""
    widen_vectors()
    for event, slot in enumerate(pooled.slots):
        if event + _AHEAD < len(pooled.slots):
            prefetch(embeddings, pooled.slots[event + _AHEAD])
        for decay in range(len(pooling)):
            weight = pooling[decay, pooled.ages[event]]
            if weight > 0:
                add_row(pools[pooled.examples[event], decay], embeddings[slot], weight)


@compiled_apart
def latest_events(moments: Ints, by_item: Ragged, found: Ints) -> None:
    """For each item and then each moment, the position of its last event before then, or -1."""
    positions, starts, lengths = by_item.values, by_item.starts, by_item.lengths
    for column, start in enumerate(starts):
        if column + _AHEAD < len(starts):
            prefetch(positions, starts[column + _AHEAD])
        own = found[column * len(moments) : (column + 1) * len(moments)]
        own[:] = start
        left = np.int64(lengths[column])
        while left > 1:  # All moments in step and without a branch, so that the searches overlap.
            for group, moment in enumerate(moments):
                own[group] += (positions[own[group] + left // 2] < moment) * (left // 2)
            left -= left // 2
        for group, moment in enumerate(moments):
            position = positions[own[group]] if left else moment
            own[group] = position if position < moment else -1


@compiled_apart
def decay_levels(
    latest: Ints, items: Ints, now: Doubles, clocks: Doubles, levels_after: Matrix,
    levels_before: Matrix, rates: Floats, decayed: Cube,
) -> None:  # fmt: skip
    """The levels after those events, as of each moment's clock: [moments, terms, items]."""
    for column, item in enumerate(items):
        if column + _AHEAD < len(items):
            prefetch(levels_before, items[column + _AHEAD])
        for group, clock in enumerate(now):
            at = column * len(now) + group
            if at + 8 * _AHEAD < len(latest):
                prefetch(levels_after, max(latest[at + 8 * _AHEAD], 0))
                prefetch(clocks, max(latest[at + 8 * _AHEAD], 0))
            event = max(latest[at], 0)
            elapsed, after, before = (
                np.float32(clock - clocks[event]),
                levels_after[event],
                levels_before[item],
            )
            for term in range(TREND_TERMS):
                level = after[term] if latest[at] >= 0 else before[term]
                decayed[group, term, column] = level - elapsed * rates[term]
