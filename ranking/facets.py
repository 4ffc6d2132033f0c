"""Which items have a tag, a number within a range, or a closed window. Each is a set at hand."""

import operator
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from .arrays import Doubles, Ints, with_room
from .sets import ItemSet

# Each is as long as the catalogue. Any others are made when they are asked for.
_MOST_TAGS, _MOST_RANGES, _MOST_COLUMNS = 256, 64, 32

Key = TypeVar("Key")
Value = TypeVar("Value")


class Range(NamedTuple):
    name: str
    min: float = -np.inf
    max: float = np.inf


class Tags:
    """Logs each item that gains or loses a tag, which takes a tenth of the room of a set."""

    def __init__(self) -> None:
        self._logs: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._losses: Counter[str] = Counter()
        self._sets: dict[str, ItemSet] = {}

    def change(self, item: int, old: Iterable[str], new: tuple[str, ...]) -> None:
        for tag in set(old).symmetric_difference(new):
            self._logs[tag].append(item)
            if tag in self._sets:
                self._sets[tag].put(item, tag in new)
            if tag not in new:
                self._losses[tag] += 1
                if 4 * self._losses[tag] > len(self._logs[tag]):
                    self._logs[tag] = array("I", self._members(tag).tolist())
                    del self._losses[tag]

    def items(self, tag: str) -> ItemSet:
        """Not a copy, so later changes show in it."""
        return _kept(self._sets, _MOST_TAGS, tag, lambda: ItemSet.of(self._members(tag)))

    def any_of(self, tags: Iterable[str]) -> ItemSet:
        return reduce(operator.or_, map(self.items, tags))

    def _members(self, tag: str) -> Ints:
        log = np.array(self._logs.get(tag, ()), np.int64)
        if tag not in self._losses:
            return log
        items, changes = np.unique(log, return_counts=True)
        return items[changes % 2 == 1]


class Numbers:
    """`values` gives every item's value of a number, or NaN."""

    def __init__(self, values: Callable[[str], list[float]]) -> None:
        self._values = values
        self._names: set[str] = set()
        self._columns: dict[str, Doubles] = {}
        self._sets: dict[Range, ItemSet] = {}

    def change(self, item: int, old: Mapping[str, float], new: Mapping[str, float]) -> None:
        for name in {name for name, _ in old.items() ^ new.items()}:
            if name not in self._names and len(self._columns) < _MOST_COLUMNS:
                self._columns[name] = np.zeros(0)
            self._names.add(name)
            value = new.get(name, np.nan)
            if name in self._columns:
                self._columns[name] = with_room(self._columns[name], item + 1, np.nan)
                self._columns[name][item] = value
            for bounds, items in self._sets.items():
                if bounds.name == name:
                    items.put(item, bounds.min <= value <= bounds.max)

    def within(self, bounds: Range) -> ItemSet:
        name, least, most = bounds

        def compare() -> ItemSet:
            column = _kept(self._columns, _MOST_COLUMNS, name, lambda: np.array(self._values(name)))
            return ItemSet.where((least <= column) & (column <= most))

        return _kept(self._sets, _MOST_RANGES, bounds, compare if name in self._names else ItemSet)


class Windows:
    """The items that are not available. They stay the same until some window opens or closes."""

    def __init__(self) -> None:
        self._windows: Doubles = np.zeros((0, 2))
        self._closed: list[tuple[str, ItemSet]] = []
        self._same_from, self._same_until = -np.inf, np.inf

    def change(self, item: int, opens: float, closes: float) -> None:
        self._windows = with_room(self._windows, item + 1)
        self._windows[item], self._same_until = (opens, closes), -np.inf

    def closed(self, now: float) -> list[tuple[str, ItemSet]]:
        if not self._same_from <= now < self._same_until:
            opens, closes = self._windows.T
            self._closed = [
                ("available_from", ItemSet.where(now < opens)),
                ("available_until", ItemSet.where((closes > 0) & (closes <= now))),
            ]
            self._same_from = self._windows.max(where=self._windows <= now, initial=-np.inf)
            self._same_until = self._windows.min(where=self._windows > now, initial=np.inf)
        return self._closed


def _kept(cache: dict[Key, Value], most: int, key: Key, make: Callable[[], Value]) -> Value:
    """The cache's last entry is the most recently used, and its first is the next to go."""
    cache[key] = value = cache.pop(key) if key in cache else make()
    if len(cache) > most:
        del cache[next(iter(cache))]
    return value
