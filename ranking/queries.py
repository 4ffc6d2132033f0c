"""The queries of lists that follow no history. Each is weights for a row of the model's table."""

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.events import History
from .model import Model
from .retrieve import Scorer, Search
from .trend import HALF_LIVES_SECONDS, TREND_TERMS

_LIKENESS_SCALE = (
    5  # About that of a learned user embedding, so that a boost means the same in both.
)
_SLOWER_TERM = 0.1  # A slower half-life settles ties, which on a quiet site are most of the list.
_MOST_BALANCED, _NEIGHBOURS = 8, 20
_NEVER_FADES_SECONDS = 365 * 86_400


def likeness(model: Model, items: Ints, index: Search | None = None) -> Floats:
    """The cosine to these items' mean or, if the model knows none, a newcomer's query."""
    items = items[~model.are_blank(items)]
    rows = _without_trend(model.rows(items))
    if 1 < len(items) <= _MOST_BALANCED:
        rows *= _balance(model, index, items, rows)[:, None]
    if not (mean := rows.sum(axis=0)).any():
        return model.query(History(items[:0], np.zeros(0)))
    return mean * (_LIKENESS_SCALE / np.linalg.norm(mean))


def _balance(model: Model, index: Search | None, items: Ints, rows: Floats) -> Floats:
    """Weights under which each item's neighbours score alike.

    Under a plain mean, the item with the closest neighbours often fills the top of the list alone.
    """
    others = model.items.without(items)
    neighbours = (Scorer(model, index, row).best(others, _NEIGHBOURS).items for row in rows)
    scores = np.array([model.scores(rows.sum(axis=0), own).sum() for own in neighbours], np.float32)
    return np.reciprocal(scores.clip(min=max(scores.max() / 4, 1e-6)))


def _without_trend(rows: Floats) -> Floats:
    rows[:, -TREND_TERMS:] = 0
    return rows


def trend(model: Model, half_life_seconds: float) -> Floats:
    nearest = int(np.argmin(np.abs(np.log(HALF_LIVES_SECONDS / half_life_seconds))))
    terms = TREND_TERMS - nearest if half_life_seconds < _NEVER_FADES_SECONDS else 1
    query = np.zeros(model.width, np.float32)
    query[-terms:] = _SLOWER_TERM ** np.arange(terms)
    return query
