"""Quality on live traffic: new events are scored by the model that was serving when they came."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...core.arrays import Ints
from ...core.events import UNDATED, History
from ...ranking.metrics import gains
from ...ranking.model import Model
from ...ranking.pipeline import Result, recommend_offline
from ...ranking.trend import TREND_TERMS
from ..data.replay_buffer import ReplayBuffer

K = 10
ROLLING_EVENTS = 5000
_MOST_PER_ROUND = 64
_SCORES_PER_ROUND = 500_000  # On average. With a large catalogue, fewer events are sampled.
_RECENT_EVENTS = 2000
_LONGEST_HISTORY = 10_000


class Quality(NamedTuple):
    scored: int
    ndcg: float
    trending_ndcg: float  # At the half-life that did best on these very events.


class Case(NamedTuple):
    history: History
    target: int


def unlearned_cases(buffer: ReplayBuffer, start: int, rng: np.random.Generator) -> list[Case]:
    """Some of the dated events from `start` on."""
    dated = start + np.flatnonzero(buffer.times[start : buffer.size].cpu().numpy() != UNDATED)
    affordable = _SCORES_PER_ROUND / max(buffer.item_count, 1)
    count = min(int(affordable + rng.random()), _MOST_PER_ROUND)
    return _cases(buffer, rng.permutation(dated)[:count])


def recent_cases(buffer: ReplayBuffer, rng: np.random.Generator) -> list[Case]:
    recent = np.arange(max(buffer.size - _RECENT_EVENTS, 0), buffer.size)
    return _cases(buffer, rng.permutation(recent)[:_MOST_PER_ROUND])


def _cases(buffer: ReplayBuffer, positions: Ints) -> list[Case]:
    """These events, each with the history before it."""
    chosen = torch.tensor(positions, device=buffer.device)
    rows, _, earlier = buffer.histories(buffer.users[chosen], buffer.depths[chosen]).newest(
        _LONGEST_HISTORY
    )
    columns = rows, buffer.items[earlier].long(), buffer.times[earlier]
    rows, items, times = (column.cpu().numpy()[::-1] for column in columns)
    cases = [
        Case(History(items[rows == row], times[rows == row]), target)
        for row, target in enumerate(buffer.items[chosen].tolist())
    ]
    return [case for case in cases if case.target not in case.history.items]  # Seen: never listed.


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
    if target >= model.size:
        return np.zeros(1 + TREND_TERMS)
    place = np.count_nonzero(scores >= scores[best == target]) if target in best else K + 1
    leads = model.counts >= model.counts[target]
    leads[history.items[history.items < model.size]] = False
    return gains(np.append(place, np.einsum("ij->j", leads, dtype=np.int32)), K)
