"""Events of all types but impressions, chained by user, so that any past history can be rebuilt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS, Doubles, Floats, Ints, with_room
from ...core.compiled import Int32s, compiled
from ...core.event_types import EventTypes
from ...core.events import DEPTH, RECORD, UNDATED, VISIT_GAP_SECONDS, Events, History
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
        self.tokens = np.zeros(0, np.int64)  # By user.
        self._numbers: dict[int, int] = {}  # By token. A merged visitor has their user's.
        self._user_count = 0
        self._newest = np.zeros(0, np.int32)  # By user.

    def add(self, events: Events, types: NumberedTypes) -> Ints:
        """Returns the positions of the positive events."""
        self.types, events = types, events[~types.are_impressions[events.types]]
        start, self.size = self.size, self.size + len(events)
        tokens, places = np.unique(events.users, return_inverse=True)
        users = self._numbered(tokens.tolist())[places]
        self.columns = Columns(*(with_room(column, self.size) for column in self.columns))  # pyright: ignore
        for column, values in zip(self.columns, (users, events.items, events.times, events.types)):  # noqa: B905
            column[start : self.size] = values
        _chain(self.columns, positions := np.arange(start, self.size), self._newest)
        self.contexts.add(positions, events.contexts, self.columns.previous[positions].astype(int))
        return start + np.flatnonzero(events.weights > 0)

    def merge_users(self, pairs: Sequence[tuple[int, int]]) -> None:
        for visitor, user in pairs:
            number = self._numbered([visitor, user]).item(1)
            positions = self.positions_of([visitor, user])
            self._newest[[self._numbers[visitor], number]] = _NONE
            self.columns.users[positions] = self._numbers[visitor] = number
            _chain(self.columns, positions, self._newest)

    def positions_of(self, tokens: Sequence[int]) -> Ints:
        users = {self._numbers[token] for token in tokens if token in self._numbers}
        chains = (self._walk(self._newest[user], self.size).copy() for user in users)
        return np.sort(np.concatenate([NO_ITEMS, *chains]))

    def forget_users(self, tokens: Sequence[int]) -> None:
        """Their events are left with no user, context or link to each other."""
        positions, log = self.positions_of(tokens), self.columns
        users = [self._numbers.pop(token) for token in tokens if token in self._numbers]
        self._newest[users], self.tokens[users] = _NONE, 0
        log.users[positions] = log.previous[positions] = _NONE
        log.visits[positions], log.times[positions] = positions, UNDATED
        self.contexts.forget(positions)

    def events(self) -> Events:
        """A copy, with merged visitors under their users."""
        log, kept = self.columns, np.flatnonzero(self.columns.users[: self.size] != _NONE)
        users, items = self.tokens[log.users[kept]], log.items[kept].astype(np.int64)
        types, contexts = log.types[kept].astype(np.uint32), self.contexts.by_position[kept]
        return Events(users, items, log.times[kept], self.weights(kept), types, contexts)

    def history(self, position: int) -> History:
        """What a request just before this event would have been answered from."""
        _, items, times, types, previous, visits = self.columns
        earlier = self._walk(previous[position], 2 * DEPTH)[::-1]
        earlier = earlier[np.argsort(times[earlier], kind="stable")]
        records = np.zeros(len(earlier), RECORD)
        records["item"], records["type"] = items[earlier], types[earlier]
        records["time_us"] = np.rint(times[earlier] * 1e6)
        context = self.contexts.at(before := previous.item(position))
        if visits[position] == position:
            context = self.contexts.at_visit_start(position, before)
        now = np.rint(times[position] * 1e6) / 1e6
        return UserHistory(records, self.types).positives._replace(context=context, now=now)

    def weights(self, positions: Ints) -> Floats:
        return self.types.weights[self.columns.types[positions]]

    def _numbered(self, tokens: list[int]) -> Int32s:
        new = [token for token in dict.fromkeys(tokens) if token not in self._numbers]
        start, end = self._user_count, self._user_count + len(new)
        self._numbers.update(zip(new, range(start, end), strict=True))
        self._newest, self.tokens = with_room(self._newest, end, _NONE), with_room(self.tokens, end)
        self.tokens[start:end], self._user_count = new, end
        return np.fromiter(map(self._numbers.get, tokens), np.int32, len(tokens))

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
