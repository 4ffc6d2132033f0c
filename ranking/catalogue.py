"""The catalogue as one process knows it, and which of its items a request may be given."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .arrays import Doubles, Floats, Ints, Mask, with_room

_STATES = ("listed", "deleted", "hidden", "missing", "unknown")
_MOST_COLUMNS = 32  # Of numbers, each as long as the catalogue. Others are built when asked for.


@dataclass(frozen=True, slots=True)
class Item:
    number: int  # Given once and never reused: the item's row in every table.
    item_id: str
    title: str = ""
    tags: tuple[str, ...] = ()
    hidden: bool = False
    numbers: Mapping[str, float] = field(default_factory=dict)
    available_from: float = 0  # Epoch seconds; 0 sets no limit.
    available_until: float = 0
    missing: bool = False
    deleted: bool = False


class Range(NamedTuple):
    name: str
    min: float = -np.inf
    max: float = np.inf


@dataclass(frozen=True)
class Filter:
    """An empty field sets no condition."""

    all_tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    no_tags: Sequence[str] = ()
    only_item_ids: Sequence[str] = ()
    exclude_item_ids: Sequence[str] = ()
    ranges: Sequence[Range] = ()


class Boost(NamedTuple):
    amount: float
    tag: str = ""
    item_id: str = ""


class Catalogue:
    """Safe to share between threads. A mask covers the items that were known when it was made."""

    def __init__(self) -> None:
        self.size = 0
        self.items: dict[int, Item] = {}
        self.numbers: dict[str, int] = {}
        self._lock = threading.Lock()
        self._states = np.zeros(0, np.int8)
        self._windows: Doubles = np.zeros((0, 2))  # Stays empty while no item has one.
        self._tagged: defaultdict[str, set[int]] = defaultdict(set)
        self._tagged_arrays: dict[str, Ints] = {}
        self._columns: dict[str, Doubles] = {}

    def put(self, item: Item) -> None:
        with self._lock:
            old = self.items.get(item.number)
            for tag in set(old.tags if old else ()).symmetric_difference(item.tags):
                self._tagged[tag] ^= {item.number}
                self._tagged_arrays.pop(tag, None)
            self.size = max(self.size, item.number + 1)
            self._states = with_room(self._states, self.size, _STATES.index("unknown"))
            state = next(
                (s for s in ("deleted", "hidden", "missing") if getattr(item, s)), "listed"
            )
            self._states[item.number] = _STATES.index(state)
            if item.available_from or item.available_until or len(self._windows):
                self._windows = with_room(self._windows, self.size)
                self._windows[item.number] = item.available_from, item.available_until
            for name, column in self._columns.items():
                self._columns[name] = column = with_room(column, self.size, np.nan)
                column[item.number] = item.numbers.get(name, np.nan)
            self.items[item.number] = item
            self.numbers[item.item_id] = item.number

    def known(self, item_ids: Iterable[str]) -> Ints:
        """The numbers of those ids that are in the catalogue."""
        return np.array([self.numbers[i] for i in item_ids if i in self.numbers], np.int64)

    def undeleted_count(self) -> int:
        return len(self.items) - int(np.count_nonzero(self._states == _STATES.index("deleted")))

    def eligible(self, rules: Filter, barred: Mapping[str, Ints], now: float) -> Mask:
        """The one place that decides what may be listed, whatever proposes the candidates."""
        with self._lock:
            eligible = self._states[: self.size] == 0
            for _, passes in self._conditions(rules, barred, now):
                eligible &= passes
            return eligible

    def removed_by(self, item: int, rules: Filter, barred: Mapping[str, Ints], now: float) -> str:
        """The name of the first condition that the item fails, or ""."""
        with self._lock:
            if state := self._states[item]:
                return _STATES[state]
            failed = (
                name for name, passes in self._conditions(rules, barred, now) if not passes[item]
            )
            return next(failed, "")

    def tagged(self, tag: str) -> Ints:
        with self._lock:
            return self._with_tag(tag)

    def boosts(self, boosts: Sequence[Boost]) -> Floats | None:
        """What is added to each item's score."""
        if not boosts:
            return None
        with self._lock:
            amounts = np.zeros(self.size, np.float32)
            for amount, tag, item_id in boosts:
                amounts[self._with_tag(tag) if tag else self.known([item_id])] += amount
            return amounts

    def _conditions(
        self, rules: Filter, barred: Mapping[str, Ints], now: float
    ) -> Iterator[tuple[str, Mask]]:
        if len(self._windows):
            opens, closes = self._windows[: self.size].T
            yield "available_from", opens <= now
            yield "available_until", (closes == 0) | (now < closes)
        for name, items in barred.items():
            if len(items):
                yield name, ~self._mask([items])
        for tag in rules.all_tags:
            yield "filter.all_tags", self._mask([self._with_tag(tag)])
        if rules.any_tags:
            yield "filter.any_tags", self._mask(map(self._with_tag, rules.any_tags))
        if rules.no_tags:
            yield "filter.no_tags", ~self._mask(map(self._with_tag, rules.no_tags))
        if rules.only_item_ids:
            yield "filter.only_item_ids", self._mask([self.known(rules.only_item_ids)])
        if rules.exclude_item_ids:
            yield "filter.exclude_item_ids", ~self._mask([self.known(rules.exclude_item_ids)])
        for name, least, most in rules.ranges:
            values = self._column(name)
            yield "filter.ranges", (least <= values) & (values <= most)

    def _with_tag(self, tag: str) -> Ints:
        if tag not in self._tagged:  # Never cached, so that requests cannot grow the cache.
            return np.zeros(0, np.int64)
        if tag not in self._tagged_arrays:
            self._tagged_arrays[tag] = np.fromiter(self._tagged[tag], np.int64)
        return self._tagged_arrays[tag]

    def _column(self, name: str) -> Doubles:
        """Each item's value of that number, or NaN."""
        if (column := self._columns.pop(name, None)) is None:
            column = np.full(self.size, np.nan)
            column[list(self.items)] = [i.numbers.get(name, np.nan) for i in self.items.values()]
        self._columns[name] = column  # The last entry is the most recently used.
        if len(self._columns) > _MOST_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column[: self.size]

    def _mask(self, groups: Iterable[Ints]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        for numbers in groups:
            mask[numbers] = True
        return mask
