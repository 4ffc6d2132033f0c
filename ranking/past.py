"""All that one user has done, and what follows from it for their lists."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .arrays import Doubles, Floats, Ints
from .compiled import compiled
from .events import History
from .treatments import DEFAULT_TYPE, IMPRESSION


class Seen(NamedTuple):
    """Events of this type, or if empty of any but an impression, hide their item for this long."""

    type: str = ""
    seconds: float = np.inf


class Types(NamedTuple):
    """The event types of a store."""

    numbers: dict[str, int]
    weights: Floats  # By number.


_ANY_EVENT = Seen()


@compiled
def _least_weight(kinds: Ints, weights: Floats) -> float:
    least = 1.0
    for kind in kinds:
        least = min(least, float(weights[kind]))
    return least


class Past:
    """Events of every type, oldest first."""

    def __init__(self, items: Ints, kinds: Ints, times: Doubles, types: Types) -> None:
        self.items, self.kinds, self.times, self.types = items, kinds, times, types
        self._least_weight = _least_weight(kinds, types.weights)

    def then_viewed(self, items: Ints, now: float) -> Self:
        if not len(items):
            return self
        kinds = np.append(self.kinds, np.full(len(items), self.types.numbers[DEFAULT_TYPE]))
        times = np.append(self.times, np.full(len(items), now))
        return type(self)(np.append(self.items, items), kinds, times, self.types)

    @cached_property
    def disliked(self) -> Ints:
        """A dislike stands until the user does more with the item than view it."""
        if self._least_weight >= 0:
            return self.items[:0]
        weights = self.types.weights[self.kinds]
        as_a_view = self.types.weights[self.types.numbers[DEFAULT_TYPE]]
        verdicts = np.flatnonzero((weights < 0) | (weights > as_a_view))[::-1]
        items, newest = np.unique(self.items[verdicts], return_index=True)
        return items[weights[verdicts[newest]] < 0]

    @cached_property
    def history(self) -> History:
        """The view that led to a dislike is no sign of taste either."""
        if self._least_weight > 0:
            return History(self.items, self.times)
        wanted = self.types.weights[self.kinds] > 0
        if len(self.disliked):
            wanted &= ~np.isin(self.items, self.disliked)
        return History(self.items[wanted], self.times[wanted])

    def seen(self, rules: Sequence[Seen], now: float) -> Ints:
        if self._least_weight > 0 and _ANY_EVENT in rules:  # An impression weighs nothing.
            return self.items
        is_seen, numbers = np.zeros(len(self.items), np.bool_), self.types.numbers
        for name, seconds in rules:
            of_type = (
                self.kinds == numbers.get(name, -1) if name else self.kinds != numbers[IMPRESSION]
            )
            is_seen |= of_type & (self.times > now - seconds)
        return self.items[is_seen]
