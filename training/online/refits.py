"""Decides when a fit from the histories beats learning from the stream, and when it may start."""

import time
from dataclasses import dataclass

import numpy as np

from ...core.events import UNDATED, Events

_CHEAP_FIT_EVENTS = 100_000
_LATE_SECONDS = 86_400
_IMPORT_WRITES_PER_SECOND = 1000
_LULL_SECONDS, _IMPORT_WAIT_SECONDS = 0.5, 60


@dataclass
class Refits:
    """Online learning sees each event once, in order of arrival. That suits traffic, not imports.

    The counts are of positive events, and do not fall when events expire or leave the replay
    buffer. So each fit takes a quarter more events than the last, and no traffic fits for ever.
    """

    fitted: int = 0  # How many there had been by the last fit.
    streamed: int = 0  # How many have come since.
    # Those that online learning handled badly: undated or late ones, and those whose item
    # got an attribute only afterwards.
    mistaught: int = 0
    is_due: bool = False  # It stays so until the fit is done.

    @property
    def known(self) -> int:
        return self.fitted + self.streamed

    def note(self, events: Events, clock: float, retagged: int = 0) -> None:
        is_late = (events.times == UNDATED) | (events.times < clock - _LATE_SECONDS)
        self.streamed += len(events)
        self.mistaught += int(np.count_nonzero(is_late)) + retagged
        outgrown = self.fitted < _CHEAP_FIT_EVENTS and self.streamed > self.fitted
        self.is_due |= outgrown or self.mistaught > self.known / 5

    def note_stored(self, count: int) -> None:
        """More events are waiting than it has learned."""
        self.is_due |= count > 2 * self.known


class Lull:
    """Lets an import finish, so that it is fitted once and whole."""

    def __init__(self, writes: int) -> None:
        self._writes = writes
        self._counted_at = self._since = time.monotonic()

    def has_come(self, writes: int) -> bool:
        if (seconds := (now := time.monotonic()) - self._counted_at) < _LULL_SECONDS:
            return False
        rate, self._writes, self._counted_at = (writes - self._writes) / seconds, writes, now
        return rate < _IMPORT_WRITES_PER_SECOND or now > self._since + _IMPORT_WAIT_SECONDS
