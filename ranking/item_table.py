"""The served rows of items: each is an embedding, its blankness, and then log counts."""

from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Floats, Ints, Mask, aligned_zeros, with_room
from . import loops
from .layout import TERMS

_ZERO_UP_TO = 2e-7  # Older snapshots have 1e-7 in each entry of some blank embeddings.
_BLANKNESS_WITH_USER = 0.9  # So that an item with one user ranks above those with none.
_NO_SLOT = np.iinfo(np.int32).max


class Ranking(NamedTuple):
    items: Ints
    scores: Floats


class ItemTable:
    """A snapshot's embeddings, plus patches: for newer items and, if it is shared, changed ones.

    Item numbers are never reused, so only some have a row. A row's place is its slot: the
    snapshot's rows in their order, and then the others as they come.

    Successive versions share their rows, because a copy per delta would cost the whole table. A
    request that overlaps a patch may mix two neighbouring versions, which is harmless. They share
    the map of slots too, and each ignores the slots from its own `size` on.
    """

    def __init__(self, end: int, items: Ints, embeddings: Floats, are_shared: bool) -> None:
        """`end` is greater than every item number."""
        self.size, self.dimensions = embeddings.shape
        self._numbers, self._slots = items, np.full(end, _NO_SLOT, np.int32)
        self._slots[items] = np.arange(self.size)
        self._dense = _run_from(0, items)
        self._base = embeddings
        self._own_rows = 0 if are_shared else self.size
        self._patches = np.zeros((1, self.dimensions), np.float32)
        self._patch_count = 1  # Patch 0 is zeros, for items that have no embedding.
        self._patch_of = np.full(self.size, loops.IN_SNAPSHOT, np.int32)
        words = loops.SIGNS + 2 * -(-self.dimensions // 64)
        self._set_codes(aligned_zeros(self.size + 1, 2 * (words + -words % 4)))
        loops.quantise(np.arange(self.size), embeddings, self._codes, self._words)

    @property
    def numbers(self) -> Ints:
        """The item in each slot."""
        return self._numbers[: self.size]

    @property
    def counts(self) -> Floats:
        """A writable view."""
        return self._codes[: self.size, 1:TERMS]

    @property
    def blankness(self) -> Floats:
        """A writable view."""
        return self._codes[: self.size, 0]

    def slots(self, items: Ints) -> Ints:
        """`size` for an item that has no row."""
        loops.find_slots(self._slots, self._dense, self.size, items, found := np.empty_like(items))
        return found

    def patched(self, end: int, added: Ints, items: Ints, embeddings: Floats) -> Self:
        """With rows for the `added` items, which had none, and these embeddings for `items`."""
        table, size = object.__new__(type(self)), self.size + len(added)
        vars(table).update(vars(self), size=size, _patch_of=with_room(self._patch_of, size))
        table._numbers = with_room(self._numbers, size)
        table._slots = with_room(self._slots, end, _NO_SLOT)
        table._numbers[self.size : size], table._slots[added] = added, np.arange(self.size, size)
        if self._dense == self.size:
            table._dense += _run_from(self.size, added)
        if size > len(self._codes):
            table._set_codes(aligned_zeros(len(table._patch_of), self._codes.shape[1]))
            table._codes[: self.size] = self._codes[: self.size]
        is_own = (slots := table.slots(items)) < self._own_rows
        table._base[slots[is_own]] = embeddings[is_own]
        table._patch(slots[~is_own], embeddings[~is_own])
        loops.quantise(slots, embeddings, table._codes, table._words)
        return table

    def rows(self, items: Ints, unknown: Floats) -> Floats:
        rows = np.empty((len(items), len(unknown)), np.float32)
        table = self._base, self._patches, self._patch_of, self._slots, self._dense
        loops.gather_rows(*table, self._codes, self.size, items, unknown, rows)
        return rows

    def mark_blanks(self, slots: Ints, have_events: Mask) -> None:
        are_blank = self._codes[slots, loops.SIZE] <= _ZERO_UP_TO
        self.blankness[slots] = are_blank * np.where(have_events, _BLANKNESS_WITH_USER, 1)

    def pool(self, items: Ints, rows: Ints, weights: Floats, sums: Floats) -> None:
        """Adds each item's embedding into its row of `sums`, once for each of its weights.

        Unknown items add nothing.
        """
        table = self._base, self._patches, self._patch_of, self._slots, self._dense, self.size
        loops.pool_embeddings(*table, items, rows, weights, sums)

    def for_loops(self, unknown: Floats) -> loops.Table:
        rows = self._base, self._patches, self._patch_of, self._slots, self._dense
        return loops.Table(*rows, self._codes, self.size, self._words, unknown)

    def _set_codes(self, codes: Floats) -> None:
        self._codes, self._words = codes, codes.view(np.uint64)

    def _patch(self, slots: Ints, embeddings: Floats) -> None:
        patches, first = self._patch_of[slots], self._patch_count
        self._patch_count += int(np.count_nonzero(is_first := patches <= 0))
        patches[is_first] = np.arange(first, self._patch_count)
        if self._patch_count > len(self._patches):
            self._patches = with_room(self._patches, self._patch_count)
            self._patch_of = self._patch_of.copy()  # Older versions lack the new patches.
        self._patches[patches], self._patch_of[slots] = embeddings, patches


def _run_from(first: int, items: Ints) -> int:
    """How many of the leading items are numbered `first`, `first` + 1 and so on."""
    return int(np.append(items != first + np.arange(len(items)), True).argmax())
