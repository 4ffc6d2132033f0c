"""Turns a history, seed items or a half-life into a query vector for the model's item rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints
from ..core.events import History
from .model import Model
from .retrieve import QueryKind, Scorer, Search
from .trend import HALF_LIVES_SECONDS, TREND_TERMS

_SIMILARITY_SCALE = 5  # About a user embedding's length, so that a boost means the same for both.
_SLOWER_TERM = 0.1  # A slower half-life settles ties, which on a quiet site are most of the list.
_MOST_BALANCED, _NEIGHBOURS = 8, 20
_NEVER_FADES_SECONDS = 365 * 86_400


class SimilarTo(NamedTuple):
    items: Ints


class Trend(NamedTuple):
    half_life_seconds: float


Query = History | SimilarTo | Trend


def embed(
    queries: Sequence[Query], model: Model | None, index: Search | None
) -> list[tuple[Floats, QueryKind]]:
    if model is None:
        return [(np.zeros(0, np.float32), QueryKind.NEWCOMER)] * len(queries)
    histories = [query for query in queries if isinstance(query, History)]
    of_users = iter(model.queries(histories) if histories else ())

    def embedded(query: Query) -> tuple[Floats, QueryKind]:
        if isinstance(query, Trend):
            return trend(model, query.half_life_seconds), QueryKind.TREND
        if isinstance(query, SimilarTo):
            return similarity(model, query.items, index)
        items = query.items  # The first item nearly always decides, far faster than `min`.
        is_known = len(items) and (items.item(0) < model.size or items.min() < model.size)
        return next(of_users), QueryKind.USER if is_known else QueryKind.NEWCOMER

    return [*map(embedded, queries)]


def similarity(model: Model, items: Ints, index: Search | None = None) -> tuple[Floats, QueryKind]:
    """The cosine to these items' mean or, if the model knows none, a newcomer's query."""
    items = items[~model.are_blank(items)]
    (rows := model.rows(items))[:, -TREND_TERMS:] = 0
    if 1 < len(items) <= _MOST_BALANCED:
        rows *= _balance(model, index, items, rows)[:, None]
    if not (mean := rows.sum(axis=0)).any():
        return model.query(History(NO_ITEMS, np.zeros(0))), QueryKind.NEWCOMER
    return mean * (_SIMILARITY_SCALE / np.linalg.norm(mean)), QueryKind.ITEMS


def _balance(model: Model, index: Search | None, items: Ints, rows: Floats) -> Floats:
    """Weights under which each item's neighbours score alike.

    Under a plain mean, the item with the closest neighbours often fills the top of the list alone.
    """
    others = model.items.without(items)
    scorers = (Scorer(model, index, row, QueryKind.ITEMS) for row in rows)
    neighbours = (scorer.best(others, _NEIGHBOURS).items for scorer in scorers)
    scores = np.array([model.scores(rows.sum(axis=0), own).sum() for own in neighbours], np.float32)
    return np.reciprocal(scores.clip(min=max(scores.max() / 4, 1e-6)))


def trend(model: Model, half_life_seconds: float) -> Floats:
    nearest = int(np.argmin(np.abs(np.log(HALF_LIVES_SECONDS / half_life_seconds))))
    terms = TREND_TERMS - nearest if half_life_seconds < _NEVER_FADES_SECONDS else 1
    query = np.zeros(model.width, np.float32)
    query[-terms:] = _SLOWER_TERM ** np.arange(terms)
    return query
