"""Gathers concurrent calls into batches."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

Entry = TypeVar("Entry")

_MOST_AT_ONCE, _BUSY_FROM, _PATIENT_TURNS = 64, 8, 4
_PAUSE_SECONDS = 1e-5  # It hands the core and the GIL to the thread that gathers calls.


class MicroBatcher(Generic[Entry]):
    """One thread handles all waiting entries at once.

    Each stage then runs for the whole batch while its code and weights are in the CPU's cache.
    It waits for more only under load: if a recent batch was large, and while more arrive.
    """

    def __init__(self, handle_all: Callable[[list[Entry]], None]) -> None:
        """The function must not raise."""
        self._handle_all, self._waiting = handle_all, SimpleQueue[Entry]()
        self.put = self._waiting.put
        threading.Thread(target=self._work, name="batcher", daemon=True).start()

    def _work(self) -> None:
        patience = 0
        while True:
            first, count = self._waiting.get(), -1
            while count < (count := min(self._waiting.qsize(), _MOST_AT_ONCE - 1)) and patience > 0:
                time.sleep(_PAUSE_SECONDS)
            patience = _PATIENT_TURNS if count >= _BUSY_FROM else patience - 1
            self._handle_all([first, *(self._waiting.get() for _ in range(count))])
