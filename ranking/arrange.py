"""The last stage: reorders the candidates as diversity and exploration ask. No item is dropped."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints, largest
from ..core.catalogue import Catalogue
from ..core.sets import ItemSet
from .item_table import Ranking
from .retrieve import Scorer

_NEWEST_EXPLORED = 1000
_SPARE_FOR_CAPS = 100

Source = Callable[[ItemSet], Ints]  # Proposes items from a non-empty set, best first.


class Diversity(NamedTuple):
    max_per_tag: int
    tag_prefix: str = ""


class Arrangement(NamedTuple):
    k: int
    diversity: Diversity | None = None
    explore_share: float = 0

    @property
    def candidate_count(self) -> int:
        return 2 * self.k + _SPARE_FOR_CAPS if self.diversity else self.k


def arrange(
    candidates: Ranking,
    scorer: Scorer,
    catalogue: Catalogue,
    preferred: ItemSet,
    demoted: ItemSet | None,
    wanted: Arrangement,
    rng: np.random.Generator,
) -> Ranking:
    """Exactly min(k, eligible) items. The candidates are the best of the preferred ones."""
    k, diversity, explore_share = wanted
    if not (diversity or explore_share or (demoted and len(candidates.items) < k)):
        return candidates

    def best(among: ItemSet) -> Ints:
        """Retrieves again only when the candidates have run out."""
        left = among.among(candidates.items)
        return left if len(left) else scorer.best(among, wanted.candidate_count).items

    def sampled(among: ItemSet) -> Ints:
        """Gumbel top-k: a draw in which an item's chance grows with its score."""
        newest = among.members()[-_NEWEST_EXPLORED:]
        # At their own scores, blank items would never be drawn.
        query = scorer.model.blanks_as_average(scorer.query) if scorer.model else scorer.query
        scores = scorer._replace(query=query).scores(newest)
        return newest[largest(scores + rng.gumbel(size=len(newest)), wanted.candidate_count)]

    eligible = preferred | demoted if demoted else preferred
    picker = _Picker(catalogue, eligible, diversity)
    slots = min(int(explore_share * k + rng.random()), k)  # Stochastic rounding, so it is unbiased.
    items = picker.take(best, preferred, k - slots)
    explored = picker.take(sampled, _explorable(scorer, eligible), slots) if slots else []
    for tier in filter(None, (preferred, demoted)):
        for is_capped in (True, False):
            items += picker.take(best, tier, k - len(explored) - len(items), is_capped)
    length = len(items) + len(explored)
    for place, item in enumerate(explored, 1):  # Evenly spaced, ending at the last position.
        items.insert(place * length // len(explored) - 1, item)
    listed = np.array(items, np.int64)
    return Ranking(listed, scorer.scores(listed))


def _explorable(scorer: Scorer, eligible: ItemSet) -> ItemSet:
    new = eligible - scorer.model.established if scorer.model else eligible
    return new if scorer.boosts is None else new - ItemSet.where(scorer.boosts < 0)


class _Picker:
    """Takes each item once, and counts the tags of those that it has taken."""

    def __init__(
        self, catalogue: Catalogue, eligible: ItemSet, diversity: Diversity | None
    ) -> None:
        self._catalogue = catalogue
        self._diversity = diversity
        self._left = eligible.copy()
        self._over_caps = ItemSet()
        self._counts: Counter[str] = Counter()

    def take(self, source: Source, tier: ItemSet, count: int, is_capped: bool = True) -> list[int]:
        """Items with a tag at its cap are masked, so the cap holds however well they score."""
        taken: list[int] = []
        while len(taken) < count:
            among = self._left & tier
            if not (among.drop(self._over_caps) if is_capped else among):
                break
            for item in source(among).tolist():
                if len(taken) < count and not (is_capped and item in self._over_caps):
                    taken.append(item)
                    self._count_tags(item)
            self._left.discard(np.array(taken, np.int64))
        return taken

    def _count_tags(self, item: int) -> None:
        if self._diversity:
            cap, prefix = self._diversity
            for tag in self._catalogue.item(item).tags:
                self._counts[tag] += 1
                if self._counts[tag] == cap and tag.startswith(prefix):
                    self._over_caps |= self._catalogue.tagged(tag)
