"""The loops behind the CPU's kernels. Each visits a row once, and writes no table between."""

import numpy as np

from ...core.arrays import Doubles, Floats, Ints, Mask
from ...core.compiled import Cube, Int32s, Matrix, add_row, compiled, dot, prefetch

_AHEAD = 6  # How many rows early a loop asks for memory.


@compiled
def gather_histories(
    newest: Ints, counts: Ints, by_user: Int32s, event_items: Int32s, history_items: Int32s
) -> None:
    """Each example's past items, newest first, in runs of `counts` laid end to end."""
    at = 0
    for example, count in enumerate(counts):
        for age in range(count):
            history_items[at + age] = event_items[by_user[newest[example] - age]]
        at += count


@compiled
def assign_slots(
    history_items: Int32s, counts: Ints, window: int, chances: Floats, dropout: float, negatives: int,
    slots: Int32s, items: Ints, own_columns: Ints, own_counts: Ints,
) -> int:  # fmt: skip
    """Lists each item of the step once in `items`, which starts with the negatives, and counts them.

    Each of `pasts` becomes its item's slot, or -1 if it is not pooled. `slots` holds -1 for every
    item, before and after.
    """
    for slot in range(negatives):
        slots[items[slot]] = slot
    at, owned, size = 0, 0, negatives
    for example, count in enumerate(counts):
        first_own = owned
        for age in range(count):
            item = history_items[at]
            if 0 <= slots[item] < negatives:
                own_columns[owned] = slots[item]
                owned += 1
            is_pooled = age < window and (age == 0 or chances[at] >= dropout)
            if is_pooled and slots[item] < 0:
                slots[item], items[size] = size, item
                size += 1
            history_items[at] = slots[item] if is_pooled else -1
            at += 1
        own_counts[example] = owned - first_own
    for slot in range(size):
        slots[items[slot]] = -1
    return size


@compiled
def compose_embeddings(
    items: Ints, item_rows: Matrix, attribute_rows: Matrix, is_met: Mask, attributes: Int32s,
    starts: Ints, lengths: Ints, noise: Floats, offsets: Ints, softness: float,
    embeddings: Matrix, scales: Floats,
) -> None:  # fmt: skip
    """Own row plus attributes' rows, times a stretch of the dropout's noise, at length 1."""
    width = embeddings.shape[1]
    for slot, item in enumerate(items):
        if slot + _AHEAD < len(items):
            prefetch(item_rows, items[slot + _AHEAD])
            prefetch(attributes, starts[slot + _AHEAD])
        embedding, kept = embeddings[slot], noise[offsets[slot] : offsets[slot] + width]
        embedding[:] = 0
        if is_met[slot]:
            add_row(embedding, item_rows[item], np.float32(1))
        for attribute in attributes[starts[slot] : starts[slot] + lengths[slot]]:
            add_row(embedding, attribute_rows[attribute], np.float32(1 / np.sqrt(lengths[slot])))
        for entry in range(width):
            embedding[entry] *= kept[entry]
        scale = scales[slot] = np.float32(1 / np.sqrt(dot(embedding, embedding) + softness))
        for entry in range(width):
            embedding[entry] *= scale


@compiled
def pool_histories(
    pools: Cube, embeddings: Matrix, slots: Int32s, counts: Ints, pooling: Matrix, backward: bool
) -> None:
    """Adds the embeddings into the pools or, backward, the pools' gradients into the embeddings'."""
    at = 0
    for example, count in enumerate(counts):
        for age in range(min(count, pooling.shape[1])):
            if at + age + _AHEAD < len(slots):
                prefetch(embeddings, max(slots[at + age + _AHEAD], 0))
            slot = slots[at + age]
            for decay in range(len(pooling)):
                if slot >= 0 and pooling[decay, age] > 0:
                    pool, embedding = pools[example, decay], embeddings[slot]
                    total, part = (embedding, pool) if backward else (pool, embedding)
                    add_row(total, part, pooling[decay, age])
        at += count


@compiled
def undo_composition(
    gradients: Matrix, embeddings: Matrix, scales: Floats, is_met: Mask, attributes: Int32s,
    starts: Ints, lengths: Ints, noise: Floats, offsets: Ints,
    attribute_slots: Int32s, touched: Ints, attribute_gradients: Matrix,
) -> int:  # fmt: skip
    """Turns the embeddings' gradients into those of the items' own rows, and of the attributes.

    Lists the attributes in `touched`, and counts them. `attribute_slots` holds -1 before and after.
    """
    width, size = embeddings.shape[1], 0
    for slot in range(len(embeddings)):
        gradient, embedding = gradients[slot], embeddings[slot]
        kept, scale = noise[offsets[slot] : offsets[slot] + width], scales[slot]
        along = dot(gradient, embedding)
        for entry in range(width):
            gradient[entry] = (gradient[entry] - along * embedding[entry]) * scale * kept[entry]
        for attribute in attributes[starts[slot] : starts[slot] + lengths[slot]]:
            if attribute_slots[attribute] < 0:
                attribute_slots[attribute], touched[size] = size, attribute
                attribute_gradients[size] = 0
                size += 1
            share = np.float32(1 / np.sqrt(lengths[slot]))
            add_row(attribute_gradients[attribute_slots[attribute]], gradient, share)
        if not is_met[slot]:
            gradient[:] = 0
    for attribute in touched[:size]:
        attribute_slots[attribute] = -1
    return size


@compiled
def update_rows(
    rows: Matrix, squares: Floats, changed: Mask, numbers: Ints, gradients: Matrix,
    rate: float, kept: float, epsilon: float,
) -> None:  # fmt: skip
    """The twin of `Table.update`, for numbers that do not repeat."""
    for slot, number in enumerate(numbers):
        if slot + _AHEAD < len(numbers):
            prefetch(rows, numbers[slot + _AHEAD])
            prefetch(squares, numbers[slot + _AHEAD])
        squares[number] = squares[number] * kept + dot(gradients[slot], gradients[slot])
        add_row(
            rows[number], gradients[slot], np.float32(-rate / np.sqrt(squares[number] + epsilon))
        )
        changed[number] = True


@compiled
def latest_events(moments: Ints, by_item: Int32s, starts: Ints, lengths: Ints, found: Ints) -> None:
    """For each moment and then each item, the position of its last event before then, or -1."""
    for column, start in enumerate(starts):
        if column + _AHEAD < len(starts):
            prefetch(by_item, starts[column + _AHEAD])
        for group, moment in enumerate(moments):
            low, left = start, lengths[column]
            while left > 1:  # Without a branch, which would be mispredicted half of the time.
                low += (by_item[low + left // 2] < moment) * (left // 2)
                left -= left // 2
            is_before = left > 0 and by_item[low] < moment
            found[group * len(starts) + column] = by_item[low] if is_before else -1


@compiled
def decay_levels(
    latest: Ints, now: Doubles, clocks: Doubles, levels_after: Matrix, rates: Floats,
    floor: float, decayed: Cube,
) -> None:  # fmt: skip
    """The levels after those events, as of each moment's clock: [moments, terms, items]."""
    columns = decayed.shape[2]
    for at, event in enumerate(latest):
        if at + 4 * _AHEAD < len(latest):
            prefetch(levels_after, max(latest[at + 4 * _AHEAD], 0))
            prefetch(clocks, max(latest[at + 4 * _AHEAD], 0))
        group, column = divmod(at, columns)
        elapsed = np.float32(now[group] - clocks[max(event, 0)])
        for term, rate in enumerate(rates):
            level = levels_after[event, term] - elapsed * rate if event >= 0 else floor
            decayed[group, term, column] = max(level, floor)
