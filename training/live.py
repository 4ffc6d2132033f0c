"""Quality on live traffic: new events are scored by the model that was serving when they came."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..ranking.events import UNDATED, History
from ..ranking.metrics import gains
from ..ranking.model import Model
from ..ranking.trend import TREND_TERMS
from .memory import Memory

K = 10
ROLLING_EVENTS = 5000
_MOST_PER_ROUND = 64
_SCORES_PER_ROUND = 1_000_000  # With a large catalogue, fewer events are sampled.
_LONGEST_HISTORY = 10_000


class Quality(NamedTuple):
    scored: int
    ndcg: float
    trending_ndcg: float  # At the half-life that did best on these very events.


class LiveQuality:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._gains: deque[np.ndarray] = deque(maxlen=ROLLING_EVENTS)

    def score(self, model: Model, memory: Memory, start: int) -> None:
        """Score a sample of the events from `start` on, which the model must not have learned."""
        positions = start + np.flatnonzero(memory.times[start : memory.size] != UNDATED)
        count = np.clip(_SCORES_PER_ROUND // max(model.size, 1), 1, _MOST_PER_ROUND)
        for position in self._rng.permutation(positions)[:count, None]:
            users, depths = memory.users[position], memory.depths[position]
            earlier = memory.histories(users, depths, _LONGEST_HISTORY)[2][::-1]
            history = History(memory.items[earlier].astype(np.int64), memory.times[earlier])
            target = int(memory.items[position[0]])
            if target not in history.items:  # No list holds what its user has already seen.
                self._gains.append(_gains(model, history, target))

    def quality(self) -> Quality:
        if not self._gains:
            return Quality(0, 0, 0)
        ours, *trending = np.mean(self._gains, axis=0).tolist()
        return Quality(len(self._gains), ours, max(trending))


def _gains(model: Model, history: History, target: int) -> np.ndarray:
    """The model's gain, then that of the trending list at each half-life."""
    if target >= model.size:
        return np.zeros(1 + TREND_TERMS)
    scores = np.vstack([model.table @ model.query(history), model.table[:, -TREND_TERMS:].T])
    scores[:, history.items[history.items < model.size]] = -np.inf
    return gains(np.count_nonzero(scores >= scores[:, target, None], axis=1), K)
