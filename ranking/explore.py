"""Exploration: which items are new, and the draw among them."""

import numpy as np

from ..core.arrays import Doubles, Ints, largest
from ..core.catalogue import Catalogue
from ..core.sets import ItemSet
from .retrieve import Scorer

_NEWEST = 1000
_NEW_FOR_SECONDS = 30 * 86_400
_BATCH_GAP_SECONDS = 1


def launches(eligible: ItemSet, scorer: Scorer, catalogue: Catalogue, now: float) -> ItemSet:
    """The newest items with few users, unless they are buried. An unknown age counts as new."""
    new = eligible - scorer.model.established if scorer.model else eligible
    if scorer.boosts is not None:
        new = new - ItemSet.where(scorer.boosts < 0)
    items = new.members()[::-1]  # Of equal arrivals, the later item counts as the newer.
    items = items[largest(catalogue.arrivals(items), _NEWEST)]
    arrivals = catalogue.arrivals(items)
    return ItemSet.of(items[(arrivals == 0) | (arrivals > now - _NEW_FOR_SECONDS)])


def draw(
    among: ItemSet, scorer: Scorer, catalogue: Catalogue, count: int, rng: np.random.Generator
) -> Ints:
    """Gumbel top-k: an item's chance grows with its score, and falls with its place in the queue.

    So a few launches get the draws, and not the unsold stock that came with the first import.
    """
    items = among.members()
    # At their own scores, blank items would never be drawn.
    query = scorer.model.blanks_as_average(scorer.query) if scorer.model else scorer.query
    scores = scorer._replace(query=query).scores(items)
    odds = scores - 2 * np.log(_as_new_or_newer(catalogue.arrivals(items)))
    return items[largest(odds + rng.gumbel(size=len(items)), count)]


def _as_new_or_newer(arrivals: Doubles) -> Ints:
    """For each item, how many came in its batch or later."""
    in_order = np.sort(arrivals)
    starts = np.flatnonzero(np.diff(in_order, prepend=-np.inf) > _BATCH_GAP_SECONDS)
    return len(arrivals) - starts[np.searchsorted(in_order[starts], arrivals, "right") - 1]
