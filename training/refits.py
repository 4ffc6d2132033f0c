"""When a fit from the histories beats learning from the stream."""

from dataclasses import dataclass

import numpy as np

from ..ranking.events import UNDATED, Events

_CHEAP_FIT_EVENTS = 100_000
_LATE_SECONDS = 86_400


@dataclass
class Refits:
    """The stream teaches each event once, in order of arrival. That suits traffic, not imports."""

    fitted: int = 0  # How many events the last fit had.
    # Events that the stream could not teach properly since then: undated or late ones, and those
    # whose item got an attribute only afterwards.
    mistaught: int = 0

    def note(self, events: Events, clock: float) -> None:
        is_late = (events.times == UNDATED) | (events.times < clock - _LATE_SECONDS)
        self.mistaught += int(np.count_nonzero(is_late))

    def is_due(self, learned: int, backlog: int) -> bool:
        imported = backlog > learned
        backfilled = self.mistaught > learned / 5
        outgrown = self.fitted < _CHEAP_FIT_EVENTS and learned + backlog > 2 * self.fitted
        return imported or backfilled or outgrown
