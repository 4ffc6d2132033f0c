"""All that one user has done, and what follows from it for their lists."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .arrays import NO_ITEMS, Doubles, Floats, Ints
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
    least, last = 1.0, -1
    for kind in kinds:
        if kind != last:
            least, last = min(least, float(weights[kind])), kind
    return least


class Past:
    """Events of every type, oldest first."""

    __slots__ = ("_are_all_positive", "disliked", "history", "items", "kinds", "times", "types")

    def __init__(self, items: Ints, kinds: Ints, times: Doubles, types: Types) -> None:
        self.items, self.kinds, self.times, self.types = items, kinds, times, types
        least_weight = _least_weight(kinds, types.weights)
        self._are_all_positive = least_weight > 0
        self.disliked = self._disliked() if least_weight < 0 else NO_ITEMS
        self.history = History(items, times) if least_weight > 0 else self._history()

    def then_viewed(self, items: Ints, now: float) -> Self:
        if not len(items):
            return self
        kinds = np.append(self.kinds, np.full(len(items), self.types.numbers[DEFAULT_TYPE]))
        times = np.append(self.times, np.full(len(items), now))
        return type(self)(np.append(self.items, items), kinds, times, self.types)

    def seen(self, rules: Sequence[Seen], now: float) -> Ints:
        if self._are_all_positive and _ANY_EVENT in rules:  # An impression weighs nothing.
            return self.items
        is_seen, numbers = np.zeros(len(self.items), np.bool_), self.types.numbers
        for name, seconds in rules:
            of_type = (
                self.kinds == numbers.get(name, -1) if name else self.kinds != numbers[IMPRESSION]
            )
            is_seen |= of_type & (self.times > now - seconds)
        return self.items[is_seen]

    def _disliked(self) -> Ints:
        """A dislike stands until the user does more with the item than view it."""
        weights = self.types.weights[self.kinds]
        as_a_view = self.types.weights[self.types.numbers[DEFAULT_TYPE]]
        verdicts = np.flatnonzero((weights < 0) | (weights > as_a_view))[::-1]
        items, newest = np.unique(self.items[verdicts], return_index=True)
        return items[weights[verdicts[newest]] < 0]

    def _history(self) -> History:
        """The view that led to a dislike is no sign of taste either."""
        wanted = self.types.weights[self.kinds] > 0
        if len(self.disliked):
            wanted &= ~np.isin(self.items, self.disliked)
        return History(self.items[wanted], self.times[wanted])
