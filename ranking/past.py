"""All that one user has done, and what follows from it for their lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .arrays import Doubles, Floats, Ints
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


@dataclass(frozen=True)
class Past:
    """Events of every type, oldest first."""

    items: Ints
    kinds: Ints
    times: Doubles
    types: Types

    def then_viewed(self, items: Ints, now: float) -> Self:
        if not len(items):
            return self
        kinds = np.append(self.kinds, np.full(len(items), self.types.numbers[DEFAULT_TYPE]))
        times = np.append(self.times, np.full(len(items), now))
        return type(self)(np.append(self.items, items), kinds, times, self.types)

    @cached_property
    def disliked(self) -> Ints:
        """A dislike stands until the user does more with the item than view it."""
        weights = self.types.weights[self.kinds]
        if not (weights < 0).any():
            return self.items[:0]
        as_a_view = self.types.weights[self.types.numbers[DEFAULT_TYPE]]
        verdicts = np.flatnonzero((weights < 0) | (weights > as_a_view))[::-1]
        items, newest = np.unique(self.items[verdicts], return_index=True)
        return items[weights[verdicts[newest]] < 0]

    @cached_property
    def history(self) -> History:
        """The view that led to a dislike is no sign of taste either."""
        wanted = self.types.weights[self.kinds] > 0
        if len(self.disliked):
            wanted &= ~np.isin(self.items, self.disliked)
        return History(self.items[wanted], self.times[wanted])

    def seen(self, rules: Sequence[Seen], now: float) -> Ints:
        is_seen, numbers = np.zeros(len(self.items), np.bool_), self.types.numbers
        for name, seconds in rules:
            of_type = (
                self.kinds == numbers.get(name, -1) if name else self.kinds != numbers[IMPRESSION]
            )
            is_seen |= of_type & (self.times > now - seconds)
        return self.items[is_seen]
