"""What a worker counts as it serves."""

from prometheus_client import Counter, Histogram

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
_EVENTS = Counter("tiderank_events_total", "Events received, by outcome.", ["outcome"])


def count_events(**outcomes: int) -> None:
    for outcome, count in outcomes.items():
        _EVENTS.labels(outcome).inc(count)
