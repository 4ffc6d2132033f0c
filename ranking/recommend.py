"""From a query to the best of the eligible items. Every list and the index checks go through it."""

from typing import NamedTuple, Protocol

import numpy as np

from .arrays import Floats, Ints, largest
from .events import History
from .model import Model
from .sets import ItemSet

# With this few eligible items, or this small a share, going through them beats a search.
SCANNED_UP_TO, _SCANNED_SHARE = 4096, 1 / 32
_NOTHING = np.zeros(0, np.int64)


class Search(Protocol):
    """An index over the first `size` rows of an earlier version of the model."""

    size: int
    lineage: int

    def search(self, query: Floats, k: int, eligible: ItemSet) -> Ints:
        """Candidates among which the best k should be. With fewer, the caller does without."""
        ...


class Ranking(NamedTuple):
    items: Ints
    scores: Floats


class Scorer(NamedTuple):
    """Without a model, every item scores its boost alone."""

    model: Model | None
    search: Search | None
    query: Floats
    boosts: Floats | None = None  # By item.
    follows_taste: bool = False  # Whether the query comes from some items, and not from none.

    def scores(self, items: Ints) -> Floats:
        scores = (
            self.model.scores(self.query, items) if self.model else np.zeros(len(items), np.float32)
        )
        return scores if self.boosts is None else scores + self.boosts[items]

    def best(self, eligible: ItemSet, k: int) -> Ranking:
        """The best min(k, eligible) items, each once."""
        if self.model is None:
            items = eligible.members()
            best = items[largest(self.scores(items), k)]
            return Ranking(best, self.scores(best))
        if self.boosts is None:
            candidates = self._candidates(self.model, eligible, k)
        else:  # The index knows nothing of boosts, so it is only asked about the other items.
            boosted = eligible & ItemSet.where(self.boosts != 0)
            others = self._candidates(self.model, eligible - boosted, k)
            candidates = np.concatenate([others, boosted.members()])
        return Ranking(*self.model.best(self.query, candidates, k, self.boosts))

    def _candidates(self, model: Model, eligible: ItemSet, k: int) -> Ints:
        index = self.search
        is_wide = len(eligible) > max(SCANNED_UP_TO, _SCANNED_SHARE * model.size)
        if is_wide and index and index.lineage == model.lineage:
            found = eligible.among(index.search(self.query, k, eligible))
            if len(found) >= k:
                unindexed = eligible.members(index.size)
                return np.concatenate([found, eligible.among(model.restless), unindexed])
        leaders = model.sure_leaders(self.query, eligible) if is_wide else _NOTHING
        return leaders if len(leaders) >= k else eligible.members()


def recommend(
    model: Model | None, index: Search | None, history: History, eligible: ItemSet, k: int
) -> Ranking:
    query = model.query(history) if model else np.zeros(0, np.float32)
    return Scorer(model, index, query).best(eligible, k)
