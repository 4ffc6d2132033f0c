"""Counts what goes with each item and tag, in a fixed number of slots. See `Cooccurrence`.

An entry can live in a few slots of its row. If all are taken it wears down the lightest, and
replaces it once that is worn away, so frequent entries stay (as in Misra and Gries, 1982).
"""

from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints, Mask, Tensors, end_to_end, with_room
from ...core.compiled import (
    Int32Matrix,
    Int32s,
    Matrix,
    compiled_apart,
    inlined,
)
from ...core.events import BOUGHT, DEPTH, UNDATED, VIEWED, Stages
from ...ranking.cooccurrence import TAG_BUCKETS, Cooccurrence, tag_buckets
from .log import Columns, EventLog

_WAYS = 8
_WEAR = 0.5
_NEAR_EVENTS, _ORDER_LINES = 20, 50
_HALVED_AT_USERS = 4000  # So that a row follows change.
_WORTH_PUBLISHING = 0.05  # The share of a row's additions that are not yet published.
_ROWS_AT_ONCE = 8192
_SHARED = -1
# The slots of a row, and how many of its entries are published.
_SIZES = {"near": (64, 32), "together": (32, 16), "item_tags": (16, 16), "tag_items": (128, 32)}


class _Counter(NamedTuple):
    totals: Matrix
    additions: Matrix  # For each row: all of them, and those since it was published.
    columns: Int32Matrix
    owners: Int32Matrix  # 0 if the slot is free; else its only user + 1, or _SHARED.
    weights: Matrix  # Two for each slot.

    @classmethod
    def of(cls, slots: int) -> Self:
        shapes = (2, "f4"), (2, "f4"), (slots, "i4"), (slots, "i4"), (2 * slots, "f4")
        return cls(*(np.zeros((0, width), kind) for width, kind in shapes))  # pyright: ignore

    def with_room(self, rows: int) -> Self:
        return type(self)(*(with_room(array, rows) for array in self))  # pyright: ignore


class _Counters(NamedTuple):
    near: _Counter
    together: _Counter
    item_tags: _Counter
    tag_items: _Counter


class Counting:
    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._counters = _Counters(*(_Counter.of(slots) for slots, _ in _SIZES.values()))

    def add(self, positions: Ints) -> None:
        """Count these positive events of the log."""
        log, (near, together, item_tags, tag_items) = self._log, self._counters
        size = int(log.columns.items[positions].max(initial=-1)) + 1
        near, together = near.with_room(size), together.with_room(size)
        stages = np.where(log.types.weights > 0, log.types.stages, -1).astype(np.int8)
        scratch = np.empty(_NEAR_EVENTS, np.int64), np.empty(_ORDER_LINES, np.int64)
        are_first = np.empty(len(positions), np.bool_)
        _count_pairs(log.columns, stages, positions, near, together, *scratch, are_first)
        if firsts := log.contexts and [*filter(log.contexts.get, positions[are_first].tolist())]:
            item_tags, tag_items = item_tags.with_room(size), tag_items.with_room(TAG_BUCKETS + 1)
            tags, ends = end_to_end([tag_buckets(log.contexts[own]) for own in firsts])
            _count_tags(log.columns, np.array(firsts), tags, ends, item_tags, tag_items)
        self._counters = _Counters(near, together, item_tags, tag_items)

    def changes(self, whole: bool) -> Tensors:
        """For `Cooccurrence.patched`: all rows, or those that have changed enough."""
        tensors = {}
        for name, counter in zip(Cooccurrence._fields, self._counters, strict=True):
            ever, unpublished = counter.additions.T
            rows = np.flatnonzero(ever if whole else unpublished > _WORTH_PUBLISHING * ever)
            unpublished[rows] = 0
            blocks = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
            parts = zip(*(_heaviest(counter, own, _SIZES[name][1]) for own in blocks), strict=True)
            own = dict(
                zip(("lengths", "columns", "weights"), map(np.concatenate, parts), strict=True)
            )
            own |= {"rows": rows, "totals": counter.totals[rows]}
            tensors |= {f"{name}.{part}": array for part, array in own.items() if len(rows)}
        return tensors


def _heaviest(counter: _Counter, rows: Ints, count: int) -> tuple[Ints, Int32s, Floats]:
    """Of the entries that several users share."""
    weights = counter.weights[rows].reshape(len(rows), counter.owners.shape[1], 2)
    sums = (weights[:, :, 0] + weights[:, :, 1]) * (counter.owners[rows] == _SHARED)
    best = np.argpartition(sums, -count, axis=1)[:, -count:]
    is_kept = np.take_along_axis(sums, best, 1) > 0
    own, slots = is_kept.nonzero()[0], best[is_kept]
    return is_kept.sum(axis=1), counter.columns[rows[own], slots], weights[own, slots]


@inlined
def _add(counter: _Counter, row: int, column: int, side: int, weight: float, user: int) -> None:
    columns, owners, weights = counter.columns[row], counter.owners[row], counter.weights[row]
    first = ((column + 7 * row) * 0x9E3779B1 >> 20) % (len(columns) // _WAYS) * _WAYS
    counter.additions[row, 0] += 1
    counter.additions[row, 1] += 1
    lightest, least = first, np.inf
    for slot in range(first, first + _WAYS):
        if owners[slot] and columns[slot] == column:
            weights[2 * slot + side] += weight
            owners[slot] = owners[slot] if owners[slot] == user + 1 else _SHARED
            return
        if weights[2 * slot] + weights[2 * slot + 1] < least:
            lightest, least = slot, weights[2 * slot] + weights[2 * slot + 1]
    left = max(1 - _WEAR * weight / (least + 1e-9), 0)
    weights[2 * lightest] *= left
    weights[2 * lightest + 1] *= left
    if not left:
        columns[lightest], owners[lightest], weights[2 * lightest + side] = column, user + 1, weight


@inlined
def _add_total(counter: _Counter, row: int, side: int) -> None:
    counter.totals[row, side] += 1
    counter.additions[row, 0] += 1
    counter.additions[row, 1] += 1


@inlined
def _age(counter: _Counter, row: int) -> None:
    if counter.totals[row, 0] > _HALVED_AT_USERS:
        counter.additions[row, 1] = counter.additions[row, 0]
        for array in (counter.totals[row], counter.additions[row], counter.weights[row]):
            for place in range(len(array)):
                array[place] /= 2


@inlined
def _before(
    log: Columns, stages: Stages, position: int, stage: int, start: int, found: Ints
) -> int:
    """Finds the items of earlier events of at least that stage, newest first. A repeat is -1."""
    count, earlier = 0, log.previous[position]
    for _ in range(DEPTH):
        if earlier < start or count == len(found):
            break
        if stages[log.types[earlier]] >= stage:
            found[count] = log.items[earlier]
            for newer in found[:count]:
                if newer == found[count]:
                    found[count] = -1
            count += 1
        earlier = log.previous[earlier]
    return count


@compiled_apart
def _count_pairs(
    log: Columns, stages: Stages, positions: Ints, near: _Counter, together: _Counter,
    near_items: Ints, lines: Ints, are_first: Mask,
) -> None:  # fmt: skip
    """Only a user's first event on an item makes pairs, so that nobody makes one heavy alone."""
    for place, position in enumerate(positions):
        item, user, visit = log.items[position], log.users[position], log.visits[position]
        most_stage, visits, newest_visit, earlier = -1, 0, -1, log.previous[position]
        for _ in range(DEPTH):
            if earlier < 0:
                break
            if log.items[earlier] == item and stages[log.types[earlier]] >= 0:
                most_stage = max(most_stage, stages[log.types[earlier]])
                visits += log.visits[earlier] != newest_visit
                newest_visit = log.visits[earlier]
            earlier = log.previous[earlier]
        are_first[place] = not visits
        if visits == 1 and newest_visit != visit:
            _add_total(near, item, 1)

        if not visits:
            _add_total(near, item, 0)
            _age(near, item)
            count = _before(log, stages, position, VIEWED, 0, near_items)
            for distance, other in enumerate(near_items[:count], 1):
                if other >= 0:
                    _add(near, other, item, 0, 1 / distance, user)
                    _add(near, item, other, 1, 1 / distance, user)

        if stages[log.types[position]] == BOUGHT > most_stage:
            _add_total(together, item, 0)
            _age(together, item)
            start = visit if log.times[position] != UNDATED else position
            for other in lines[: _before(log, stages, position, BOUGHT, start, lines)]:
                if other >= 0:
                    _add(together, other, item, 0, 1, user)
                    _add(together, item, other, 0, 1, user)


@compiled_apart
def _count_tags(
    log: Columns, positions: Ints, tags: Ints, ends: Ints, item_tags: _Counter, tag_items: _Counter
) -> None:
    for place, position in enumerate(positions):
        item, user = log.items[position], log.users[position]
        _add_total(item_tags, item, 0)
        _age(item_tags, item)
        _add_total(tag_items, TAG_BUCKETS, 0)
        for tag in tags[ends[place - 1] if place else 0 : ends[place]]:
            _add_total(tag_items, tag, 0)
            _add(item_tags, item, tag, 0, 1, user)
            _add(tag_items, tag, item, 0, 1, user)
