"""Event types, which records hold as small numbers."""

from typing import Any

import numpy as np

from ..ranking.arrays import Ints
from ..ranking.events import DEFAULT_TYPE, Events, History, treatment
from .connection import Connection

MAX_TYPES = 256
# Numbered first, so that a client which invents types without end cannot crowd these out.
_USUAL_TYPES = (DEFAULT_TYPE, "click", "like", "cart", "purchase", "dislike", "impression")


class EventTypes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._key = connection.key("catalogue", "types")
        self._number_type = connection.script("number_type.lua")
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []
        for name in _USUAL_TYPES:
            self.number(name)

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
        names = self._names
        if highest >= len(names):
            names = [name.decode() for name in self._connection.redis.lrange(self._key, 0, -1)]
            self._names = names
        return names

    def seen(self, records: np.ndarray) -> Ints:
        """The items that these records take out of their user's lists."""
        return self._where("seen", records)["item"].astype(np.int64)

    def history(self, records: np.ndarray) -> History:
        positive = self._where("positive", records)
        return History(positive["item"].astype(np.int64), positive["time_us"] / 1e6)

    def events(self, streamed: np.ndarray) -> Events:
        positive = self._where("positive", streamed)
        return Events(
            positive["user"], positive["item"].astype(np.int64), positive["time_us"] / 1e6
        )

    def _where(self, quality: str, records: np.ndarray) -> np.ndarray:
        names = self.names(int(records["type"].max(initial=0)))
        has_quality = np.array([getattr(treatment(name), quality) for name in names])
        return records[has_quality[records["type"]]]
