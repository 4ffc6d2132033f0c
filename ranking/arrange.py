"""The last stage: paging, diversity and exploration. None of them makes a list shorter."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Ints
from ..core.catalogue import Catalogue
from ..core.sets import ItemSet
from . import explore, rank
from .item_table import Ranking
from .retrieve import QueryKind, Scorer

_SPARE_FOR_CAPS = 100
_UNSOLD_SHARE = 0.3

Source = Callable[[ItemSet], Ints]  # Proposes items from a non-empty set, best first.


class Diversity(NamedTuple):
    max_per_tag: int
    tag_prefix: str = ""


class Arrangement(NamedTuple):
    k: int
    diversity: Diversity | None = None
    explore_share: float = 0
    # Items of earlier pages that stay candidates, so that the pages are parts of one ranking.
    earlier: Ints = NO_ITEMS

    @property
    def candidate_count(self) -> int:
        return len(self.earlier) + (2 * self.k + _SPARE_FOR_CAPS if self.diversity else self.k)

    def has_more(self, eligible: ItemSet, listed: Ints) -> bool:
        return len(eligible.without(self.earlier) if len(self.earlier) else eligible) > len(listed)


def arrange(
    candidates: Ranking,
    scorer: Scorer,
    catalogue: Catalogue,
    preferred: ItemSet,
    demoted: ItemSet | None,
    wanted: Arrangement,
    now: float,
    rng: np.random.Generator,
) -> Ranking:
    """Exactly min(k, eligible) items. The candidates are the best of the preferred ones."""
    k, diversity, explore_share, earlier = wanted
    if len(earlier):
        preferred, demoted = preferred.without(earlier), demoted and demoted.without(earlier)
        is_left = ~np.isin(candidates.items, earlier)
        candidates = Ranking(candidates.items[is_left], candidates.scores[is_left])
    if surplus := _surplus_unsold(candidates.items, scorer, preferred, k):
        preferred, demoted = preferred - surplus, demoted | surplus if demoted else surplus
    elif not (diversity or explore_share or (demoted and len(candidates.items) < k)):
        return Ranking(candidates.items[:k], candidates.scores[:k])

    def best(among: ItemSet) -> Ints:
        """Retrieves again only when the candidates have run out."""
        left = among.among(candidates.items)
        return left if len(left) else rank.best(scorer, among, wanted.candidate_count).items

    def sampled(among: ItemSet) -> Ints:
        return explore.draw(among, scorer, catalogue, wanted.candidate_count, rng)

    eligible = preferred | demoted if demoted else preferred
    picker = _Picker(catalogue, eligible, diversity)
    slots = min(int(explore_share * k + rng.random()), k)  # Stochastic rounding, so it is unbiased.
    items = picker.take(best, preferred, k - slots)
    explored = (
        picker.take(sampled, explore.launches(eligible, scorer, catalogue, now), slots)
        if slots
        else []
    )
    for tier in filter(None, (preferred, demoted)):
        for is_capped in (True, False):
            items += picker.take(best, tier, k - len(explored) - len(items), is_capped)
    length = len(items) + len(explored)
    for place, item in enumerate(explored, 1):  # Evenly spaced, ending at the last position.
        items.insert(place * length // len(explored) - 1, item)
    listed = np.array(items, np.int64)
    return Ranking(listed, rank.final_scores([scorer], listed)[0])


def _surplus_unsold(candidates: Ints, scorer: Scorer, eligible: ItemSet, k: int) -> ItemSet | None:
    """Items without events score by their attributes alone, so a whole range of them scores alike.

    Only the best few stay in a user's list, as long as there are others to fill it.
    """
    if scorer.model is None or scorer.kind is not QueryKind.USER:
        return None
    sold, most = scorer.model.with_events, max(int(_UNSOLD_SHARE * k), 1)
    if len(top := candidates[:k]) - len(sold.among(top)) <= most:
        return None
    unsold, fillers = eligible - sold, eligible & sold
    if scorer.boosts is not None:
        unsold -= ItemSet.where(scorer.boosts > 0)
        fillers -= ItemSet.where(scorer.boosts < 0)
    if len(fillers) < k - most:
        return None
    return unsold.discard(unsold.among(candidates)[:most])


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
