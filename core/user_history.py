"""One user's history: their positive events, seen items and dislikes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple, Self

import numpy as np

from .arrays import NO_ITEMS, Doubles, Floats, Ints, Mask
from .compiled import compiled
from .event_types import DEFAULT_TYPE, OUTCOMES, EventTypes, is_named, kind_of
from .events import DEPTH, RECORD, WINDOW, History, Stages

Records = Annotated[np.ndarray, RECORD]
ItemsByType = Mapping[int, Ints]


class Seen(NamedTuple):
    """Hides an item for `seconds` after an event of `type`; if empty, of any but an impression."""

    type: str = ""
    seconds: float = np.inf


class NumberedTypes:
    """The event types of a store. The arrays are indexed by type number."""

    def __init__(self, names: Sequence[str], event_types: EventTypes) -> None:
        self.names = names
        self.numbers = {name: number for number, name in enumerate(names)}
        self.weights = np.array([*map(event_types.weight, names)], np.float32)
        self.stages = np.array([*map(event_types.stage, names)], np.int8)
        self.takes_back = np.array([*map(event_types.takes_back, names)], np.float32)
        self.are_impressions = np.array([*map(event_types.is_impression, names)], np.bool_)
        self.kinds = [kind_of(name) or name for name in names]
        self.are_outcomes = np.array([kind in OUTCOMES for kind in self.kinds], np.bool_)
        self.end_dislikes = self.weights > max(event_types.weight(DEFAULT_TYPE), 0)
        self.named = lru_cache(256)(self._named)

    def _named(self, name: str) -> Mask:
        """The types that a rule with this name covers."""
        if not name:
            return ~self.are_impressions
        return np.array([is_named(own, name) for own in self.names], np.bool_)


class UnknownTypeError(Exception):
    """An event's type is newer than the types that were given."""


class UserHistory:
    """Built from events of every type, oldest first. `positives` is the model's input.

    Of a long history, `records` need only hold the newest events of each type, those within the
    spans of the seen rules, and the newest on any item with both a dislike and what would end it.
    `all_items`, every item by event type, then covers the older events.
    """

    __slots__ = (
        "_all_items",
        "_records",
        "_touched",
        "_types",
        "alias",
        "context",
        "disliked",
        "positives",
    )

    def __init__(
        self, records: Records, types: NumberedTypes, all_items: ItemsByType | None = None
    ) -> None:
        self._records, self._types, self._all_items = records, types, all_items
        self.context: Sequence[str] = ()
        self.alias = ""  # The user that the id stands for, if it is a merged visitor's.
        self._touched, self.positives, has_dislikes = _read(records, types)
        self.disliked = self._disliked() if has_dislikes or all_items else NO_ITEMS
        if len(self.disliked):  # The view that led to a dislike is no sign of interest either.
            _, positives, _ = _read(records[~np.isin(records["item"], self.disliked)], types)
            self.positives = positives._replace(disliked=self.disliked)

    @property
    def last(self) -> Records:
        """The newest record, if there is one."""
        return self._records[-1:]

    def then_viewed(self, items: Ints, now: float) -> Self:
        views = np.zeros(len(items), RECORD)
        views["item"], views["time_us"] = items, now * 1e6
        views["type"] = self._types.numbers[DEFAULT_TYPE]
        return type(self)(np.concatenate([self._records, views]), self._types, self._all_items)

    def seen(self, rules: Sequence[Seen], now: float) -> Ints:
        if rules == _ANY_EVENT:
            recent = self._touched
        else:
            kinds, times = self._records["type"], self._records["time_us"] / 1e6
            is_seen = np.zeros(len(kinds), np.bool_)
            for name, seconds in rules:
                is_seen |= self._types.named(name)[kinds] & (times > now - seconds)
            recent = self._records["item"][is_seen].astype(np.int64)
        if not self._all_items:
            return recent
        for_ever = {name for name, seconds in rules if seconds == np.inf}
        earlier = (items_of(self._all_items, self._types.named(name)) for name in for_ever)
        return np.concatenate([recent, *earlier])

    def _disliked(self) -> Ints:
        """Oldest first. A dislike stands until the user does more with the item than view it."""
        are_dislikes, endings = self._types.weights < 0, self._types.end_dislikes
        ever = items_of(self._all_items or {}, are_dislikes)
        if self._all_items and not len(ever):
            return NO_ITEMS
        kinds = self._records["type"]
        verdicts = np.flatnonzero((are_dislikes | endings)[kinds])[::-1]
        items, newest = np.unique(self._records["item"][verdicts], return_index=True)
        last = np.sort(verdicts[newest])
        standing = self._records["item"][last[are_dislikes[kinds[last]]]]
        return np.concatenate([ever[~np.isin(ever, items)], standing])


_ANY_EVENT = [Seen()]


def items_of(all_items: ItemsByType, types: Mask) -> Ints:
    return np.concatenate([NO_ITEMS, *(own for kind, own in all_items.items() if types[kind])])


def _read(records: Records, types: NumberedTypes) -> tuple[Ints, History, bool]:
    """The items of all but impressions, the newest positive events, and whether any is negative."""
    touched, depth = np.empty(len(records), np.int64), min(len(records), DEPTH)
    items, times, stages = np.empty(depth, np.int64), np.empty(depth), np.empty(depth, np.int8)
    count, first, least = _sort_out(
        records, types.weights, types.takes_back, types.are_impressions, types.stages,
        touched, items, times, stages,
    )  # fmt: skip
    if count < 0:
        raise UnknownTypeError
    shown = touched[count:][:WINDOW] if count < len(records) else NO_ITEMS
    positives = History(items[first:], times[first:], stages[first:], NO_ITEMS, shown)
    return touched[:count], positives, least < 0


@compiled
def _sort_out(
    records: Records, weights: Floats, takes_back: Floats, are_impressions: Mask, stage_of: Stages,
    touched: Ints, items: Ints, times: Doubles, stages: Stages,
) -> tuple[int, int, float]:  # fmt: skip
    """Fills the last three from their ends. `touched` ends in the impressions, newest first.

    Returns where those start, where the positives start, and the least weight.
    """
    first, least, count = len(items), 0.0, 0
    removals, removal_count = touched, 0  # Their indices; `touched` is free until the last loop.
    for place in range(len(records) - 1, -1, -1):
        record = records[place]
        if record["type"] >= len(weights):
            return -1, first, least
        weight = weights[record["type"]]
        least = min(least, float(weight))
        if first and weight > 0:
            for later in removals[:removal_count]:
                removal = records[later]
                if removal["item"] == record["item"] and weight <= takes_back[removal["type"]]:
                    break
            else:
                first -= 1
                items[first], times[first] = record["item"], record["time_us"] / 1e6
                stages[first] = stage_of[record["type"]]
        elif takes_back[record["type"]] > 0:
            removals[removal_count] = place
            removal_count += 1
    for place in range(len(records)):
        is_impression = are_impressions[records[place]["type"]]
        touched[count - place - 1 if is_impression else count] = records[place]["item"]
        count += not is_impression
    return count, first, least
