"""Complements: what is bought in the same visit as some items."""

import numpy as np

from ..core.arrays import Floats, Ints, largest
from .item_table import Ranking
from .model import Model

_MOST_COMPLEMENTS = 200
_SHRINKAGE = 5


def complements(model: Model, items: Ints) -> Ranking:
    """With strengths up to 1."""
    found, strengths = _strengths(model, items)
    sums = strengths
    if len(items) > 1:
        found, places = np.unique(found, return_inverse=True)
        sums = np.bincount(places, strengths)
    sums[np.isin(found, items, kind="sort")] = 0
    sums[~model.has_rows(found)] = 0  # Retired, or from a newer version, which shares the table.
    best = largest(sums, min(int(np.count_nonzero(sums)), _MOST_COMPLEMENTS))
    return Ranking(found[best], (sums[best] / sums.max(initial=0)).astype(np.float32))


def _strengths(model: Model, items: Ints) -> tuple[Ints, Floats]:
    """Each item's strongest complement gets 1, so that no item of a basket fills the list alone."""
    counts = model.cooccurrence
    # A log without purchases can only tell what is used together.
    table = counts.together if counts.together.used else counts.near
    owners, found, weights = table.entries(items)
    # As in a cosine, so that a bestseller is no complement of everything.
    strengths = weights.sum(axis=1) / np.sqrt(table.totals_of(found)[:, 0] + _SHRINKAGE)
    np.maximum.at(strongest := np.zeros(len(items), np.float32), owners, strengths)
    return found, strengths / strongest[owners]
