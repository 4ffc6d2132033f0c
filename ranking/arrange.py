"""The last stage: paging, diversity and exploration. None of them makes a list shorter."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Ints
from ..core.catalogue import Catalogue
from ..core.sets import ItemSet
from . import explore, rank
from .explore import NO_DRAW, Draw
from .item_table import Ranking
from .retrieve import QueryKind, Scorer
from .selection import Quota

_CAPS_DEEP = 4  # Retrieval takes this many times each tag's cap, for the ranker to choose from.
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
        return len(self.earlier) + self.k * (_CAPS_DEEP if self.diversity else 1)

    def limited(self, scorer: Scorer, catalogue: Catalogue) -> Scorer:
        """Otherwise a user's favourite tag would fill all the candidates."""
        if not self.diversity:
            return scorer
        most = len(self.earlier) + _CAPS_DEEP * self.diversity.max_per_tag
        return scorer._replace(quota=Quota(most, catalogue.tag_groups(self.diversity.tag_prefix)))

    def has_more(self, eligible: ItemSet, listed: Ints) -> bool:
        return len(eligible.without(self.earlier) if len(self.earlier) else eligible) > len(listed)


def draw_for(
    wanted: Arrangement, scorer: Scorer, eligible: ItemSet, catalogue: Catalogue, now: float,
    rng: np.random.Generator,
) -> Draw:  # fmt: skip
    """Comes before the ranker, so that it scores the drawn items with the others."""
    k, diversity, share, earlier = wanted
    if not (slots := min(int(share * k + rng.random()), k)):  # Stochastic rounding is unbiased.
        return NO_DRAW
    among = eligible.without(earlier) if len(earlier) else eligible
    count = slots * (2 + 2 * _CAPS_DEEP * bool(diversity))
    return explore.draw(among, scorer, catalogue, now, slots, count, rng)


def arrange(
    candidates: Ranking,
    draw: Draw,
    scorer: Scorer,
    catalogue: Catalogue,
    preferred: ItemSet,
    demoted: ItemSet | None,
    wanted: Arrangement,
) -> Ranking:
    """Exactly min(k, eligible) items. The candidates are the best of the preferred ones."""
    k, diversity, _, earlier = wanted
    if len(earlier):
        preferred, demoted = preferred.without(earlier), demoted and demoted.without(earlier)
        is_left = ~np.isin(candidates.items, earlier)
        candidates = Ranking(candidates.items[is_left], candidates.scores[is_left])
    if surplus := _surplus_unsold(candidates.items, scorer, preferred, k):
        preferred, demoted = preferred - surplus, demoted | surplus if demoted else surplus
    elif not (diversity or draw.slots or (demoted and len(candidates.items) < k)):
        return Ranking(candidates.items[:k], candidates.scores[:k])

    scores = dict(zip(candidates.items.tolist(), candidates.scores.tolist(), strict=True))
    picker = _Picker(catalogue, diversity, scorer.quota)

    def best(tier: ItemSet, count: int, is_capped: bool = True) -> list[int]:
        """Retrieves again only when the candidates have run out."""
        own = scorer if is_capped else scorer._replace(quota=None)

        def more(among: ItemSet) -> Ints:
            found = rank.best(own, among, wanted.candidate_count)
            scores.update(zip(found.items.tolist(), found.scores.tolist(), strict=True))
            return found.items

        first = tier.among(candidates.items) if own.quota is scorer.quota else NO_ITEMS
        return picker.take(first, more, lambda: tier, count, is_capped)

    items = best(preferred, k - draw.slots)
    explored = picker.take(
        draw.items,
        lambda left: draw.again(left.members()),
        lambda: ItemSet.of(draw.among),
        draw.slots,
    )
    for tier, is_capped in product(filter(None, (preferred, demoted)), (True, False)):
        if lacking := k - len(explored) - len(items):
            items += best(tier, lacking, is_capped)
    length = len(items) + len(explored)
    for place, item in enumerate(explored, 1):  # Evenly spaced, ending at the last position.
        items.insert(place * length // len(explored) - 1, item)
    if unscored := [item for item in explored if item not in scores]:
        (own,) = rank.final_scores([scorer], np.array(unscored))
        scores.update(zip(unscored, own.tolist(), strict=True))
    return Ranking(np.array(items, np.int64), np.array([scores[i] for i in items], np.float32))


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
        unsold -= scorer.boosts.raised()
        fillers -= scorer.boosts.lowered()
    if len(fillers) < k - most:
        return None
    return unsold.discard(unsold.among(candidates)[:most])


class _Picker:
    """Takes each item once, and counts the tags of those that it has taken."""

    def __init__(
        self, catalogue: Catalogue, diversity: Diversity | None, quota: Quota | None
    ) -> None:
        self._catalogue = catalogue
        self._groups = quota.groups if quota else np.zeros(1, np.int32)
        self._capped_groups: set[int] = set()
        self._diversity = diversity
        self._taken: set[int] = set()
        self._counts: dict[str, int] = {}
        self._full: set[str] = set()  # The tags that are at their cap.

    def take(
        self,
        proposed: Ints,
        more: Source,
        tier: Callable[[], ItemSet],
        count: int,
        is_capped: bool = True,
    ) -> list[int]:
        """Items with a tag at its cap are passed over, however well they score."""
        taken: list[int] = []
        while len(taken) < count:
            groups = self._groups.take(proposed, mode="clip").tolist()
            for item, group in zip(proposed.tolist(), groups, strict=True):
                if item in self._taken or (is_capped and group in self._capped_groups):
                    continue
                if not self._admit(item, is_capped):
                    if group:  # The others in it have the same capped tags.
                        self._capped_groups.add(group)
                    continue
                taken.append(item)
                if len(taken) == count:
                    return taken
            left = tier().without(np.array([*self._taken], np.int64))
            for tag in self._full if is_capped else ():
                left.drop(self._catalogue.tagged(tag))
            if not left:
                break
            proposed = more(left)
        return taken

    def _admit(self, item: int, is_capped: bool) -> bool:
        if self._diversity:
            (cap, prefix), tags = self._diversity, self._catalogue.tags_of(item)
            if is_capped and not self._full.isdisjoint(tags):
                return False
            for tag in tags:
                self._counts[tag] = count = self._counts.get(tag, 0) + 1
                if count == cap and tag.startswith(prefix):
                    self._full.add(tag)
        self._taken.add(item)
        return True
