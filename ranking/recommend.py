"""The ranking pipeline, shared by the server and the index checks."""

from typing import NamedTuple, Protocol

import numpy as np

from .arrays import Floats, Ints, Mask, largest
from .events import History
from .model import Model

EXACT_UP_TO = 2048  # With this few eligible items, scoring them all costs less than a search.
_SPARE_CANDIDATES = 100  # The index lags the model, so its order is only nearly right.


class Search(Protocol):
    """An index over the first `size` rows of an earlier version of the model."""

    size: int
    lineage: int

    def search(self, query: Floats, count: int, eligible: Mask) -> Ints: ...


class Ranking(NamedTuple):
    items: Ints
    scores: Floats


def recommend(
    model: Model | None, index: Search | None, history: History, eligible: Mask, k: int
) -> Ranking:
    """The best min(k, eligible) items, each once."""
    if model is None:
        items = np.flatnonzero(eligible)[:k]
        return Ranking(items, np.zeros(len(items), np.float32))
    query = model.query(history)
    candidates = _candidates(model, index, query, eligible, k)
    scores = model.scores(query, candidates)
    best = largest(scores, k)
    return Ranking(candidates[best], scores[best])


def _candidates(model: Model, index: Search | None, query: Floats, eligible: Mask, k: int) -> Ints:
    if index and index.lineage == model.lineage and np.count_nonzero(eligible) > EXACT_UP_TO:
        found = among(index.search(query, 2 * k + _SPARE_CANDIDATES, eligible), eligible)
        if len(found) >= k:
            unindexed = index.size + np.flatnonzero(eligible[index.size :])
            return np.unique(np.concatenate([found, unindexed, among(model.trending, eligible)]))
    return np.flatnonzero(eligible)


def among(items: Ints, eligible: Mask) -> Ints:
    items = items[items < len(eligible)]  # The model may know items newer than this request.
    return items[eligible[items]]
