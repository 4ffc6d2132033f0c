"""From a query to the best of the eligible items. Every list and the index checks go through it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .arrays import NO_ITEMS, Floats, Ints, largest
from .model import NO_BOOSTS, Model
from .sets import ItemSet
from .table import Ranking

# With this few eligible items, or this small a share, going through them beats a search.
SCANNED_UP_TO, _SCANNED_SHARE = 4096, 1 / 32


class Search(Protocol):
    """An index over the first `size` rows of an earlier version of the model."""

    size: int
    lineage: int

    def search(self, queries: Floats, k: int, eligible: Sequence[ItemSet]) -> list[Ints]:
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
        # The index knows nothing of boosts, so it is only asked about the other items.
        boosted = ItemSet() if self.boosts is None else eligible & ItemSet.where(self.boosts != 0)
        (others,) = candidates(self.model, self.search, self.query[None], [eligible - boosted], k)
        items = np.concatenate([others, boosted.members()])
        boosts = NO_BOOSTS if self.boosts is None else self.boosts
        return self.model.best(self.query, items, k, boosts)


def best_for_each(
    model: Model,
    index: Search | None,
    queries: Floats,
    eligible: Sequence[ItemSet],
    k: int,
) -> list[Ranking]:
    """What a scorer without boosts finds, for many queries with one search."""
    return model.best_for_each(queries, candidates(model, index, queries, eligible, k), k)


def candidates(
    model: Model,
    index: Search | None,
    queries: Floats,
    eligible: Sequence[ItemSet],
    k: int,
) -> Iterator[Ints]:
    """Eligible items only, and at least k of them if there are that many."""
    most_scanned = max(SCANNED_UP_TO, _SCANNED_SHARE * model.size)
    wide = [place for place, own in enumerate(eligible) if len(own) > most_scanned]
    proposed: dict[int, Ints] = dict.fromkeys(wide, NO_ITEMS)
    indexed = index.size if index and index.lineage == model.lineage else 0
    missed = NO_ITEMS  # What the index lacks, or has wrong.
    if wide and index and indexed:
        unindexed = np.arange(indexed, max(own.end for own in eligible))
        missed = np.concatenate([model.restless, unindexed])
        results = index.search(queries[wide], k, [eligible[place] for place in wide])
        proposed |= zip(wide, results, strict=True)
    for place, own in enumerate(eligible):
        if place not in proposed:
            yield own.members()
        elif len(found := own.among(proposed[place])) >= k:
            yield np.concatenate([found, own.among(missed)])
        else:
            leaders = model.sure_leaders(queries[place], own)
            yield leaders if len(leaders) >= k else own.members()
