"""Decides when a full refit from the histories beats learning from the stream."""

from dataclasses import dataclass

import numpy as np

from ...core.events import UNDATED, Events

_CHEAP_FIT_EVENTS = 100_000
_LATE_SECONDS = 86_400


@dataclass
class Refits:
    """Online learning sees each event once, in order of arrival. That suits traffic, not imports.

    The counts are of positive events, so that a flood of impressions does not dilute them.
    """

    fitted: int = 0  # How many the last fit had.
    streamed: int = 0  # How many have come since.
    # Those that online learning handled badly: undated or late ones, and those whose item
    # got an attribute only afterwards.
    mistaught: int = 0

    def note(self, events: Events, clock: float) -> None:
        is_late = (events.times == UNDATED) | (events.times < clock - _LATE_SECONDS)
        self.streamed += len(events)
        self.mistaught += int(np.count_nonzero(is_late))

    def is_due(self) -> bool:
        backfilled = self.mistaught > (self.fitted + self.streamed) / 5
        outgrown = self.fitted < _CHEAP_FIT_EVENTS and self.streamed > self.fitted
        return backfilled or outgrown
