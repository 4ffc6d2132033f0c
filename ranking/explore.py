"""Exploration: which items are new, and the draw among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Doubles, Floats, Ints, largest
from ..core.catalogue import Catalogue
from ..core.compiled import compiled
from ..core.sets import ItemSet
from .retrieve import Scorer

_NEWEST = 1000
_NEW_FOR_SECONDS = 30 * 86_400
_BATCH_GAP_SECONDS = 1
_TINY = np.float32(1e-30)


class Draw(NamedTuple):
    slots: int  # The list's places for new items.
    items: Ints  # In the order in which they were drawn.
    among: Ints
    again: Callable[[Ints], Ints]  # For when all of `items` are taken or capped.


NO_DRAW = Draw(0, NO_ITEMS, NO_ITEMS, lambda items: items)


def draw(
    eligible: ItemSet, scorer: Scorer, catalogue: Catalogue, now: float, slots: int, count: int,
    rng: np.random.Generator,
) -> Draw:  # fmt: skip
    """Gumbel top-k: an item's chance grows with its score, and falls with its place in the queue.

    So a few launches get the draws, and not the unsold stock that came with the first import.
    """
    model, _, query, _, boosts, *_ = scorer

    def among(items: Ints) -> Ints:
        arrivals = catalogue.arrivals(items)
        noise = rng.standard_exponential(len(items), np.float32)
        _scale_by_queue(arrivals, arrivals.argsort(kind="stable"), noise)
        odds = boosts.of(items) - np.log(noise) if boosts else -np.log(noise)
        if not model:
            return items[largest(odds, count)]
        # At their own scores, blank items would never be drawn.
        return model.best(model.blanks_as_average(query), items, count, odds).items

    new = eligible - model.established if model else eligible
    if boosts and (buried := boosts.lowered()):
        new = new - buried
    launches = catalogue.newest(new, _NEWEST, since=now - _NEW_FOR_SECONDS)
    return Draw(slots, among(launches), launches, among)


@compiled
def _scale_by_queue(arrivals: Doubles, order: Ints, noise: Floats) -> None:
    """By the square of how many items came in the same batch or later."""
    later, last = 0, -np.inf
    for rank, place in enumerate(order):
        later = len(order) - rank if arrivals[place] - last > _BATCH_GAP_SECONDS else later
        noise[place], last = (noise[place] + _TINY) * later * later, arrivals[place]
