"""The queries of lists that follow no history. Each is weights for a row of the model's table."""

import numpy as np

from .arrays import Floats, Ints
from .events import History
from .model import Model
from .trend import HALF_LIVES_SECONDS, TREND_TERMS

_LIKENESS_SCALE = 5  # About that of a learned taste, so that a boost means the same in both.
_SLOWER_TERM = 0.1  # A slower half-life settles ties, which on a quiet site are most of the list.
_NEVER_FADES_SECONDS = 365 * 86_400


def likeness(model: Model, items: Ints) -> Floats:
    """The cosine to these items' mean or, if the model knows none, a newcomer's query."""
    mean = model.vectors[items[items < model.size]].sum(axis=0)
    if not mean.any():
        return model.query(History(items[:0], np.zeros(0)))
    return np.pad(mean * (_LIKENESS_SCALE / np.linalg.norm(mean)), (0, TREND_TERMS))


def trend(model: Model, half_life_seconds: float) -> Floats:
    nearest = int(np.argmin(np.abs(np.log(HALF_LIVES_SECONDS / half_life_seconds))))
    terms = TREND_TERMS - nearest if half_life_seconds < _NEVER_FADES_SECONDS else 1
    query = np.zeros(model.table.shape[1], np.float32)
    query[-terms:] = _SLOWER_TERM ** np.arange(terms)
    return query
