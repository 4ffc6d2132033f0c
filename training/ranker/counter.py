"""A sparse matrix of counts that keeps each row's heaviest entries, in a bounded number of slots.

An entry can live in one set of its row's slots. If those are all taken, it wears them down, and
replaces the lightest once that is worn away. So frequent entries stay (Misra and Gries, 1982).
A row gets more slots as it gets more users.
"""

from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Doubles, Floats, Ints, Tensors, ragged, with_room
from ...core.compiled import Int32s, IntMatrix, Matrix, compiled_apart, inlined, prefetch

_WAYS = 8  # The slots of a set.
_SLOTS, _FROM_USERS = np.array([16, 64, 256, 1024]), np.array([1, 4, 32, 256])
_WEAR, _WEAR_OF_LIGHTEST = 0.02, 0.5
_WORTH_PUBLISHING = 0.05  # The share of a row's additions that are not yet published.
_SLOTS_AT_ONCE = 2**19
_AHEAD = 8  # How many entries ahead a loop prefetches.
_SOMEBODY = 2**31 - 1  # The one user who is left when the others have been taken back.


class Counter(NamedTuple):
    # By row:
    totals: Matrix  # The first counts its users.
    additions: Matrix  # All of them, and those since it was published.
    spans: IntMatrix  # Its first slot, and their number.
    # By slot:
    columns: Int32s
    owners: Int32s  # 0 if it is free; else its only user + 1, or minus its number of users.
    weights: Matrix
    used: int = 0

    @classmethod
    def empty(cls) -> Self:
        pairs, numbers = np.zeros((0, 2), np.float32), np.zeros(0, np.int32)
        return cls(pairs, pairs, np.zeros((0, 2), np.int64), numbers, numbers, pairs)

    def ready_for(self, rows: np.ndarray, most_slots: int) -> Self:
        """With room for one more user in each of these rows, as often as it is named."""
        rows, more = np.unique(rows, return_counts=True)
        size = int(rows.max(initial=-1)) + 1
        totals, additions = with_room(self.totals, size), with_room(self.additions, size)
        spans, users = with_room(self.spans, size), totals[rows, 0] + more
        slots = _SLOTS[np.searchsorted(_FROM_USERS, users, "right") - 1].clip(max=most_slots)
        rows, slots = rows[is_cramped := slots > spans[rows, 1]], slots[is_cramped]
        used = self.used + int(slots.sum())
        by_slot = (
            with_room(self.columns, used),
            with_room(self.owners, used),
            with_room(self.weights, used),
        )
        grown = type(self)(totals, additions, spans, *by_slot, used)
        _move(grown, rows.astype(np.int64), used - slots.cumsum(), slots)
        return grown

    def state(self) -> Tensors:
        by_slot = {
            name: getattr(self, name)[: self.used] for name in ("columns", "owners", "weights")
        }
        return {name: np.array(own) for name, own in (self._asdict() | by_slot).items()}

    @classmethod
    def from_state(cls, state: Tensors, dropped_rows: Ints) -> Self:
        """Also without the slots that rows have moved out of."""
        totals, additions, spans = (state[name].copy() for name in ("totals", "additions", "spans"))
        dropped = dropped_rows[dropped_rows < len(spans)]
        totals[dropped], additions[dropped], spans[dropped] = 0, 0, 0
        rows, places = ragged(sizes := spans[:, 1])
        slots, spans[:, 0] = spans[rows, 0] + places, sizes.cumsum() - sizes
        by_slot = (state[name][slots] for name in ("columns", "owners", "weights"))
        return cls(totals, additions, spans, *by_slot, used=len(slots))  # pyright: ignore[reportCallIssue]

    def changes(self, whole: bool, count: int) -> Tensors:
        """For `Table.patched`: all rows, or those that have changed enough."""
        ever, unpublished = self.additions.T
        rows = np.flatnonzero(ever if whole else unpublished > _WORTH_PUBLISHING * ever)
        unpublished[rows] = 0
        blocks = [
            block
            for slots in _SLOTS
            if len(own := rows[self.spans[rows, 1] == slots])
            for block in np.array_split(own, 1 + len(own) * slots // _SLOTS_AT_ONCE)
        ]
        parts = zip(*(self._heaviest(block, count) for block in blocks), strict=True)
        names = "rows", "totals", "lengths", "columns", "weights"
        return dict(zip(names, map(np.concatenate, parts), strict=False))

    def _heaviest(self, rows: Ints, count: int) -> tuple[Ints, Floats, Ints, Int32s, Floats]:
        """For rows of one size, and of the entries that several users share."""
        slots = self.spans[rows, :1] + np.arange(size := self.spans[rows[0], 1])
        sums = (self.weights[slots, 0] + self.weights[slots, 1]) * (self.owners[slots] < 0)
        best = np.argpartition(sums, -min(count, size), axis=1)[:, -count:]
        is_kept = np.take_along_axis(sums, best, 1) > 0
        kept = np.take_along_axis(slots, best, 1)[is_kept]
        return rows, self.totals[rows], is_kept.sum(axis=1), self.columns[kept], self.weights[kept]

    def add_totals(self, rows: np.ndarray, side: int, sign: int) -> None:
        rows, counts = np.unique(rows, return_counts=True)
        self.totals[rows, side] = (self.totals[rows, side] + sign * counts).clip(min=0)
        self.additions[rows] += counts[:, None]

    def free(self, users: Ints) -> None:
        slots = np.flatnonzero(np.isin(self.owners[: self.used], users + 1))
        self.owners[slots], self.columns[slots], self.weights[slots] = 0, 0, 0

    def halve(self, rows: np.ndarray) -> None:
        """Halves these rows' counts, so that new entries can overtake old ones."""
        for start, size in self.spans[rows].tolist():
            self.weights[start : start + size] /= 2
        self.totals[rows] /= 2
        self.additions[rows] = self.additions[rows, :1] / 2

    def add(self, entries: np.ndarray, weights: Doubles) -> None:
        """Each entry is a row, a column, which of its two weights to add to, and a user.

        Negative weights take the user back.
        """
        (_take_back if weights.min(initial=0) < 0 else _add)(self, entries, weights)


@inlined
def _set_of(counter: Counter, row: int, column: int) -> int:
    sets = counter.spans[row, 1] // _WAYS
    return counter.spans[row, 0] + ((column + 7 * row) * 0x9E3779B1 >> 20 & sets - 1) * _WAYS


@compiled_apart
def _move(counter: Counter, rows: Ints, starts: Ints, sizes: Ints) -> None:
    """A set only ever splits, so every entry finds a slot."""
    for place, row in enumerate(rows):
        start, size = counter.spans[row, 0], counter.spans[row, 1]
        counter.spans[row, 0], counter.spans[row, 1] = starts[place], sizes[place]
        for old in range(start, start + size):
            if counter.owners[old]:
                new = _set_of(counter, row, counter.columns[old])
                while counter.owners[new]:
                    new += 1
                counter.columns[new], counter.owners[new] = (
                    counter.columns[old],
                    counter.owners[old],
                )
                for side in range(2):
                    counter.weights[new, side] = counter.weights[old, side]


@compiled_apart
def _take_back(counter: Counter, entries: IntMatrix, amounts: Doubles) -> None:
    owners, weights = counter.owners, counter.weights
    for place, amount in enumerate(amounts):
        row, column, side = entries[place, 0], entries[place, 1], entries[place, 2]
        if not counter.spans[row, 1]:
            continue
        first = _set_of(counter, row, column)
        for slot in range(first, first + _WAYS):
            if owners[slot] and counter.columns[slot] == column:
                weights[slot, side] = max(weights[slot, side] + amount, 0)
                if owners[slot] > 0 or not weights[slot, 0] + weights[slot, 1]:
                    owners[slot] = counter.columns[slot] = weights[slot, 0] = weights[slot, 1] = 0
                else:
                    owners[slot] = _SOMEBODY if owners[slot] == -2 else owners[slot] + 1


@compiled_apart
def _add(counter: Counter, entries: IntMatrix, amounts: Doubles) -> None:
    columns, owners, weights = counter.columns, counter.owners, counter.weights
    for place, amount in enumerate(amounts):
        if place + 2 * _AHEAD < len(amounts):
            prefetch(counter.spans, entries[place + 2 * _AHEAD, 0])
            prefetch(counter.additions, entries[place + 2 * _AHEAD, 0])
            ahead = _set_of(counter, entries[place + _AHEAD, 0], entries[place + _AHEAD, 1])
            for slot in (ahead, ahead + _WAYS - 1):
                prefetch(columns, slot)
                prefetch(owners, slot)
                prefetch(weights, slot)
        row, column, side, user = (
            entries[place, 0],
            entries[place, 1],
            entries[place, 2],
            entries[place, 3],
        )
        counter.additions[row, 0] += 1
        counter.additions[row, 1] += 1
        first = lightest = _set_of(counter, row, column)
        for slot in range(first, first + _WAYS):
            if owners[slot] and columns[slot] == column:
                weights[slot, side] += amount
                if owners[slot] != user + 1:
                    owners[slot] = min(owners[slot], -1) - 1
                break
            if weights[slot, 0] + weights[slot, 1] < weights[lightest, 0] + weights[lightest, 1]:
                lightest = slot
        else:
            is_full = weights[lightest, 0] + weights[lightest, 1] > 0
            for slot in range(first, first + _WAYS * is_full):
                wear = amount * (_WEAR_OF_LIGHTEST if slot == lightest else _WEAR)
                left = max(1 - wear / (weights[slot, 0] + weights[slot, 1]), 0)
                weights[slot, 0], weights[slot, 1] = (
                    weights[slot, 0] * left,
                    weights[slot, 1] * left,
                )
            if not weights[lightest, 0] + weights[lightest, 1]:
                columns[lightest], owners[lightest], weights[lightest, side] = (
                    column,
                    user + 1,
                    amount,
                )
