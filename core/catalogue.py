"""One process's copy of the catalogue, and the filters that decide which items are eligible."""

import marshal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from .arrays import Doubles, Ints
from .boosts import Boosts
from .compiled import Int32s
from .facets import Arrivals, Column, Numbers, Range, Ranges, Tags, Windows
from .memo import Memo
from .sets import ItemSet, ItemSets


@dataclass(frozen=True, slots=True)
class Item:
    number: int  # Given once and never reused.
    item_id: str
    title: str = ""
    tags: tuple[str, ...] = ()
    hidden: bool = False
    numbers: Mapping[str, float] = field(default_factory=dict)
    available_from: float = 0  # Epoch seconds; 0 sets no limit.
    available_until: float = 0
    missing: bool = False
    deleted: bool = False
    events_only: bool = False  # Seen in events, but never upserted.
    added_at: float = 0  # Epoch seconds; 0 if unknown.
    # Only the trainer reads these two, so a `Catalogue` does not keep them.
    description: str = ""
    embedding: bytes = b""  # Little-endian float32.

    @property
    def arrival(self) -> float:
        """When it was first on offer; 0 if unknown."""
        return max(self.added_at, self.available_from)


_NO_ITEM_IDS = ("",)  # As `only_item_ids`, it lets nothing through. No item has an empty id.

_NOTHING = Item(-1, "")
_DELETED = b"deleted"  # Stands for the details of every bare item, since they pile up for good.


def _bare(number: int, item_id: str, added_at: float) -> Item:
    """All that is left of a deleted item."""
    return Item(number, item_id, deleted=True, added_at=added_at)


@dataclass(frozen=True)
class Filter:
    """An empty field sets no condition."""

    all_tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    no_tags: Sequence[str] = ()
    only_item_ids: Sequence[str] = ()
    exclude_item_ids: Sequence[str] = ()
    ranges: Sequence[Range] = ()
    added_within: float = 0  # Seconds.
    only_items: Ints | None = None  # By number. When it is empty, it lets nothing through.
    more_any_tags: Sequence[Sequence[str]] = ()  # Each is a condition like `any_tags`.

    def __and__(self, other: "Filter") -> "Filter":
        """Lets through what both do. Neither has `only_items`, which is set for each call."""
        only = self.only_item_ids or other.only_item_ids
        if self.only_item_ids and other.only_item_ids:
            only = [*set(only) & set(other.only_item_ids)] or _NO_ITEM_IDS
        return Filter(
            [*self.all_tags, *other.all_tags],
            self.any_tags,
            [*self.no_tags, *other.no_tags],
            only,
            [*self.exclude_item_ids, *other.exclude_item_ids],
            [*self.ranges, *other.ranges],
            min(filter(None, [self.added_within, other.added_within]), default=0),
            more_any_tags=[*self.more_any_tags, *other.tag_choices],
        )

    @property
    def tag_choices(self) -> list[Sequence[str]]:
        """An item needs one tag from each of these."""
        return [*filter(None, [self.any_tags, *self.more_any_tags])]


class Boost(NamedTuple):
    amount: float
    tag: str = ""
    item_id: str = ""


class Catalogue:
    """Safe to share between threads. A set covers the items that were known when it was made."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.ids: list[str] = []  # Empty for a number that is not known yet.
        self.titles: list[str] = []
        # The other fields, packed: as objects they would take more RAM than an item's embedding.
        self._details: list[bytes] = []
        self._lock = threading.Lock()
        self._memos: dict[Callable[[Item], bytes], Memo] = {}
        self.hides_events_only = False
        self._listed, self._deleted, self._events_only = ItemSet(), ItemSet(), ItemSet()
        self._tags, self._numbers = Tags(), Numbers()
        self._windows, self._ranges, self._arrivals = Windows(), Ranges(), Arrivals()

    @classmethod
    def listing(cls, items: ItemSet) -> Self:
        """A catalogue of bare item numbers, for offline evaluation."""
        (catalogue := cls())._listed = items
        return catalogue

    @property
    def size(self) -> int:
        return len(self.ids)

    def __contains__(self, number: int) -> bool:
        return 0 <= number < len(self.ids) and bool(self.ids[number])

    def item(self, number: int) -> Item:
        if (packed := self._details[number]) is _DELETED:
            return _bare(number, self.ids[number], self.arrivals(np.array([number])).item())
        return Item(number, self.ids[number], self.titles[number], *marshal.loads(packed))

    def tags_of(self, number: int) -> tuple[str, ...]:
        return () if (packed := self._details[number]) is _DELETED else marshal.loads(packed)[0]

    def memo(self, make: Callable[[Item], bytes]) -> Mapping[int, bytes]:
        """What the function makes of each item, kept until the item changes."""
        if make not in self._memos:
            with self._lock:
                self._memos[make] = Memo(lambda number: make(self.item(number)), self._lock)
        return self._memos[make]

    def put(self, item: Item) -> None:
        number = item.number
        window = item.available_from, item.available_until
        states = item.missing, item.deleted, item.events_only
        details = item.tags, item.hidden, dict(item.numbers), *window, *states, item.added_at
        is_bare = item.deleted and item == _bare(number, item.item_id, item.arrival)
        packed = _DELETED if is_bare else marshal.dumps(details)
        with self._lock:
            old = self.item(number) if number in self else _NOTHING
            for column, blank in ((self._details, b""), (self.titles, ""), (self.ids, "")):
                column.extend([blank] * (number + 1 - len(column)))  # pyright: ignore
            self._details[number], self.titles[number] = packed, item.title
            self.ids[number], self.numbers[item.item_id] = item.item_id, number
            for memo in self._memos.values():
                memo.pop(number, None)
            self._tags.change(number, old.tags, item.tags)
            self._numbers.change(number, old.numbers, item.numbers)
            if window != (old.available_from, old.available_until):
                self._windows.change(number, *window)
            if item.arrival != old.arrival:
                self._arrivals.change(number, item.arrival)
            if item.deleted != old.deleted:
                self._deleted.put(number, item.deleted)
            if item.events_only != old.events_only:
                self._events_only.put(number, item.events_only)
            self._listed.put(number, not (item.deleted or item.hidden or item.missing))

    def known(self, item_ids: Iterable[str]) -> Ints:
        """The numbers of those ids that are in the catalogue."""
        return np.array([n for n in map(self.numbers.get, item_ids) if n is not None], np.int64)

    def arrivals(self, items: Ints) -> Doubles:
        """Each one's `arrival`, or 0 for a number that is not known."""
        return self._arrivals.of(items)

    def is_upserted(self, item_id: str) -> bool:
        number = self.numbers.get(item_id)
        return not (number is None or number in self._events_only or number in self._deleted)

    def sifted(self, item_ids: Sequence[str]) -> tuple[Ints, list[str]]:
        """These ids' numbers, and those that are unknown or hidden as they were never upserted."""
        items = self.known(item_ids)
        hidden = self._events_only.among(items) if self.hides_events_only else ()
        if len(items) == len(item_ids) and not len(hidden):
            return items, []
        hidden_ids = {self.ids[number] for number in hidden}
        return items, [own for own in item_ids if own not in self.numbers or own in hidden_ids]

    def undeleted_count(self) -> int:
        return len(self.numbers) - len(self._deleted)

    def eligible(
        self, rules: Sequence[Filter], excluded: Sequence[Mapping[str, Ints]], now: float
    ) -> ItemSets:
        """Each request's eligible items. Every source of candidates is filtered by these."""
        with self._lock:
            eligible = ItemSets.copies(self._listed, len(rules))
            for left, own_rules, own_excluded in zip(eligible, rules, excluded, strict=True):
                for _ in self._narrow(left, own_rules, own_excluded, now):
                    pass
            columns = self._columns(rules)
        if columns:
            for left, own_rules in zip(eligible, rules, strict=True):
                self._keep_in_ranges(left, own_rules, columns)
        return eligible

    def removed_by(self, item: int, rules: Filter, excluded: Mapping[str, Ints], now: float) -> str:
        """The name of the first condition that the item fails, or ""."""
        with self._lock:
            own, left = self.item(item), self._listed.copy()
            states = (state for state in ("deleted", "hidden", "missing") if getattr(own, state))
            failed = (name for name in self._narrow(left, rules, excluded, now) if item not in left)
            if reason := next(chain(states, failed), ""):
                return reason
            columns = self._columns([rules])
        self._keep_in_ranges(left, rules, columns)
        return "" if item in left else "filter.ranges"

    def tagged(self, tag: str) -> ItemSet:
        with self._lock:
            return self._tags.items(tag).copy()

    def boosts(self, boosts: Sequence[Boost], start: Boosts | None = None) -> Boosts:
        """These, on top of `start`."""
        named = [own for own in boosts if not own.tag and own.item_id in self.numbers]
        with self._lock:
            sets = [(self._tags.items(tag).copy(), amount) for amount, tag, _ in boosts if tag]
        joined = (start or Boosts())._replace(sets=sets)
        if not named:
            return joined
        amounts = np.array([own.amount for own in named], np.float32)
        return joined.with_items(self.known(own.item_id for own in named), amounts)

    def tag_groups(self, prefix: str) -> Int32s:
        """By item, a hash of its tags that start with this. It is 0 for none, and past the end."""
        with self._lock:
            return self._tags.groups(prefix)

    def newest(self, among: ItemSet, count: int, since: float) -> Ints:
        """The newest, less those known to be too old. Ties go to high numbers, by and large."""
        arrivals = self.arrivals(items := self._arrivals.newest(among, count))
        return items[(arrivals == 0) | (arrivals > since)]

    def _narrow(
        self, left: ItemSet, rules: Filter, excluded: Mapping[str, Ints], now: float
    ) -> Iterator[str]:
        """Applies each condition but the ranges to the set, and then yields its name."""
        if self.hides_events_only:
            left.drop(self._events_only)
            yield "events_only"
        for name, closed in self._windows.closed(now):
            left.drop(closed)
            yield name
        for name, items in excluded.items():
            if len(items):
                left.discard(items)
                yield name
        if rules.only_items is not None:
            left.keep(ItemSet.of(rules.only_items))
            yield "only_seen"
        for tag in rules.all_tags:
            left.keep(self._tags.items(tag))
            yield "filter.all_tags"
        for tags in rules.tag_choices:
            left.keep(self._tags.any_of(tags))
            yield "filter.any_tags"
        if rules.no_tags:
            left.drop(self._tags.any_of(rules.no_tags))
            yield "filter.no_tags"
        if rules.only_item_ids:
            left.keep(ItemSet.of(self.known(rules.only_item_ids)))
            yield "filter.only_item_ids"
        if rules.exclude_item_ids:
            left.discard(self.known(rules.exclude_item_ids))
            yield "filter.exclude_item_ids"
        if rules.added_within:
            self._arrivals.narrow(left, rules.added_within, now)
            yield "filter.added_within"

    def _columns(self, rules: Sequence[Filter]) -> dict[str, Column]:
        names = {bounds.name for own in rules for bounds in own.ranges}
        return {name: self._numbers.column(name) for name in names}

    def _keep_in_ranges(self, left: ItemSet, rules: Filter, columns: Mapping[str, Column]) -> None:
        """Runs without the lock, since an uncached range scans every value of its field."""
        for bounds in rules.ranges:
            left.keep(self._ranges.within(bounds, columns[bounds.name]))
