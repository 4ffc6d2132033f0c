"""What a worker counts as it serves."""

from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, get_args

from prometheus_client import Counter, Histogram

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
_SEGMENT_MESSAGES = Counter(
    "tiderank_segment_messages_total", "Messages sent to /v1/batch, by outcome.", ["outcome"]
)
_LISTS = Counter("tiderank_lists_total", "Lists served, by kind.", ["list"])
_OUTCOMES = Counter(
    "tiderank_list_events_total", "New events that quote a list's id.", ["list", "type"]
)
_SCENARIO_LISTS = Counter("tiderank_scenario_lists_total", "Lists, by scenario.", ["scenario"])
_SCENARIO_EVENTS = Counter(
    "tiderank_scenario_events_total",
    "New clicks, purchases and refunds that quote a scenario's list.",
    ["scenario", "type"],
)
_SCENARIO_REVENUE = Counter(
    "tiderank_scenario_revenue_total", "The money that those events brought in.", ["scenario"]
)
_SCENARIO_REFUNDED = Counter(
    "tiderank_scenario_refunded_total", "The money that those events took back.", ["scenario"]
)
_MOST_SCENARIO_LABELS = 200  # Series outlive their scenarios, so the limit on those is no bound.
_scenario_labels: set[str] = set()


@cache
def labelled(metric: Counter | Histogram, *labels: str) -> Any:
    """Finding a series by its labels costs more than counting in it."""
    return metric.labels(*labels)


def count_events(**outcomes: int) -> None:
    for outcome, count in outcomes.items():
        _EVENTS.labels(outcome).inc(count)


def count_segment_messages(outcomes: Iterable[tuple[str, int]]) -> None:
    for outcome, count in outcomes:
        labelled(_SEGMENT_MESSAGES, outcome).inc(count)


def count_lists(kinds: list[ListKind]) -> None:
    for kind in set(kinds):
        labelled(_LISTS, kind).inc(kinds.count(kind))


def count_outcome(list_kind: str, event_kind: str | None) -> None:
    if list_kind in get_args(ListKind):
        _OUTCOMES.labels(list_kind, event_kind or "other").inc()


def count_scenario_list(scenario: str) -> None:
    labelled(_SCENARIO_LISTS, _label(scenario)).inc()


def count_scenario_outcome(scenario: str, kind: str, revenue: float) -> None:
    labelled(_SCENARIO_EVENTS, _label(scenario), kind).inc()
    money = _SCENARIO_REFUNDED if revenue < 0 else _SCENARIO_REVENUE
    labelled(money, _label(scenario)).inc(abs(revenue))


def _label(scenario: str) -> str:
    if len(_scenario_labels) < _MOST_SCENARIO_LABELS:
        _scenario_labels.add(scenario)
    return scenario if scenario in _scenario_labels else "other"
