"""The Python client."""

from .client import Client
from .connection import TiderankError
from .messages import Boost, Diversity, Event, Filter, Item, Range, Seen
from .replies import (
    EventType,
    Explanation,
    Influence,
    Recommendations,
    Rejection,
    ScoredItem,
    Status,
    Written,
)

__all__ = [
    "Boost",
    "Client",
    "Diversity",
    "Event",
    "EventType",
    "Explanation",
    "Filter",
    "Influence",
    "Item",
    "Range",
    "Recommendations",
    "Rejection",
    "ScoredItem",
    "Seen",
    "Status",
    "TiderankError",
    "Written",
]
