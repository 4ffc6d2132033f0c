"""Turns a history, seed items or a half-life into a scorer of the model's items."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.boosts import Boosts
from ..core.events import NEWCOMER, History
from ..core.sets import ItemSets
from .layout import BLANKNESS, TERMS
from .model import Model
from .retrieve import QueryKind, Scorer, Search, retrieve
from .together import complements
from .trend import HALF_LIVES_SECONDS, TREND_TERMS

_SIMILARITY_SCALE = 5  # About a user embedding's length, so that a boost means the same for both.
_SLOWER_TERM = 0.1  # A slower half-life settles ties, which on a quiet site are most of the list.
_MOST_BALANCED, _NEIGHBOURS = 8, 20
_LENDERS = 5
_LEAST_BONUS, _BONUS_RANGE = 2, 6  # A complement outscores any other item, which has at most 1.
_NEVER_FADES_SECONDS = 365 * 86_400


class SimilarTo(NamedTuple):
    items: Ints


class Together(NamedTuple):
    items: Ints


class Trend(NamedTuple):
    half_life_seconds: float


Query = History | SimilarTo | Together | Trend


def embed(queries: Sequence[Query], model: Model | None, index: Search | None) -> list[Scorer]:
    if model is None:
        return [Scorer(None, None, np.zeros(0, np.float32), QueryKind.NEWCOMER)] * len(queries)
    histories = [query for query in queries if isinstance(query, History)]
    of_users = iter(model.queries(histories) if histories else ())

    def embedded(query: Query) -> Scorer:
        if isinstance(query, Trend):
            return Scorer(model, index, trend(model, query.half_life_seconds), QueryKind.TREND)
        if isinstance(query, History):
            return _personal(model, index, query, next(of_users))
        if isinstance(query, Together):
            return _together(model, query.items, index)
        return _similar(model, query.items, index)

    return [*map(embedded, queries)]


def _personal(model: Model, index: Search | None, history: History, query: Floats) -> Scorer:
    items = history.items  # The first item nearly always decides, and is far faster to check.
    is_known = len(items) and (items.item(0) in model.items or model.has_rows(items).any())
    kind = QueryKind.USER if is_known else QueryKind.NEWCOMER
    is_ranked = model.ranker.is_trained or len(history.shown)
    return Scorer(model, index, query, kind, None, history if is_ranked else None)


def _similar(model: Model, items: Ints, index: Search | None) -> Scorer:
    query, kind = similarity(model, items, index)
    if kind is QueryKind.NEWCOMER:
        return _personal(model, index, NEWCOMER, query)
    return Scorer(model, index, query, kind, is_blend=len(items) > 1)


def _together(model: Model, items: Ints, index: Search | None) -> Scorer:
    """The complements, and then items like them.

    A basket that has none borrows those of similar items. Failing that, it gets similar items.
    """
    found, strengths = own = complements(model, items)
    if not len(found):
        alike = _similar(model, items, index)
        if alike.kind is QueryKind.ITEMS:
            lenders = alike.best(model.with_events.without(items), _LENDERS).items
            found, strengths = complements(model, lenders)
        if not len(found):
            return alike
    query, kind = _direction(model, strengths @ model.rows(found)[:, :BLANKNESS])
    order = found.argsort()
    boosts = Boosts(found[order], _LEAST_BONUS + _BONUS_RANGE * strengths[order])
    query /= _SIMILARITY_SCALE
    return Scorer(model, index, query, kind, boosts, complements=own.items)


def similarity(model: Model, items: Ints, index: Search | None = None) -> tuple[Floats, QueryKind]:
    is_known = (rows := model.rows(items))[:, BLANKNESS] == 0
    items, embeddings = items[is_known], rows[is_known, :BLANKNESS]
    if 1 < len(items) <= _MOST_BALANCED:
        return _direction(model, _balance(model, index, items, embeddings) @ embeddings)
    return _direction(model, embeddings.sum(axis=0))


def _direction(model: Model, mean: np.ndarray) -> tuple[Floats, QueryKind]:
    """The cosine to a mean of embeddings or, if that is zero, a newcomer's query."""
    if not (length := math.sqrt(mean @ mean)):
        return model.query(NEWCOMER), QueryKind.NEWCOMER
    return _toward(mean * (_SIMILARITY_SCALE / length), _SIMILARITY_SCALE), QueryKind.ITEMS


def _toward(embedding: np.ndarray, length: float) -> Floats:
    """A query that ignores the trend."""
    query = np.zeros(len(embedding) + TERMS, np.float32)
    query[:BLANKNESS], query[BLANKNESS] = embedding, -length
    return query


def _balance(model: Model, index: Search | None, items: Ints, embeddings: Floats) -> Floats:
    """Weights under which each item's neighbours score alike.

    Under a plain mean, the item with the closest neighbours often fills the top of the list alone.
    """
    others, total = model.items.without(items), embeddings.sum(axis=0)
    queries = (_toward(own, math.sqrt(own @ own)) for own in embeddings)
    scorers = [Scorer(model, index, query, QueryKind.ITEMS) for query in queries]
    neighbours = retrieve(scorers, ItemSets.copies(others, len(items)), [_NEIGHBOURS] * len(items))
    rows = model.rows(np.concatenate([own.items for own in neighbours]))
    scores = (rows @ _toward(total, math.sqrt(total @ total))).reshape(len(items), -1).sum(axis=1)
    return np.reciprocal(np.maximum(scores, max(scores.max() / 4, 1e-6)))


def trend(model: Model, half_life_seconds: float) -> Floats:
    nearest = int(np.argmin(np.abs(np.log(HALF_LIVES_SECONDS / half_life_seconds))))
    terms = TREND_TERMS - nearest if half_life_seconds < _NEVER_FADES_SECONDS else 1
    query = np.zeros(model.width, np.float32)
    query[-terms:] = _SLOWER_TERM ** np.arange(terms)
    return query
