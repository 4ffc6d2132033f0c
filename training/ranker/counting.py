"""Counts what goes with each item and tag. `Cooccurrence` describes the tables."""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS, Ints, Mask, Tensors, end_to_end, part_of, with_room
from ...core.compiled import IntMatrix, compiled_apart
from ...core.events import BOUGHT, DEPTH, UNDATED, VIEWED, Events, Stages
from ...core.user_history import NumberedTypes
from ...ranking.cooccurrence import TAG_BUCKETS, tag_buckets
from .counter import Counter
from .log import Columns, EventLog

_NEAR_EVENTS, _ORDER_LINES = 20, 50
# For a row of each table: its most slots, and how many of its entries are published.
_SIZES = {"near": (1024, 32), "together": (1024, 32), "item_tags": (64, 16), "tag_items": (256, 32)}
_HALVED_AT_USERS, _TAGS_HALVED_AT_USERS = 4000, 1_000_000
_EVENTS_AT_ONCE = 8192
# Counts outlast their events, so once a table has this many slots, its rows stop growing.
_SLOTS_PER_EVENT, _LEAST_ROOM_SLOTS, _FIRST_SLOTS = 4, 2**22, 16
_OWNER_BITS = 2**30 - 1  # Of a user's token, which unlike their number outlasts a rebuild.


class _News(NamedTuple):
    """For each event, whether it is its user's first of a kind on the item."""

    is_first: Mask
    is_first_purchase: Mask
    is_new_to_order: Mask  # A purchase, and the visit's first of the item.
    is_first_return: Mask  # In another visit.


class Counting:
    """A pair counts only with a user's first event on one of its items, so once for each user."""

    def __init__(self, log: EventLog, room_events: int = 0) -> None:
        self._most_slots = max(_SLOTS_PER_EVENT * room_events, _LEAST_ROOM_SLOTS)
        self._log = log
        self._counters = {name: Counter.empty() for name in _SIZES}
        self._first_purchases: Mask = np.zeros(0, np.bool_)  # By position.

    def add(self, positions: Ints, sign: int = 1) -> None:
        """Count these positive events of the log, or with a sign of -1 take them back."""
        log, stages = self._log.columns, self._stages()
        for block, news in self._with_news(positions):
            self._count_pairs("near", block[news.is_first], block[news.is_first], stages, sign)
            lines, firsts = block[news.is_new_to_order], block[news.is_first_purchase]
            self._count_pairs("together", lines, firsts, stages, sign)
            self._count_tags(block[news.is_first], sign)
            self._counters["near"].add_totals(log.items[block[news.is_first_return]], 1, sign)

    def add_apart(self, events: Events, types: NumberedTypes) -> None:
        """Count events that the log will not hold."""
        apart = copy.copy(self)  # It shares the counters.
        apart._log, apart._first_purchases = EventLog(), np.zeros(0, np.bool_)
        apart.add(apart._log.add(events, types))

    def forget_owners(self, tokens: Sequence[int]) -> None:
        """Free the entries that only one of these users has, also from events no longer held."""
        owners = np.array(tokens, np.int64) & _OWNER_BITS
        for counter in self._counters.values():
            counter.free(owners)

    def changes(self, whole: bool) -> Tensors:
        """For `Cooccurrence.patched`."""
        return {
            f"{name}.{part}": array
            for name, counter in self._counters.items()
            for part, array in counter.changes(whole, _SIZES[name][1]).items()
        }

    def state(self) -> Tensors:
        states = {name: counter.state() for name, counter in self._counters.items()}
        return {f"{name}.{part}": own for name in states for part, own in states[name].items()}

    def resume(self, state: Tensors, positions: Ints, retired: Ints) -> None:
        """From counts that already hold these events of the log."""
        for name in self._counters:
            dropped = NO_ITEMS if name == "tag_items" else retired
            self._counters[name] = Counter.from_state(part_of(state, name), dropped)
        for _ in self._with_news(positions):
            pass

    def _stages(self) -> Stages:
        types = self._log.types
        return np.where(types.weights > 0, types.stages, -1).astype(np.int8)

    def _with_news(self, positions: Ints) -> Iterator[tuple[Ints, _News]]:
        """In blocks. It also notes the first purchases."""
        self._first_purchases = with_room(self._first_purchases, self._log.size)
        for start in range(0, len(positions), _EVENTS_AT_ONCE):
            block = positions[start : start + _EVENTS_AT_ONCE]
            news = _News(*np.empty((4, len(block)), np.bool_))
            _look_back(self._log.columns, self._stages(), block, news)
            self._first_purchases[block] = news.is_first_purchase
            yield block, news

    def _owners(self, positions: Ints) -> Ints:
        return self._log.tokens[self._log.columns.users[positions]] & _OWNER_BITS

    def _count_pairs(
        self, name: str, positions: Ints, firsts: Ints, stages: Stages, sign: int
    ) -> None:
        log, is_near = self._log.columns, name == "near"
        before = np.full((len(positions), _NEAR_EVENTS if is_near else _ORDER_LINES), -1)
        _earlier_items(log, stages, positions, not is_near, self._first_purchases, before)
        events, steps = (before >= 0).nonzero()
        others, items, users = before[events, steps], log.items[positions], self._owners(positions)
        counter = self._with_users(name, log.items[firsts], sign)
        weights, sides = sign / (1 + steps * is_near), np.zeros_like(steps)
        counter.add(np.stack([others, items[events], sides, users[events]], 1), weights)
        counter.add(np.stack([items[events], others, sides + is_near, users[events]], 1), weights)
        counter.halve(np.unique(items[counter.totals[items, 0] > _HALVED_AT_USERS]))

    def _count_tags(self, positions: Ints, sign: int) -> None:
        log, contexts = self._log.columns, self._log.contexts.by_position
        if not len(with_tags := positions[np.flatnonzero(contexts[positions])]):
            return
        tags, ends = end_to_end([*map(tag_buckets, contexts[with_tags])])
        item_tags = self._with_users("item_tags", log.items[with_tags], sign)
        rows = np.append(tags, [TAG_BUCKETS] * len(with_tags))
        tag_items = self._with_users("tag_items", rows, sign)
        events = np.repeat(with_tags, np.diff(ends, prepend=0))
        items, rest = log.items[events], [np.zeros_like(tags), self._owners(events)]
        item_tags.add(np.stack([items, tags, *rest], 1), amounts := np.full(len(tags), float(sign)))
        tag_items.add(np.stack([tags, items, *rest], 1), amounts)
        item_tags.halve(np.unique(items[item_tags.totals[items, 0] > _HALVED_AT_USERS]))
        if tag_items.totals[TAG_BUCKETS, 0] > _TAGS_HALVED_AT_USERS:  # All at once, to keep shares.
            tag_items.halve(np.arange(TAG_BUCKETS + 1))

    def _with_users(self, name: str, rows: np.ndarray, sign: int) -> Counter:
        most = _SIZES[name][0] if self._counters[name].used < self._most_slots else _FIRST_SLOTS
        counter = self._counters[name] = self._counters[name].ready_for(rows, most)
        counter.add_totals(rows, 0, sign)
        return counter


@compiled_apart
def _look_back(log: Columns, stages: Stages, positions: Ints, news: _News) -> None:
    for place, position in enumerate(positions):
        visits, last_visit, bought_in, earlier = 0, -1, -1, log.previous[position]
        for _ in range(DEPTH):
            if earlier < 0:
                break
            if log.items[earlier] == log.items[position] and stages[log.types[earlier]] >= 0:
                if stages[log.types[earlier]] == BOUGHT:
                    bought_in = max(bought_in, log.visits[earlier])
                visits, last_visit = (
                    visits + (log.visits[earlier] != last_visit),
                    log.visits[earlier],
                )
            earlier = log.previous[earlier]
        news.is_first[place] = not visits
        is_bought = stages[log.types[position]] == BOUGHT
        news.is_first_purchase[place] = is_bought and bought_in < 0
        news.is_new_to_order[place] = is_bought and bought_in != log.visits[position]
        news.is_first_return[place] = visits == 1 and last_visit != log.visits[position]


@compiled_apart
def _earlier_items(
    log: Columns,
    stages: Stages,
    positions: Ints,
    of_order: bool,
    first_purchases: Mask,
    found: IntMatrix,
) -> None:
    """Those of the user's positive events, or of the visit's purchases, newest first.

    A repeat leaves its place at -1. Of two purchases, one must be the user's first of its item.
    """
    for place, position in enumerate(positions):
        start = position if log.times[position] == UNDATED else log.visits[position]
        count, earlier, own = 0, log.previous[position], found[place]
        for _ in range(DEPTH):
            if earlier < start * of_order or count == len(own):
                break
            is_new = not of_order or first_purchases[position] or first_purchases[earlier]
            if is_new and stages[log.types[earlier]] >= (BOUGHT if of_order else VIEWED):
                own[count] = log.items[earlier]
                for newer in own[:count]:
                    if newer == own[count]:
                        own[count] = -1
                count += 1
            earlier = log.previous[earlier]
