"""Times a fit and a stream, in CPU seconds. Release 0.1.0 runs this too, with its own modules."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.training.learner import EVENTS_PER_ROUND


class Fit(NamedTuple):
    seconds: float
    ndcg: float


class Rates(NamedTuple):
    """New events a second, and what holds them back."""

    learning: float  # By retrieval alone.
    whole: float  # With all that publishing deltas involves.
    delta_ms: float  # The mean time of that, for one delta.


def timed_fit(model: Any, split: Any) -> Fit:
    """From the events to a model that can be served. Judging it is not timed."""
    fit, seconds = model.fit, []

    def timed(*arguments: Any) -> None:
        started = time.process_time()
        fit(*arguments)
        seconds.append(time.process_time() - started)

    model.fit = timed
    ndcg = figures(score(model, split, 10))["ndcg"].value
    return Fit(seconds[0], ndcg)


def timed_stream(
    learner: Any, events: Any, publish: Callable[[Any], None], period_seconds: float
) -> Rates:
    """`publish` gets the events since its last call. The period includes it, as on one core."""
    started = published_at = time.process_time()
    learning, published, deltas = 0.0, 0, 0
    for start in range(0, len(events), EVENTS_PER_ROUND):
        before, end = time.process_time(), start + EVENTS_PER_ROUND
        learner.learn(events[start:end])
        learning += (now := time.process_time()) - before
        if now - published_at >= period_seconds or end >= len(events):
            publish(events[published:end])
            published, published_at, deltas = end, now, deltas + 1
    whole = time.process_time() - started
    return Rates(len(events) / learning, len(events) / whole, 1000 * (whole - learning) / deltas)
