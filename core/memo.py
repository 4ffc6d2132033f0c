"""What has been worked out from single items of a catalogue, until they change."""

import threading
from collections.abc import Callable

_MOST_BYTES, _BYTES_PER_ENTRY = 16 * 2**20, 120


class Memo(dict[int, bytes]):
    """By item. Its catalogue drops an item's entry at each change, under the same lock."""

    def __init__(self, make: Callable[[int], bytes], lock: threading.Lock) -> None:
        self._make, self._lock, self._bytes = make, lock, 0

    def __missing__(self, item: int) -> bytes:
        with self._lock:
            if self._bytes > _MOST_BYTES:
                self.clear()
                self._bytes = 0
            self[item] = made = self._make(item)
            self._bytes += len(made) + _BYTES_PER_ENTRY
        return made
