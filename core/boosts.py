"""What a request adds to items' scores, at a cost that does not grow with the catalogue."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple, Self

import numpy as np

from .arrays import NO_ITEMS, Floats, Ints
from .compiled import Words, compiled, holds
from .sets import ItemSet

_NO_AMOUNTS = np.zeros(0, np.float32)


class Boosts(NamedTuple):
    """All that apply to an item add up."""

    items: Ints = NO_ITEMS  # Ascending, and each once.
    amounts: Floats = _NO_AMOUNTS
    sets: Sequence[tuple[ItemSet, float]] = ()

    def with_items(self, items: Ints, amounts: Floats) -> Self:
        if not len(items):
            return self
        items, places = np.unique(np.append(self.items, items), return_inverse=True)
        sums = np.bincount(places, np.append(self.amounts, amounts))
        return self._replace(items=items, amounts=sums.astype(np.float32))

    def of(self, items: Ints) -> Floats:
        sums = np.zeros(len(items), np.float32)
        if len(self.items):
            _add_named(self.items, self.amounts, items, sums)
        for own, amount in self.sets:
            _add_set(own.words, amount, items, sums)
        return sums

    def raised(self) -> ItemSet:
        return self._moved(1)

    def lowered(self) -> ItemSet:
        return self._moved(-1)

    def _moved(self, sign: int) -> ItemSet:
        sets = [own for own, amount in self.sets if sign * amount > 0]
        named = self.items[sign * self.amounts > 0] if len(self.items) else NO_ITEMS
        moved = reduce(or_, sets, ItemSet.of(named) if len(named) else ItemSet())
        if moved and len(sets) + len(named) < len(self.sets) + len(self.items):  # Some may cancel.
            return ItemSet.of((items := moved.members())[sign * self.of(items) > 0])
        return moved


@compiled
def _add_named(named: Ints, amounts: Floats, items: Ints, sums: Floats) -> None:
    for place, item in enumerate(items):
        at = np.searchsorted(named, item)
        if at < len(named) and named[at] == item:
            sums[place] += amounts[at]


@compiled
def _add_set(words: Words, amount: float, items: Ints, sums: Floats) -> None:
    for place, item in enumerate(items):
        sums[place] += np.float32(amount) * holds(words, item)
