"""The retrieval stage: from a query to the best-scoring of the eligible items."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, largest
from ..core.events import History
from ..core.sets import ItemSet, ItemSets
from .item_table import Ranking
from .model import Model

# With this few eligible items, or this small a share, scoring them all beats a search.
SCANNED_UP_TO, _SCANNED_SHARE = 4096, 1 / 32


class QueryKind(Enum):
    USER = auto()
    NEWCOMER = auto()  # The model knows none of the history's items, or of the seed items.
    ITEMS = auto()  # Similarity to some items.
    TREND = auto()


class Search(Protocol):
    """An index over the rows that an earlier version of the model had."""

    items: ItemSet
    generation: int

    def search(self, queries: Floats, k: int, eligible: ItemSets, of_items: bool) -> list[Ints]:
        """For each query, candidates for its top k. Fewer than k asks for an exact scan.

        `of_items` says that the queries are of the kind ITEMS, which need more search effort.
        """
        ...


class Scorer(NamedTuple):
    """Gives the scores of retrieval. Without a model, every item scores its boost alone."""

    model: Model | None
    search: Search | None
    query: Floats
    kind: QueryKind = QueryKind.USER
    boosts: Floats | None = None  # By item.
    history: History | None = None  # Only for a list that the ranker reorders.
    complements: Ints = NO_ITEMS  # Their boosts include their strength.

    def scores(self, items: Ints) -> Floats:
        if self.model is None:
            scores = np.zeros(len(items), np.float32)
        else:
            scores = self.model.scores(self.query, items)
        return scores if self.boosts is None else scores + self.boosts[items]

    def best(self, eligible: ItemSet, k: int) -> Ranking:
        return retrieve([self], ItemSets.alone(eligible), [k])[0]


def retrieve(scorers: Sequence[Scorer], eligible: ItemSets, counts: Sequence[int]) -> list[Ranking]:
    """For each scorer of one model, its best min(count, eligible) items in order."""
    model, index, *_ = scorers[0]
    if model is None:
        return [*map(_by_boosts_alone, scorers, eligible, counts)]
    # The index knows nothing of boosts, so boosted items are scored beside what it finds.
    boosted, searches, found = {}, defaultdict(list), {}
    for n, (scorer, count) in enumerate(zip(scorers, counts, strict=True)):
        searches[count, scorer.kind is QueryKind.ITEMS].append(n)
        if scorer.boosts is not None:
            boosted[n] = eligible[n] & ItemSet.where(scorer.boosts != 0)
    others = eligible.without(boosted)
    for (count, of_items), places in searches.items():
        queries = np.array([scorers[n].query for n in places])
        rankings = top_k(model, index, queries, others.only(places), count, of_items)
        found |= zip(places, rankings, strict=True)
    for n, own in boosted.items():
        items = np.concatenate([found[n].items, own.members()])
        found[n] = model.best(scorers[n].query, items, counts[n], scorers[n].boosts)
    return [found[n] for n in range(len(scorers))]


def _by_boosts_alone(scorer: Scorer, eligible: ItemSet, count: int) -> Ranking:
    best = largest(scores := scorer.scores(items := eligible.members()), count)
    return Ranking(items[best], scores[best])


def top_k(
    model: Model, index: Search | None, queries: Floats, eligible: ItemSets, k: int, of_items: bool
) -> list[Ranking]:
    """The top k of each query, from one batched index search."""
    candidates = _candidates(model, index, queries, eligible, k, of_items)
    return model.best_for_each(queries, candidates, k)


def _candidates(
    model: Model, index: Search | None, queries: Floats, eligible: ItemSets, k: int, of_items: bool
) -> Iterator[Ints]:
    """Eligible items only, and at least k of them if there are that many."""
    most_scanned = max(SCANNED_UP_TO, _SCANNED_SHARE * model.row_count)
    wide = [place for place, own in enumerate(eligible) if len(own) > most_scanned]
    proposed, missed = [NO_ITEMS] * len(eligible), NO_ITEMS
    if wide and index and index.items and index.generation == model.generation:
        results = index.search(queries[wide], k, eligible.only(wide), of_items)
        for place, found in zip(wide, results, strict=True):
            proposed[place] = found
        # Items that have changed most since the index was built, or that it lacks.
        missed = np.concatenate([model.fast_changing, eligible.outside(index.items)])
    for place, (count, found) in enumerate(eligible.among(proposed, missed)):
        if count >= k:
            yield found
        else:
            leaders = model.sure_leaders(queries[place], eligible[place])
            yield leaders if len(leaders) >= k else eligible[place].members()
