"""From a query to the best of the eligible items. Every list and the index checks go through it."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, largest
from ..core.sets import ItemSet, ItemSets
from .item_table import Ranking
from .model import Model

# With this few eligible items, or this small a share, going through them beats a search.
SCANNED_UP_TO, _SCANNED_SHARE = 4096, 1 / 32


class Search(Protocol):
    """An index over the first `size` rows of an earlier version of the model."""

    size: int
    generation: int

    def search(self, queries: Floats, k: int, eligible: ItemSets) -> list[Ints]:
        """For each query, items among which its best k should be. Or too few, to decline."""
        ...


class Scorer(NamedTuple):
    """Without a model, every item scores its boost alone."""

    model: Model | None
    search: Search | None
    query: Floats
    boosts: Floats | None = None  # By item.
    follows_taste: bool = False  # Whether the query comes from some items, and not from none.

    @property
    def version(self) -> int:
        return self.model.version if self.model else 0

    def scores(self, items: Ints, blanks_as_average: bool = False) -> Floats:
        if self.model is None:
            scores = np.zeros(len(items), np.float32)
        elif blanks_as_average:
            scores = self.model.expected_scores(self.query, items)
        else:
            scores = self.model.scores(self.query, items)
        return scores if self.boosts is None else scores + self.boosts[items]

    def best(self, eligible: ItemSet, k: int) -> Ranking:
        """The best min(k, eligible) items, each once."""
        model, index, query, boosts, _ = self
        if model is None:
            items = eligible.members()
            best = items[largest(self.scores(items), k)]
            return Ranking(best, self.scores(best))
        if boosts is None:
            return best_for_each(model, index, query[None], ItemSets.alone(eligible), k)[0]
        # The index knows nothing of boosts, so it is only asked about the other items.
        boosted = eligible & ItemSet.where(boosts != 0)
        others = best_for_each(model, index, query[None], ItemSets.alone(eligible - boosted), k)[0]
        return model.best(query, np.concatenate([others.items, boosted.members()]), k, boosts)


def best_for_each(
    model: Model, index: Search | None, queries: Floats, eligible: ItemSets, k: int
) -> list[Ranking]:
    """What a scorer without boosts finds, for many queries with one search."""
    rankings = model.best_for_each(queries, _candidates(model, index, queries, eligible, k), k)
    for place, ranking in enumerate(rankings if index else ()):
        # The index takes blank items for average ones, so they may have crowded out known items.
        if model.ends_blank(ranking):
            known = ItemSets.alone(eligible[place] & model.known)
            (found,) = _candidates(model, index, queries[place, None], known, k)
            rankings[place] = model.best(queries[place], np.append(ranking.items, found), k)
    return rankings


def _candidates(
    model: Model, index: Search | None, queries: Floats, eligible: ItemSets, k: int
) -> Iterator[Ints]:
    """Eligible items only, and at least k of them if there are that many."""
    most_scanned = max(SCANNED_UP_TO, _SCANNED_SHARE * model.size)
    wide = [place for place, own in enumerate(eligible) if len(own) > most_scanned]
    proposed, missed = [NO_ITEMS] * len(eligible), NO_ITEMS
    if wide and index and index.size and index.generation == model.generation:
        results = index.search(queries[wide], k, eligible.only(wide))
        for place, found in zip(wide, results, strict=True):
            proposed[place] = found
        # What the index has wrong, or lacks.
        missed = np.concatenate([model.fast_changing, np.arange(index.size, eligible[0].end)])
    for place, (count, found) in enumerate(eligible.among(proposed, missed)):
        if count >= k:
            yield found
        else:
            leaders = model.sure_leaders(queries[place], eligible[place])
            yield leaders if len(leaders) >= k else eligible[place].members()
