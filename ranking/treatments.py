"""What each type of event means."""

from collections.abc import Mapping
from dataclasses import dataclass

DEFAULT_TYPE, IMPRESSION = "view", "impression"
DEFAULT_WEIGHTS = {
    DEFAULT_TYPE: 1.0,
    "click": 1.0,
    "like": 2.0,
    "cart": 2.0,
    "purchase": 3.0,
    "dislike": -1.0,
    IMPRESSION: 0.0,
}


@dataclass(frozen=True)
class Treatments:
    """A positive weight is interest and a negative one a dislike. At 0 an event teaches nothing."""

    chosen: Mapping[str, float]

    def weight(self, event_type: str) -> float:
        weight = self._own_weight(event_type.lower())
        return self.weight(DEFAULT_TYPE) if weight is None else weight

    def describe(self, event_type: str) -> str:
        if event_type == IMPRESSION:
            return IMPRESSION
        if (weight := self._own_weight(event_type)) is None:
            return "as a view"
        return "interest" if weight > 0 else "dislike" if weight < 0 else "seen only"

    def _own_weight(self, event_type: str) -> float | None:
        return self.chosen.get(event_type, DEFAULT_WEIGHTS.get(event_type))
