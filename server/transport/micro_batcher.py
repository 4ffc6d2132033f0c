"""Gathers concurrent calls into batches."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

Entry = TypeVar("Entry")

_MOST_AT_ONCE = 64


class MicroBatcher(Generic[Entry]):
    """One thread handles all waiting entries at once, and never waits for more.

    Each stage then runs for the whole batch while its code and weights are in the CPU's cache.
    """

    def __init__(self, handle_all: Callable[[list[Entry]], None]) -> None:
        """The function must not raise."""
        self._handle_all, self._waiting = handle_all, SimpleQueue[Entry]()
        self.put = self._waiting.put
        threading.Thread(target=self._work, name="batcher", daemon=True).start()

    def _work(self) -> None:
        while True:
            first = self._waiting.get()
            count = min(self._waiting.qsize(), _MOST_AT_ONCE - 1)
            self._handle_all([first, *(self._waiting.get() for _ in range(count))])
