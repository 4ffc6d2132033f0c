"""Quality on live traffic: new events are scored by the model that was serving when they came."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Ints
from ...core.events import UNDATED, History
from ...ranking.metrics import gains
from ...ranking.model import Model
from ...ranking.pipeline import Result, recommend_offline
from ...ranking.trend import TREND_TERMS
from ..ranker.log import EventLog, holds_future

K = 10
ROLLING_EVENTS = 5000
_MOST_PER_ROUND = 64
_SCORES_PER_ROUND = 500_000  # On average. With a large catalogue, fewer events are sampled.
_RECENT_EVENTS = 2000


class Quality(NamedTuple):
    scored: int
    ndcg: float
    trending_ndcg: float  # At the half-life that did best on these very events.


class Case(NamedTuple):
    history: History
    target: int


def unlearned_cases(
    log: EventLog, positions: Ints, model: Model, rng: np.random.Generator
) -> list[Case]:
    """Some of the dated ones among these events. None for a model that has had no event."""
    if not model.with_events:
        return []
    dated = positions[log.columns.times[positions] != UNDATED]
    affordable = _SCORES_PER_ROUND / max(model.row_count, 1)
    count = min(int(affordable + rng.random()), _MOST_PER_ROUND)
    return _cases(log, rng.permutation(dated)[:count])


def recent_cases(log: EventLog, rng: np.random.Generator) -> list[Case]:
    recent = np.arange(max(log.size - _RECENT_EVENTS, 0), log.size)
    return _cases(log, rng.permutation(recent[log.weights(recent) > 0])[:_MOST_PER_ROUND])


def _cases(log: EventLog, positions: Ints) -> list[Case]:
    cases = (Case(log.history(own), log.columns.items.item(own)) for own in positions.tolist())
    # A seen item is never listed.
    return [c for c in cases if c.target not in c.history.items and not holds_future(c.history)]


class LiveQuality:
    def __init__(self) -> None:
        self._gains: deque[np.ndarray] = deque(maxlen=ROLLING_EVENTS)

    def score(self, model: Model, cases: Sequence[Case]) -> Quality:
        """Add these cases, which the model must not have learned, to the rolling figures."""
        histories = [case.history for case in cases]
        lists = recommend_offline(model, histories, [own.items for own in histories], K + 1)
        self._gains.extend(map(partial(_gains, model), cases, lists))
        ours, *trending = np.mean(self._gains, axis=0).tolist()
        return Quality(len(self._gains), ours, max(trending))


def _gains(model: Model, case: Case, listed: Result) -> np.ndarray:
    """The model's gain, then that of the trending list at each half-life."""
    (history, target), (best, scores, *_) = case, listed
    if target not in model.items:
        return np.zeros(1 + TREND_TERMS)
    place = np.count_nonzero(scores >= scores[best == target]) if target in best else K + 1
    leads = model.counts >= model.counts[model.slots(np.array([target]))]
    leads[model.slots(model.items.among(history.items))] = False
    return gains(np.append(place, np.einsum("ij->j", leads, dtype=np.int32)), K)
