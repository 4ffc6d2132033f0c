"""The Python client, and the readers of event and item files."""

from .client import Client, TiderankError
from .messages import Event, Filter, Item, Recommendations, Rejection, ScoredItem, Status, Written

__all__ = [
    "Client",
    "Event",
    "Filter",
    "Item",
    "Recommendations",
    "Rejection",
    "ScoredItem",
    "Status",
    "TiderankError",
    "Written",
]
