"""The order of a list: by score, then as diversity and exploration ask. No item is dropped."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Ints, largest
from ..core.catalogue import Catalogue
from ..core.sets import ItemSet, ItemSets
from .item_table import Ranking
from .retrieve import Scorer, best_for_each

_NEWEST_EXPLORED = 1000
_SPARE_FOR_CAPS = 100

Best = Callable[[ItemSet, int], Ints]


class Diversity(NamedTuple):
    max_per_tag: int
    tag_prefix: str = ""


class Arrangement(NamedTuple):
    k: int
    diversity: Diversity | None = None
    explore_share: float = 0


def arrange_each(
    scorers: Sequence[Scorer],
    catalogue: Catalogue,
    eligible: ItemSets,
    wanted: Sequence[Arrangement],
    rng: np.random.Generator,
) -> list[Ranking]:
    """For scorers of one model. The lists that go by its scores alone share their search."""
    model, index, by_length = scorers[0].model, scorers[0].search, defaultdict(list)
    for place, (k, diversity, explore_share) in enumerate(wanted):
        if scorers[place].boosts is None and not diversity and not explore_share:
            by_length[k].append(place)
    rankings: dict[int, Ranking] = {}
    if model:
        for k, places in by_length.items():
            queries = np.array([scorers[place].query for place in places])
            found = best_for_each(model, index, queries, eligible.only(places), k)
            rankings |= zip(places, found, strict=True)
    return [
        rankings.get(place) or arrange(scorer, catalogue, eligible[place], wanted[place], rng)
        for place, scorer in enumerate(scorers)
    ]


def arrange(
    scorer: Scorer,
    catalogue: Catalogue,
    eligible: ItemSet,
    wanted: Arrangement,
    rng: np.random.Generator,
    last: ItemSet | None = None,
) -> Ranking:
    """Exactly min(k, eligible) items. Those marked `last` come only after all the others."""
    if last is None and not wanted.diversity and not wanted.explore_share:
        return scorer.best(eligible, wanted.k)
    picker = _Picker(catalogue, eligible, wanted.diversity)

    def best(among: ItemSet, count: int) -> Ints:
        return scorer.best(among, count).items

    def lucky(among: ItemSet, count: int) -> Ints:
        """A draw in which an item's chance grows with its score."""
        newest = among.members()[-_NEWEST_EXPLORED:]
        scores = scorer.scores(newest, blanks_as_average=True)  # Or they would get no chance.
        return newest[largest(scores + rng.gumbel(size=len(newest)), count)]

    slots = min(int(wanted.explore_share * wanted.k + rng.random()), wanted.k)  # Right on average.
    tiers = [eligible] if last is None else [eligible - last, last]
    items = picker.capped(best, tiers[0], wanted.k - slots)
    explored = picker.capped(lucky, _explorable(scorer, eligible), slots) if slots else []
    for tier in tiers:
        for pick in (picker.capped, picker.uncapped):
            items += pick(best, tier, wanted.k - len(explored) - len(items))
    length = len(items) + len(explored)
    for place, item in enumerate(explored, 1):  # At even steps, ending on the last place.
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

    def capped(self, best: Best, tier: ItemSet, count: int) -> list[int]:
        """A full tag's items are masked, so the search goes on however many of them lead."""
        picked: list[int] = []
        while self._diversity and len(picked) < count:
            candidates = best((self._left & tier) - self._over_caps, 2 * count + _SPARE_FOR_CAPS)
            if not len(candidates):
                break
            for item in candidates.tolist():
                if len(picked) < count and item not in self._over_caps:
                    picked.append(item)
                    self._take(item, self._diversity)
        return picked if self._diversity else self.uncapped(best, tier, count)

    def uncapped(self, best: Best, tier: ItemSet, count: int) -> list[int]:
        picked = best(self._left & tier, count) if count else NO_ITEMS
        self._left.discard(picked)
        return picked.tolist()

    def _take(self, item: int, diversity: Diversity) -> None:
        self._left.put(item, False)
        for tag in self._catalogue.item(item).tags:
            self._counts[tag] += 1
            if self._counts[tag] == diversity.max_per_tag and tag.startswith(diversity.tag_prefix):
                self._over_caps |= self._catalogue.tagged(tag)
