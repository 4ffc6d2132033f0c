"""The Python client."""

from ..protos.columns import EventColumns
from .client import AsyncClient, Client
from .connection import TiderankError
from .messages import Boost, Diversity, Event, Filter, Item, ListRules, Range, Seen, Variant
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
from .scenarios import (
    Comparison,
    Experiment,
    Look,
    Participant,
    Report,
    Scenario,
    ScenarioChange,
    Totals,
    VariantReport,
)

__all__ = [
    "AsyncClient",
    "Boost",
    "Client",
    "Comparison",
    "Diversity",
    "Event",
    "EventColumns",
    "EventType",
    "Experiment",
    "Explanation",
    "Filter",
    "Influence",
    "Item",
    "ListRules",
    "Look",
    "Participant",
    "Range",
    "Recommendations",
    "Rejection",
    "Report",
    "Scenario",
    "ScenarioChange",
    "ScoredItem",
    "Seen",
    "Status",
    "TiderankError",
    "Totals",
    "Variant",
    "VariantReport",
    "Written",
]
