"""The retrieval stage: from a query to the best-scoring of the eligible items."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, largest
from ..core.boosts import Boosts
from ..core.events import History
from ..core.sets import ItemSet, ItemSets
from .item_table import Ranking
from .loops import Clusters
from .model import Model
from .selection import Quota, Walk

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
    clusters: Clusters | None = None

    def search(self, queries: Floats, k: int, eligible: ItemSets, of_items: bool) -> list[Ints]:
        """For each query, candidates for its top k. Fewer than k asks for an exact scan.

        `of_items` says that the queries are of the kind ITEMS, which need more search effort.
        """
        ...

    def prefers_walk(self, k: int, is_blend: bool) -> bool:
        """Whether a walk through the clusters would be quicker than `search`."""
        return False

    def reach(self, of_items: bool, is_capped: bool) -> float:
        """By how much a score may exceed its block's estimate, for an embedding of length 1."""
        return np.inf


class Scorer(NamedTuple):
    """Gives the scores of retrieval. Without a model, every item scores its boost alone."""

    model: Model | None
    search: Search | None
    query: Floats
    kind: QueryKind = QueryKind.USER
    boosts: Boosts | None = None
    history: History | None = None  # Only for a list that the ranker reorders.
    complements: Ints = NO_ITEMS  # Their boosts include their strength.
    quota: Quota | None = None
    is_blend: bool = False  # Of several items, so that it may lie between clusters.

    def scores(self, items: Ints) -> Floats:
        if self.model is None:
            scores = np.zeros(len(items), np.float32)
        else:
            scores = self.model.scores(self.query, items)
        return scores if self.boosts is None else scores + self.boosts.of(items)

    def best(self, eligible: ItemSet, k: int) -> Ranking:
        return retrieve([self], ItemSets.alone(eligible), [k])[0]


def retrieve(scorers: Sequence[Scorer], eligible: ItemSets, counts: Sequence[int]) -> list[Ranking]:
    """For each scorer of one model, its best min(count, eligible) items, or fewer under a quota."""
    model, index, *_ = scorers[0]
    if model is None:
        return [*map(_by_boosts_alone, scorers, eligible, counts)]
    index = index if index and _serves(index, model) else None
    missed = _missed(model, index, eligible) if index else NO_ITEMS
    boosted, searches, found = {}, defaultdict(list), {}
    for n, (scorer, own, count) in enumerate(zip(scorers, eligible, counts, strict=True)):
        few, wide = _split(scorer.boosts, model) if scorer.boosts else (NO_ITEMS, ())
        if not (wide or scorer.quota or _prefers_walk(index, scorer, count)):
            searches[count, scorer.kind is QueryKind.ITEMS].append(n)
            boosted |= {n: own.among(few)} if len(few) else {}
        elif index and index.clusters and _is_wide(own, model):
            reach = index.reach(scorer.kind is QueryKind.ITEMS, bool(scorer.quota))
            walk = Walk(index.clusters, reach, own.without(few) if len(few) else own, wide)
            beside = own.among(np.append(few, missed) if len(few) else missed)
            found[n] = _best(model, scorer, beside, count, walk)
        else:
            found[n] = _best(model, scorer, own.members(), count)
    others = eligible.without(boosted)  # FAISS knows nothing of boosts.
    for (count, of_items), places in searches.items():
        queries = np.array([scorers[n].query for n in places])
        rankings = top_k(model, index, queries, others.only(places), count, of_items)
        found |= zip(places, rankings, strict=True)
    for n, few in boosted.items():
        found[n] = _best(model, scorers[n], np.append(found[n].items, few), counts[n])
    return [found[n] for n in range(len(scorers))]


def _prefers_walk(index: Search | None, scorer: Scorer, count: int) -> bool:
    if index is None or scorer.kind is QueryKind.TREND:
        return False
    return index.prefers_walk(count, scorer.is_blend)


def _split(boosts: Boosts, model: Model) -> tuple[Ints, list[tuple[ItemSet, float]]]:
    """The boosted items that are few enough to score beside a search, and the sets that are not."""
    few = [own.members() for own, _ in boosts.sets if not _is_wide(own, model)]
    wide = [own for own in boosts.sets if _is_wide(own[0], model)]
    return np.concatenate([boosts.items, *few]) if few else boosts.items, wide


def _best(model: Model, scorer: Scorer, items: Ints, k: int, walk: Walk | None = None) -> Ranking:
    boosts = scorer.boosts and scorer.boosts.of(items)
    return model.best(scorer.query, items, k, boosts, scorer.quota, walk)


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
    wide = [place for place, own in enumerate(eligible) if _is_wide(own, model)]
    proposed, missed = [NO_ITEMS] * len(eligible), NO_ITEMS
    if wide and index and _serves(index, model):
        results = index.search(queries[wide], k, eligible.only(wide), of_items)
        for place, found in zip(wide, results, strict=True):
            proposed[place] = found
        missed = _missed(model, index, eligible)
    for place, (count, found) in enumerate(eligible.among(proposed, missed)):
        if count >= k:
            yield found
        else:
            leaders = model.sure_leaders(queries[place], eligible[place])
            yield leaders if len(leaders) >= k else eligible[place].members()


def _is_wide(items: ItemSet, model: Model) -> bool:
    return len(items) > max(SCANNED_UP_TO, _SCANNED_SHARE * model.row_count)


def _serves(index: Search, model: Model) -> bool:
    return bool(index.items) and index.generation == model.generation


def _missed(model: Model, index: Search, eligible: ItemSets) -> Ints:
    """Items that have changed most since the index was built, or that it lacks."""
    return np.concatenate([model.fast_changing, eligible.outside(index.items)])
