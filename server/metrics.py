"""What a worker counts as it serves."""

import random
from functools import cache
from typing import Any, Literal, get_args

from prometheus_client import Counter, Histogram

from ..core.event_types import kind_of

ListKind = Literal["recommend", "similar", "together", "trending", "rank"]

CALLS = Counter("tiderank_calls_total", "Calls, by method and status code.", ["method", "code"])
CALL_SECONDS = Histogram(
    "tiderank_call_seconds",
    "Time to handle a call.",
    ["method"],
    buckets=(0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
REFRESH_FAILURES = Counter(
    "tiderank_refresh_failures_total", "Failed attempts to load a published model or index."
)
DEGRADED = Counter("tiderank_degraded_lists_total", "Trending lists served while Redis was down.")
_EVENTS = Counter("tiderank_events_total", "Events received, by outcome.", ["outcome"])
_LISTS = Counter("tiderank_lists_total", "Lists served, by kind.", ["list"])
_OUTCOMES = Counter(
    "tiderank_list_events_total", "New events that quote a list's id.", ["list", "type"]
)


@cache
def labelled(metric: Counter | Histogram, *labels: str) -> Any:
    """Finding a series by its labels costs more than counting in it."""
    return metric.labels(*labels)


def count_events(**outcomes: int) -> None:
    for outcome, count in outcomes.items():
        _EVENTS.labels(outcome).inc(count)


def count_lists(kinds: list[ListKind]) -> list[str]:
    """Returns the lists' ids. Each contains its kind, so that no worker has to store them."""
    for kind in set(kinds):
        labelled(_LISTS, kind).inc(kinds.count(kind))
    return [f"{kind}-{random.getrandbits(64):016x}" for kind in kinds]


def count_outcome(recommendation_id: str, event_type: str) -> None:
    kind = recommendation_id.partition("-")[0]
    if kind in get_args(ListKind):  # An imported log may quote another system's ids.
        _OUTCOMES.labels(kind, kind_of(event_type) or "other").inc()
