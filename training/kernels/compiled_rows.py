"""Numba loops over the embedding tables. Each visits a row once in either direction."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints, Mask
from ...core.compiled import (
    Int32s,
    Matrix,
    add_row,
    compiled_apart,
    dot,
    inlined,
    prefetch,
    widen_vectors,
)
from .compiled_histories import Cube, Dropout, Pooled, Ragged

_AHEAD = 6  # How many rows early a loop asks for memory.


class Table(NamedTuple):
    rows: Matrix
    squares: Floats
    changed: Mask


class StepItems(NamedTuple):
    """The items of a step, by slot."""

    numbers: Ints
    attributes: Ragged
    dropout: Dropout
    embeddings: Matrix
    scales: Floats  # What brought each embedding to length 1.


class Gradients(NamedTuple):
    of_negatives: Matrix
    of_pools: Cube
    # Scratch, with a row or an entry for each attribute. Zeros between steps.
    of_attributes: Matrix
    is_touched: Mask


class Adagrad(NamedTuple):
    rate: float
    kept: float
    epsilon: float


@inlined
def _attributes_of(items: StepItems, slot: int) -> tuple[int, int, np.float32]:
    """Where they start and end, and the weight of each."""
    values, starts, lengths = items.attributes
    if slot + _AHEAD < len(starts):
        prefetch(values, starts[slot + _AHEAD])
    return starts[slot], starts[slot] + lengths[slot], np.float32(1 / np.sqrt(lengths[slot]))


@inlined
def _update_row(table: Table, number: int, gradient: Floats, rule: Adagrad) -> None:
    squares = table.squares[number] * np.float32(rule.kept) + dot(gradient, gradient)
    add_row(table.rows[number], gradient, np.float32(-rule.rate / np.sqrt(squares + rule.epsilon)))
    table.squares[number], table.changed[number] = squares, True


@compiled_apart
def compose_embeddings(
    items: StepItems, has_events: Mask, own_rows: Matrix, attribute_rows: Matrix, softness: float
) -> None:
    """An item's own row plus its attributes' rows, times its dropout mask, at length 1."""
    widen_vectors()
    for slot, number in enumerate(items.numbers):
        if slot + _AHEAD < len(items.numbers):
            prefetch(own_rows, items.numbers[slot + _AHEAD])
        embedding, own, counts = items.embeddings[slot], own_rows[number], has_events[slot]
        for entry in range(len(embedding)):
            embedding[entry] = own[entry] * np.float32(counts)
        start, end, share = _attributes_of(items, slot)
        for attribute in items.attributes.values[start:end]:
            add_row(embedding, attribute_rows[attribute], share)
        kept, squares = items.dropout.mask[items.dropout.offsets[slot] :], np.float32(softness)
        for entry in range(len(embedding)):
            squares += (embedding[entry] * kept[entry]) ** 2
        scale = items.scales[slot] = np.float32(1) / np.sqrt(squares)
        for entry in range(len(embedding)):
            embedding[entry] *= kept[entry] * scale


@compiled_apart
def order_by_slot(slots: Int32s, ends: Int32s, order: Int32s) -> None:
    """A counting sort. `ends` starts as zeros, and gets where each slot's part of `order` ends."""
    for slot in slots:
        ends[slot] += 1
    start = 0
    for slot, count in enumerate(ends):
        ends[slot], start = start, start + count
    for event, slot in enumerate(slots):
        order[ends[slot]] = event
        ends[slot] += 1


@compiled_apart
def update_items(
    items: StepItems, pooled: Pooled, ends: Int32s, order: Int32s, pooling: Matrix,
    gradients: Gradients, table: Table, rule: Adagrad, gradient: Floats,
) -> None:  # fmt: skip
    """Sums one item's `gradient` at a time, applies it, and passes it on to the attributes."""
    widen_vectors()
    for slot, number in enumerate(items.numbers):
        if slot + _AHEAD < len(items.numbers):
            prefetch(items.embeddings, slot + _AHEAD)
            prefetch(table.rows, items.numbers[slot + _AHEAD])
            prefetch(table.squares, items.numbers[slot + _AHEAD])
            prefetch(table.changed, items.numbers[slot + _AHEAD])
        gradient[:] = 0
        if slot < len(gradients.of_negatives):
            add_row(gradient, gradients.of_negatives[slot], np.float32(1))
        for event in order[ends[slot - 1] if slot else 0 : ends[slot]]:
            for decay in range(len(pooling)):
                weight = pooling[decay, pooled.ages[event]]
                if weight > 0:
                    add_row(gradient, gradients.of_pools[pooled.examples[event], decay], weight)

        embedding, kept = items.embeddings[slot], items.dropout.mask[items.dropout.offsets[slot] :]
        along, scale = dot(gradient, embedding), items.scales[slot]
        for entry in range(len(gradient)):
            gradient[entry] = (gradient[entry] - along * embedding[entry]) * scale * kept[entry]
        _update_row(table, number, gradient, rule)
        start, end, share = _attributes_of(items, slot)
        for attribute in items.attributes.values[start:end]:
            add_row(gradients.of_attributes[attribute], gradient, share)
            gradients.is_touched[attribute] = True


@compiled_apart
def update_attributes(touched: Ints, gradients: Gradients, table: Table, rule: Adagrad) -> None:
    widen_vectors()
    for number in touched:
        _update_row(table, number, gradients.of_attributes[number], rule)
        gradients.of_attributes[number] = 0
        gradients.is_touched[number] = False
