"""Event types, which records hold as small numbers."""

from typing import Any

import numpy as np

from ..ranking.events import Events
from ..ranking.past import Past, Types, UnknownTypeError
from ..ranking.treatments import DEFAULT_WEIGHTS, IMPRESSION, Treatments
from .connection import Connection

MAX_TYPES = 256


class EventTypes:
    def __init__(self, connection: Connection, treatments: Treatments) -> None:
        self.treatments = treatments
        self._connection = connection
        self._key = connection.key("catalogue", "types")
        self._number_type = connection.script("number_type.lua")
        self._numbers: dict[str, int] = {}
        self._known = Types({}, np.zeros(0, np.float32))
        # Numbered first, so that a client which invents types without end cannot crowd these out.
        for name in (*DEFAULT_WEIGHTS, *treatments.chosen):
            self.number(name)
        self.impression = self._up_to(0).numbers[IMPRESSION]

    def number(self, name: str) -> int | None:
        """None if the type is new and there is no room for another."""
        if name not in self._numbers:
            number: Any = self._number_type([self._key], [name, MAX_TYPES])
            if number is None:
                return None
            self._numbers[name] = number
        return self._numbers[name]

    def names(self, highest: int) -> list[str]:
        """The names by number, up to `highest` at least."""
        return list(self._up_to(highest).numbers)

    def past(self, records: np.ndarray) -> Past:
        try:
            return Past(records, self._known)
        except UnknownTypeError:
            return Past(records, self._up_to(records["type"].max()))

    def events(self, streamed: np.ndarray) -> Events:
        """The positive ones."""
        weights = self._up_to(streamed["type"].max(initial=0)).weights[streamed["type"]]
        items, times = streamed["item"].astype(np.int64), streamed["time_us"] / 1e6
        return Events(streamed["user"], items, times, weights)[weights > 0]

    def _up_to(self, highest: int) -> Types:
        known = self._known
        if highest >= len(known.weights):
            names = [name.decode() for name in self._connection.redis.lrange(self._key, 0, -1)]
            weights = np.array([self.treatments.weight(name) for name in names], np.float32)
            self._known = known = Types({name: n for n, name in enumerate(names)}, weights)
        return known
