"""Filter indexes: the items with a tag or a number in a range, the unavailable, and the new."""

import math
import operator
import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from .arrays import Doubles, Ints, Mask, largest, with_room
from .compiled import Int32s, Words, compiled, compiled_apart, count_ones, holds
from .sets import ItemSet

# LRU cache sizes. Each cached bitmap is as long as the catalogue; the rest are built on demand.
_MOST_TAGS = _MOST_RANGES = _MOST_SPANS = 256
_MOST_PREFIXES = 16  # Each has four bytes an item.
_ONE = np.uint64(1)

Key = TypeVar("Key")
Value = TypeVar("Value")


class Range(NamedTuple):
    name: str
    min: float = -np.inf
    max: float = np.inf


class Tags:
    """Per tag, a log of the items that gained or lost it: a tenth of the size of a set."""

    def __init__(self) -> None:
        self._logs: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._losses: Counter[str] = Counter()
        self._sets: dict[str, ItemSet] = {}
        self._groups: dict[str, Int32s] = {}

    def change(self, item: int, old: Iterable[str], new: tuple[str, ...]) -> None:
        for tag in set(old).symmetric_difference(new):
            self._logs[tag].append(item)
            if tag in self._sets:
                self._sets[tag].put(item, tag in new)
            for prefix in filter(tag.startswith, self._groups):
                self._groups[prefix] = with_room(self._groups[prefix], item + 2)
                self._groups[prefix][item] ^= _hash(tag)
            if tag not in new:
                self._losses[tag] += 1
                if 4 * self._losses[tag] > len(self._logs[tag]):
                    self._logs[tag] = array("I", self._members(tag).tolist())
                    del self._losses[tag]

    def items(self, tag: str) -> ItemSet:
        """Not a copy, so later changes show in it."""
        return _cached(self._sets, _MOST_TAGS, tag, lambda: ItemSet.of(self._members(tag)))

    def any_of(self, tags: Iterable[str]) -> ItemSet:
        return reduce(operator.or_, map(self.items, tags))

    def groups(self, prefix: str) -> Int32s:
        """By item, the XOR of the hashes of its tags with this prefix. The last entry stays 0."""

        def hashed() -> Int32s:
            logs = {tag: log for tag, log in self._logs.items() if tag.startswith(prefix)}
            items = np.frombuffer(b"".join(logs.values()), np.uint32)
            hashes = np.array([*map(_hash, logs)], np.int32).repeat([*map(len, logs.values())])
            np.bitwise_xor.at(groups := np.zeros(items.max(initial=0) + 2, np.int32), items, hashes)
            return groups

        return _cached(self._groups, _MOST_PREFIXES, prefix, hashed)

    def _members(self, tag: str) -> Ints:
        log = np.array(self._logs.get(tag, ()), np.int64)
        if tag not in self._losses:
            return log
        items, changes = np.unique(log, return_counts=True)
        return items[changes % 2 == 1]


def _hash(tag: str) -> int:
    """Not a CRC, under which the hashes of similar tags would cancel."""
    return hash(tag) & 0x7FFF_FFFF


@compiled_apart
def _mark_within(words: Words, items: Int32s, values: Doubles, least: float, most: float) -> None:
    """In the log's order, so that an item's last value decides."""
    for place, item in enumerate(items):
        at, shift = np.uint64(item >> 6), np.uint64(item & 63)
        is_within = np.uint64((least <= values[place]) & (values[place] <= most))
        words[at] = words[at] & ~(_ONE << shift) | is_within << shift


@compiled
def _mark_current(seen: Words, items: Int32s, values: Doubles, is_current: Mask) -> None:
    for place in range(len(items) - 1, -1, -1):
        item = items[place]
        is_current[place] = not holds(seen, item) and not np.isnan(values[place])
        seen[item >> 6] |= _ONE << np.uint64(item & 63)


class Column(NamedTuple):
    """A snapshot of one numeric field's log. Later changes do not show in it."""

    log: object  # Identifies the log. Of two snapshots of it, one is a prefix of the other.
    items: Int32s
    values: Doubles
    end: int  # Greater than every item number.


class _ValueLog:
    """An append-only log of (item, value), with NaN where the value was removed."""

    __slots__ = ("end", "identity", "items", "length", "stale", "values")

    def __init__(self) -> None:
        self.end = 0
        self._restart(np.zeros(0, np.int32), np.zeros(0))

    def append(self, item: int, value: float) -> None:
        if (place := self.length) == len(self.items):
            self.items = with_room(self.items, place + 1)
            self.values = with_room(self.values, place + 1)
        self.items[place], self.values[place], self.length = item, value, place + 1
        if item >= self.end:
            self.end = item + 1

    def column(self) -> Column:
        items, values = self.items[: self.length], self.values[: self.length]
        return Column(self.identity, items, values, self.end)

    def compact(self) -> None:
        _, items, values, end = self.column()
        is_current = np.empty(len(items), np.bool_)
        _mark_current(np.zeros(end // 64 + 1, np.uint64), items, values, is_current)
        self._restart(items[is_current], values[is_current])

    def _restart(self, items: Int32s, values: Doubles) -> None:
        self.identity, self.items, self.values = object(), items, values
        self.length, self.stale = len(items), 0


_NO_VALUES = _ValueLog()


class Numbers:
    """One log per numeric field, so that RAM grows with the values, not with fields times items."""

    def __init__(self) -> None:
        self._logs: defaultdict[str, _ValueLog] = defaultdict(_ValueLog)

    def change(self, item: int, old: Mapping[str, float], new: Mapping[str, float]) -> None:
        for name, value in new.items():
            if value != (before := old.get(name)):
                self._append(name, item, value, outdated=before is not None)
        for name in old.keys() - new.keys():
            self._append(name, item, np.nan, outdated=2)  # The old value, and the NaN itself.

    def column(self, name: str) -> Column:
        return self._logs.get(name, _NO_VALUES).column()

    def _append(self, name: str, item: int, value: float, outdated: int) -> None:
        log = self._logs[name]
        log.append(item, value)
        log.stale += outdated
        if log.stale == log.length:
            del self._logs[name]
        elif 4 * log.stale > log.length:
            log.compact()


class _Scan(NamedTuple):
    log: object
    length: int
    found: ItemSet


class Ranges:
    """A thread-safe cache of range filters. A cached range scans only the new log entries."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._scans: dict[Range, _Scan] = {}

    def within(self, bounds: Range, column: Column) -> ItemSet:
        log, items, values, end = column
        with self._lock:
            last = _cached(self._scans, _MOST_RANGES, bounds, lambda: _Scan(log, 0, ItemSet()))
        if last.log is not log or last.length > len(items):
            last = _Scan(log, 0, ItemSet())
        if last.length == len(items):
            return last.found
        words = np.zeros(end // 64 + 1, np.uint64)
        words[: len(last.found.words)] = last.found.words
        _mark_within(words, items[last.length :], values[last.length :], bounds.min, bounds.max)
        found = ItemSet(words, int(np.bitwise_count(words).sum()))
        with self._lock:
            if bounds in self._scans:
                self._scans[bounds] = _Scan(log, len(items), found)
        return found


class Windows:
    """The items that are not available, cached until some availability window opens or closes."""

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


@compiled_apart
def _mark_up_to(words: Words, times: Doubles, moment: float) -> tuple[float, float]:
    """Returns the latest time that is marked, and the earliest that is not."""
    latest, earliest = -np.inf, np.inf
    for at in range(len(words)):
        word, own = np.uint64(0), times[64 * at : 64 * at + 64]
        for shift in range(len(own)):
            time = own[shift]
            word |= np.uint64(time <= moment) << np.uint64(shift)
            latest = max(latest, time if time <= moment else -np.inf)
            earliest = min(earliest, np.inf if time <= moment else time)
        words[at] = word
    return latest, earliest


@compiled
def _gather_newest(words: Words, times: Doubles, latest: Doubles, count: int, found: Ints) -> int:
    """About the last `count` members, and then any other that arrived after one of those."""
    length, oldest = 0, np.inf
    for at in range(len(words) - 1, -1, -1):
        is_promising = length < count or latest[min(at, len(latest) - 1)] > oldest
        word = words[at] if is_promising else np.uint64(0)
        while word:
            item, word = 64 * at + count_ones(~word & (word - _ONE)), word & (word - _ONE)
            found[length], time = item, times[min(item, len(times) - 1)]
            oldest = min(oldest, time) if length < count else oldest
            length += (length < count) | (time > oldest)
    return length


class _Arrived(NamedTuple):
    """The items that have arrived by any moment from `start` until just before `end`."""

    items: ItemSet
    start: float = np.inf
    end: float = -np.inf


_NOT_SCANNED = _Arrived(ItemSet())


class Arrivals:
    """When each item arrived. A span's items are cached until one enters it or leaves it."""

    def __init__(self) -> None:
        self._times: Doubles = np.zeros(1)  # The last stays 0, for the numbers past the end.
        self._latest: Doubles = np.zeros(1)  # For each 64 items, no earlier than any of theirs.
        self._scans: dict[float, _Arrived] = {}

    def change(self, item: int, time: float) -> None:
        self._times = with_room(self._times, item + 2)
        self._latest = with_room(self._latest, item // 64 + 2)
        self._times[item], self._latest[item // 64] = time, max(time, self._latest[item // 64])
        self._scans.clear()

    def of(self, items: Ints) -> Doubles:
        return self._times.take(items, mode="clip")

    def newest(self, among: ItemSet, count: int) -> Ints:
        """Quick if items have arrived in the order of their numbers, as most do."""
        found = np.empty(len(among) + 1, np.int64)
        items = found[: _gather_newest(among.words, self._times, self._latest, count, found)]
        return items if len(items) <= count else items[largest(self.of(items), count)]

    def narrow(self, left: ItemSet, seconds: float, now: float) -> None:
        """Keeps those that arrived from that long ago until now. A time of 0 never counts."""
        left.keep(self._up_to(now, key=0))
        left.drop(self._up_to(max(math.nextafter(now - seconds, 0), 0), key=seconds))

    def _up_to(self, moment: float, key: float) -> ItemSet:
        last = _cached(self._scans, _MOST_SPANS, key, lambda: _NOT_SCANNED)
        if not last.start <= moment < last.end:
            words = np.empty(-(-len(self._times) // 64), np.uint64)
            bounds = _mark_up_to(words, self._times, moment)
            items = ItemSet(words, int(np.bitwise_count(words).sum()))
            self._scans[key] = last = _Arrived(items, *bounds)
        return last.items


def _cached(cache: dict[Key, Value], most: int, key: Key, make: Callable[[], Value]) -> Value:
    """An LRU lookup: the dict's last entry is the most recently used."""
    cache[key] = value = cache.pop(key) if key in cache else make()
    if len(cache) > most:
        del cache[next(iter(cache))]
    return value
