"""What the trainer keeps of a log that outgrows its memory: the newest events, and a trend."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import NO_ITEMS, Doubles, Ints, Mask, Tensors
from ...core.events import UNDATED, Events
from ...ranking.trend import RATES, TREND_TERMS

_SLACK = 1.5  # A window fills to this many times its capacity before it is cut back.
_MIXER = -0x61C8864680B583EB  # Odd, so that two users' keys collide only by chance.

OnDrop = Callable[[Events], None]


class EarlierTrend(NamedTuple):
    """The levels that some events gave their items. It says nothing of any user."""

    items: Ints = NO_ITEMS
    levels: Doubles = np.zeros((0, TREND_TERMS))
    clock: float = UNDATED  # The time of the newest.
    events: int = 0  # How many were positive.

    def joined(self, other: Self) -> Self:
        items = np.append(self.items, other.items)
        order = items.argsort(kind="stable")
        items, starts = np.unique(items[order], return_index=True)
        levels = np.logaddexp.reduceat(np.concatenate([self.levels, other.levels])[order], starts)
        return type(self)(items, levels, max(self.clock, other.clock), self.events + other.events)

    def only(self, is_kept: Mask) -> Self:
        return self._replace(items=self.items[is_kept], levels=self.levels[is_kept])


class Past(NamedTuple):
    events: Events
    earlier: EarlierTrend = EarlierTrend()
    pairs: Tensors | None = None  # The pair counts of both, if they have been counted.

    @property
    def positives(self) -> int:
        return self.earlier.events + int(np.count_nonzero(self.events.weights > 0))


class Window:
    """Takes events in any order, keeps the newest, and folds the others into their items' trend."""

    def __init__(self, capacity: int, on_drop: OnDrop | None = None) -> None:
        self._on_drop = on_drop
        self.size = 0
        self._capacity = capacity
        self._parts: list[Events] = []
        self._earlier = EarlierTrend()

    def add(self, past: Past) -> None:
        self._parts.append(past.events)
        self.size += len(past.events)
        if past.earlier.events:
            self._earlier = self._earlier.joined(past.earlier)
        if self.size > _SLACK * self._capacity:
            self.add(self.take())

    def take(self) -> Past:
        """Empties the window. The events keep their order."""
        events, earlier = Events.joined(self._parts), self._earlier
        self.size, self._parts, self._earlier = 0, [], EarlierTrend()
        if (excess := len(events) - self._capacity) <= 0:
            return Past(events, earlier)
        last = np.partition(events.times, excess - 1)[excess - 1]
        is_old = events.times < last
        is_old[np.flatnonzero(events.times == last)[: excess - np.count_nonzero(is_old)]] = True
        if self._on_drop:
            self._on_drop(events[is_old])
        return Past(events[~is_old], earlier.joined(_trend_of(events, is_old)))


def _trend_of(events: Events, is_old: Mask) -> EarlierTrend:
    """A user counts once for an item, by their newest event on it, which may be one that stays."""
    keys, is_positive = events.users * _MIXER + events.items, events.weights > 0
    old = np.flatnonzero(is_old & is_positive)
    newest = old[np.lexsort((-events.times[old], keys[old]))]
    pairs, firsts = np.unique(keys[newest], return_index=True)
    staying = np.append(np.sort(keys[~is_old & is_positive]), np.iinfo(np.int64).max)
    counted = newest[firsts[staying[np.searchsorted(staying, pairs)] != pairs]]
    levels = np.multiply.outer(events.times[counted], RATES)
    clock = float(events.times[old].max(initial=UNDATED))
    return EarlierTrend(events.items[counted], levels, clock, len(old))
