"""Events of all types but impressions, chained by user, so that any past history can be rebuilt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Doubles, Floats, Ints, with_room
from ...core.compiled import Int32s, compiled
from ...core.event_types import EventTypes
from ...core.events import DEPTH, RECORD, VISIT_GAP_SECONDS, Events, History
from ...core.user_history import NumberedTypes, UserHistory
from .contexts import Contexts

_NONE = -1


class Columns(NamedTuple):
    """By position in the log."""

    users: Int32s
    items: Int32s
    times: Doubles
    types: Int32s
    previous: Int32s  # The position of the user's event before, or -1.
    visits: Int32s  # The position of the first event of its visit.


class EventLog:
    def __init__(self) -> None:
        self.types = NumberedTypes([], EventTypes({}))
        self.size = 0
        self.columns = Columns(
            *(np.zeros(0, "f8" if n == "times" else "i4") for n in Columns._fields)
        )  # pyright: ignore
        self.contexts = Contexts()
        self._numbers: dict[int, int] = {}  # By token. A merged visitor has their user's.
        self._newest = np.zeros(0, np.int32)  # By user.

    def add(self, events: Events, types: NumberedTypes) -> Ints:
        """Returns the positions of the positive events."""
        self.types, events = types, events[~types.are_impressions[events.types]]
        start, self.size = self.size, self.size + len(events)
        tokens, places = np.unique(events.users, return_inverse=True)
        users = np.array([*map(self._number, tokens.tolist())], np.int32)[places]
        self.columns = Columns(*(with_room(column, self.size) for column in self.columns))  # pyright: ignore
        for column, values in zip(self.columns, (users, events.items, events.times, events.types)):  # noqa: B905
            column[start : self.size] = values
        self._chain(positions := np.arange(start, self.size))
        self.contexts.add(positions, events.contexts, self.columns.previous[positions].astype(int))
        return start + np.flatnonzero(events.weights > 0)

    def merge_users(self, pairs: Sequence[tuple[int, int]]) -> None:
        for visitor, user in pairs:
            both = [*{self._number(visitor), number := self._number(user)}]
            self._numbers[visitor] = number
            self._newest = with_room(self._newest, len(self._numbers), _NONE)
            chains = (self._walk(self._newest[own], self.size) for own in both)
            positions = np.sort(np.concatenate([*chains]))
            self.columns.users[positions], self._newest[both] = number, _NONE
            self._chain(positions)

    def history(self, position: int) -> History:
        """What a request just before this event would have been answered from."""
        _, items, times, types, previous, visits = self.columns
        earlier = self._walk(previous[position], 2 * DEPTH)[::-1]
        earlier = earlier[np.argsort(times[earlier], kind="stable")]
        records = np.zeros(len(earlier), RECORD)
        records["item"], records["type"] = items[earlier], types[earlier]
        records["time_us"] = np.rint(times[earlier] * 1e6)
        context = self.contexts.by_position.get(before := previous.item(position), ())
        if visits[position] == position:
            context = self.contexts.at_visit_start(position, before)
        now = np.rint(times[position] * 1e6) / 1e6
        return UserHistory(records, self.types).positives._replace(context=context, now=now)

    def weights(self, positions: Ints) -> Floats:
        return self.types.weights[self.columns.types[positions]]

    def _number(self, token: int) -> int:
        return self._numbers.setdefault(token, len(self._numbers))

    def _chain(self, positions: Ints) -> None:
        self._newest = with_room(self._newest, len(self._numbers), _NONE)
        _chain(self.columns, positions, self._newest)

    def _walk(self, newest: int, most: int) -> Ints:
        positions = np.empty(most, np.int64)
        return positions[: _walk(self.columns.previous, newest, positions)]


def holds_future(history: History) -> bool:
    """Whether its event came late, after some that happened later."""
    return len(history.times) > 0 and history.times[-1] > history.now


@compiled
def _chain(log: Columns, positions: Ints, newest: Int32s) -> None:
    for position in positions:
        before = log.previous[position] = newest[log.users[position]]
        goes_on = (
            before != _NONE and abs(log.times[position] - log.times[before]) <= VISIT_GAP_SECONDS
        )
        log.visits[position] = log.visits[before] if goes_on else position
        newest[log.users[position]] = position


@compiled
def _walk(previous: Int32s, position: int, positions: Ints) -> int:
    count = 0
    while position != _NONE and count < len(positions):
        positions[count], position, count = position, previous[position], count + 1
    return count
