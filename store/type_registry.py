"""Event types, which records hold as numbers. A number is given once and never reused."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..core.event_types import DEFAULT_WEIGHTS, EventTypes
from ..core.events import Events
from ..core.user_history import NumberedTypes
from .connection import Connection, Script
from .details import Context
from .totals import totals

MAX_TYPES = 256  # Types with stored events, not counting built-in or weighted ones.

_NUMBER_TYPES = Script("number_types.lua", flags="allow-oom")


class TypeRegistry:
    def __init__(self, connection: Connection, event_types: EventTypes) -> None:
        self.event_types = event_types
        self.known = NumberedTypes([], event_types)
        self._connection = connection
        self._key = connection.key("catalogue", "types")
        self._in_use: set[str] = set()  # When last counted.
        self.numbers(DEFAULT_WEIGHTS)

    def numbers(self, names: Iterable[str], is_limited: bool = True) -> dict[str, int]:
        """Each name's number. New names beyond MAX_TYPES are left out."""
        admitted = list(dict.fromkeys(names))
        is_expected = self.event_types.is_expected
        if is_limited and not all(n in self._in_use or is_expected(n) for n in admitted):
            stored = totals(self._connection).by_type
            names = self.covering(np.array([*stored], np.int64)).names
            self._in_use = in_use = {names[kind] for kind in stored if not is_expected(names[kind])}
            new = [name for name in admitted if name not in in_use and not is_expected(name)]
            refused = set(new[max(MAX_TYPES - len(in_use), 0) :])
            admitted = [name for name in admitted if name not in refused]
        known = self.known
        if unnumbered := [name for name in admitted if name not in known.numbers]:
            self._connection.call(*_NUMBER_TYPES([self._key], unnumbered))
            known = self.current()
        return {name: known.numbers[name] for name in admitted}

    def covering(self, kinds: np.ndarray) -> NumberedTypes:
        """The cached types, refreshed if any of these numbers is newer."""
        known = self.known
        return known if kinds.max(initial=0) < len(known.names) else self.current()

    def current(self) -> NumberedTypes:
        known = self.known
        if newer := self._connection.call("LRANGE", self._key, len(known.names), -1):
            known = NumberedTypes(
                [*known.names, *(name.decode() for name in newer)], self.event_types
            )
            self.known = max(known, self.known, key=lambda types: len(types.names))
        return known

    def events(self, streamed: np.ndarray, contexts: Mapping[int, Context]) -> Events:
        """These stream rows, whose contexts are given by row."""
        weights = self.covering(streamed["type"]).weights[streamed["type"]]
        items, times = streamed["item"].astype(np.int64), streamed["time_us"] / 1e6
        column = np.full(len(streamed) if contexts else 1, None)
        column[[*contexts]] = np.fromiter(contexts.values(), object, len(contexts))
        return Events(streamed["user"], items, times, weights, streamed["type"], column)
