"""From a query to the best of the eligible items. Every list and the index checks go through it."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Scorer:
    """Without a model, every item scores its boost alone."""

    model: Model | None
    index: Search | None
    query: Floats
    boosts: Floats | None = None  # By item.
    follows_taste: bool = False  # Whether the query comes from some items, and not from none.

    def scores(self, items: Ints) -> Floats:
        scores = (
            self.model.scores(self.query, items) if self.model else np.zeros(len(items), np.float32)
        )
        return scores if self.boosts is None else scores + self.boosts[items]

    def best(self, eligible: Mask, k: int) -> Ranking:
        """The best min(k, eligible) items, each once."""
        if self.boosts is None:
            candidates = self._candidates(eligible, k)
        else:  # The index knows nothing of boosts, so it is only asked about the other items.
            boosted = eligible & (self.boosts[: len(eligible)] != 0)
            candidates = np.union1d(
                self._candidates(eligible & ~boosted, k), np.flatnonzero(boosted)
            )
        scores = self.scores(candidates)
        best = largest(scores, k)
        return Ranking(candidates[best], scores[best])

    def _candidates(self, eligible: Mask, k: int) -> Ints:
        model, index = self.model, self.index
        is_large = np.count_nonzero(eligible) > EXACT_UP_TO
        if is_large and model and index and index.lineage == model.lineage:
            found = among(index.search(self.query, 2 * k + _SPARE_CANDIDATES, eligible), eligible)
            if len(found) >= k:
                unindexed = index.size + np.flatnonzero(eligible[index.size :])
                return np.unique(
                    np.concatenate([found, unindexed, among(model.trending, eligible)])
                )
        return np.flatnonzero(eligible)


def recommend(
    model: Model | None, index: Search | None, history: History, eligible: Mask, k: int
) -> Ranking:
    query = model.query(history) if model else np.zeros(0, np.float32)
    return Scorer(model, index, query).best(eligible, k)


def among(items: Ints, eligible: Mask) -> Ints:
    items = items[items < len(eligible)]  # The model may know items newer than this request.
    return items[eligible[items]]
