"""Replay memory: every positive event, with the history and the trend that preceded it."""

import numpy as np

from ..ranking.arrays import Doubles, Floats, Ints, ragged, with_room
from ..ranking.events import UNDATED, Events
from ..ranking.trend import NO_EVENTS, RATES, TREND_TERMS, log_counts
from .runs import Runs

_BLOCK_EVENTS = 65_536  # Bounds the scratch arrays of one addition.


class Memory:
    """An append-only log. An event's position in it is the moment at which it became known.

    Each event records its item's trend just after it. That gives any item's trend at any past
    moment, so a replayed event competes with what was trending then, and never counts itself.
    """

    def __init__(self) -> None:
        self.size = 0
        self.item_count = 0
        self.clock = UNDATED
        self.levels: Doubles = np.zeros((0, TREND_TERMS))
        self.user_numbers: dict[int, int] = {}
        self.users = np.zeros(1, np.int32)
        self.items = np.zeros(1, np.int32)
        self.times: Doubles = np.zeros(1)
        self.depths = np.zeros(1, np.int32)  # How many events the user had before this one.
        self._clocks: Doubles = np.zeros(1)
        self._levels_after = np.zeros((1, TREND_TERMS), np.float32)  # Relative to the clock.
        self._met = np.zeros(0, np.int64)
        self._met_count = 0
        self._by_user = Runs()
        self._by_item = Runs()

    def reserve_items(self, count: int) -> None:
        self.item_count = max(self.item_count, count)
        self.levels = with_room(self.levels, count, NO_EVENTS)
        self._by_item.reserve(count)

    def add(self, events: Events) -> None:
        for start in range(0, len(events), _BLOCK_EVENTS):
            self._add_block(events[start : start + _BLOCK_EVENTS])

    def histories(
        self, users: np.ndarray, depths: np.ndarray, limit: int
    ) -> tuple[Ints, Ints, Ints]:
        """The newest of each user's first `depth` events, as (row, age, position)."""
        rows, ages = ragged(np.minimum(depths, limit))
        return rows, ages, self._by_user.at(users[rows], depths[rows] - 1 - ages)

    def depths_at(self, users: Ints, moment: int) -> Ints:
        return self._by_user.count_below(users, np.full(len(users), moment))

    @property
    def items_with_events(self) -> Ints:
        return self._met[: self._met_count]

    def event_counts(self, items: Ints) -> Ints:
        return self._by_item.lengths[items]

    def clock_at(self, moments: Ints) -> Doubles:
        return np.where(moments > 0, self._clocks[moments - 1], UNDATED)

    def trend_at(self, moments: Ints, items: Ints) -> Floats:
        """Log counts over the events before each moment: [moments, items, terms]."""
        owners = np.tile(items, len(moments))
        counts = self._by_item.count_below(owners, np.repeat(moments, len(items)))
        counted = np.flatnonzero(counts)
        latest = self._by_item.at(owners[counted], counts[counted] - 1)
        elapsed = self.clock_at(moments)[counted // len(items)] - self._clocks[latest]
        trend = np.zeros((len(owners), TREND_TERMS), np.float32)
        trend[counted] = log_counts(self._levels_after[latest], elapsed)
        return trend.reshape(len(moments), len(items), TREND_TERMS)

    def _add_block(self, events: Events) -> None:
        positions = np.arange(self.size, self.size + len(events))
        numbers = self.user_numbers
        users = np.array([numbers.setdefault(user, len(numbers)) for user in events.users.tolist()])
        clocks = np.maximum(np.maximum.accumulate(events.times), self.clock)
        self.reserve_items(int(events.items.max()) + 1)
        self._by_user.reserve(len(numbers))
        newly_met = events.items[self._by_item.extend(events.items, positions) == 0]
        self._met = _appended(self._met, self._met_count, newly_met)
        self._met_count += len(newly_met)
        self.users = _appended(self.users, self.size, users)
        self.items = _appended(self.items, self.size, events.items)
        self.times = _appended(self.times, self.size, events.times)
        self.depths = _appended(self.depths, self.size, self._by_user.extend(users, positions))
        self._clocks = _appended(self._clocks, self.size, clocks)
        levels = self._count(events) - np.outer(clocks, RATES)
        self._levels_after = _appended(self._levels_after, self.size, levels)
        self.size += len(events)
        self.clock = float(clocks[-1])

    def _count(self, events: Events) -> Doubles:
        """Raise the items' levels, and return each event's item's level just after it."""
        order = np.argsort(events.items, kind="stable")
        items = events.items[order]
        levels = np.outer(events.times[order], RATES)
        stride = 1
        while len(later := stride + np.flatnonzero(items[stride:] == items[:-stride])):
            levels[later] = np.logaddexp(levels[later], levels[later - stride])  # A prefix scan.
            stride *= 2
        levels = np.logaddexp(levels, self.levels[items])
        last = np.append(items[1:] != items[:-1], True)
        self.levels[items[last]] = levels[last]
        return levels[np.argsort(order)]


def _appended(column: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    column = with_room(column, size + len(values))
    column[size : size + len(values)] = values
    return column


def in_learning_order(events: Events, rng: np.random.Generator) -> Events:
    """Sorted by time. Undated events lead, each user's in order and spread evenly among the rest.

    The spreading mixes users in every batch, and leaves users' last events at the end of the log.
    """
    undated = np.flatnonzero(events.times == UNDATED)
    by_user = undated[np.argsort(events.users[undated], kind="stable")]
    lengths = np.unique(events.users[undated], return_counts=True)[1]
    users, places = ragged(lengths)
    spread = np.zeros(len(events))
    spread[by_user] = (places + rng.random(len(users))) / lengths[users]
    return events[np.lexsort((spread, events.times))]
