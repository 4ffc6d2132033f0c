"""All that one user has done, and what follows from it for their lists."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np

from .arrays import NO_ITEMS, Doubles, Floats, Ints
from .compiled import compiled
from .events import RECORD, History
from .tower import WINDOW
from .treatments import DEFAULT_TYPE, IMPRESSION

Records = Annotated[np.ndarray, RECORD]


class Seen(NamedTuple):
    """Events of this type, or if empty of any but an impression, hide their item for this long."""

    type: str = ""
    seconds: float = np.inf


class Types(NamedTuple):
    """The event types of a store."""

    numbers: dict[str, int]
    weights: Floats  # By number.


class UnknownTypeError(Exception):
    """An event's type is newer than the types that were given."""


class Past:
    """From events of every type, oldest first. `history` has those that the tower reads."""

    __slots__ = ("_met", "_records", "_types", "disliked", "history")

    def __init__(self, records: Records, types: Types) -> None:
        self._records, self._types, self.disliked = records, types, NO_ITEMS
        self._met, self.history, has_dislikes = _read(records, types)
        if has_dislikes:  # The view that led to one is no sign of taste either.
            self.disliked = self._disliked()
            _, self.history, _ = _read(records[~np.isin(records["item"], self.disliked)], types)

    def then_viewed(self, items: Ints, now: float) -> Self:
        views = np.zeros(len(items), RECORD)
        views["item"], views["time_us"] = items, now * 1e6
        views["type"] = self._types.numbers[DEFAULT_TYPE]
        return type(self)(np.concatenate([self._records, views]), self._types)

    def seen(self, rules: Sequence[Seen], now: float) -> Ints:
        if rules == _ANY_EVENT:
            return self._met
        kinds, times = self._records["type"], self._records["time_us"] / 1e6
        is_seen, numbers = np.zeros(len(kinds), np.bool_), self._types.numbers
        for name, seconds in rules:
            of_type = kinds == numbers.get(name, -1) if name else kinds != numbers[IMPRESSION]
            is_seen |= of_type & (times > now - seconds)
        return self._records["item"][is_seen].astype(np.int64)

    def _disliked(self) -> Ints:
        """A dislike stands until the user does more with the item than view it."""
        weights = self._types.weights[self._records["type"]]
        as_a_view = self._types.weights[self._types.numbers[DEFAULT_TYPE]]
        verdicts = np.flatnonzero((weights < 0) | (weights > as_a_view))[::-1]
        items, newest = np.unique(self._records["item"][verdicts], return_index=True)
        return items[weights[verdicts[newest]] < 0].astype(np.int64)


_ANY_EVENT = [Seen()]


def _read(records: Records, types: Types) -> tuple[Ints, History, bool]:
    """The items of all but impressions, the newest positive events, and whether any is negative."""
    met = np.empty(len(records), np.int64)
    items = np.empty(WINDOW, np.int64)
    times = np.empty(WINDOW)
    count, first, least = _sort_out(
        records, types.weights, types.numbers[IMPRESSION], met, items, times
    )
    if count < 0:
        raise UnknownTypeError
    return met[:count], History(items[first:], times[first:]), least < 0


@compiled
def _sort_out(
    records: Records, weights: Floats, impression: int, met: Ints, items: Ints, times: Doubles
) -> tuple[int, int, float]:
    """Fills `met` from its start, and the others from their ends. Also returns the least weight."""
    count, first, least, kind = 0, len(items), 0.0, impression
    for place in range(len(records)):
        if records[place]["type"] != kind:
            kind = int(records[place]["type"])
            if kind >= len(weights):
                return -1, first, least
            least = min(least, float(weights[kind]))
        met[np.uint64(count)] = records[place]["item"]
        count += kind != impression
    for place in range(len(records) - 1, -1, -1):
        if not first:
            break
        if weights[records[place]["type"]] > 0:
            first -= 1
            items[first], times[first] = records[place]["item"], records[place]["time_us"] / 1e6
    return count, first, least
