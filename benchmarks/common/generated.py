"""Logs of any size, with a long tail and a planted taste.

Items fall into niches of 500, and niches into 100 departments. Each item is tagged with its
department and with one of 100 brands, which say nothing of taste. A user has three niches, and
makes ten visits of five events. A tenth of the events ignore taste.
"""

import numpy as np

from tiderank.core.arrays import Ints
from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.evaluation.log import Log

NICHE_ITEMS, DEPARTMENTS, BRANDS = 500, 100, 100
VISITS, VISIT_EVENTS = 10, 5
USER_EVENTS = VISITS * VISIT_EVENTS
START = 1.7e9
_SPAN_SECONDS = 90 * 86_400
_FAVOURITES = (0.6, 0.3, 0.1)
_STRAY_SHARE = 0.1


def generated(item_count: int, user_count: int, seed: int = 0) -> Log:
    """Item n has the id `item-n`. A user may come back to an item."""
    rng, niche_count = np.random.default_rng(seed), item_count // NICHE_ITEMS
    shelves = rng.permutation(item_count).reshape(niche_count, NICHE_ITEMS)
    shape = user_count, VISITS, VISIT_EVENTS

    favourites = _long_tailed(rng, niche_count, (user_count, len(_FAVOURITES)))
    visited = np.take_along_axis(favourites, rng.choice(3, shape[:2], p=_FAVOURITES), axis=1)
    strays = _long_tailed(rng, niche_count, shape)
    niches = np.where(rng.random(shape) < _STRAY_SHARE, strays, visited[..., None])
    items = shelves[niches, _long_tailed(rng, NICHE_ITEMS, shape)].ravel()
    arrivals = START + rng.uniform(0, _SPAN_SECONDS, (*shape[:2], 1))
    times = (arrivals + rng.uniform(10, 120, shape).cumsum(axis=2)).round(3).ravel()
    events = Events(np.arange(user_count).repeat(USER_EVENTS), items, times)[np.argsort(times)]

    departments = np.argsort(shelves.ravel()) // NICHE_ITEMS % DEPARTMENTS
    tags = zip(departments.tolist(), rng.integers(0, BRANDS, item_count).tolist(), strict=True)
    catalogue = [
        Item(n, f"item-{n}", tags=(f"brand-{brand}", f"department-{department}"))
        for n, (department, brand) in enumerate(tags)
    ]
    every = np.ones(len(events), np.bool_)
    return Log(events, every, ~every, catalogue, [i.item_id for i in catalogue], repeats=False)


def _long_tailed(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> Ints:
    """Ranks under `count`, with chances that fall as 1 / (rank + 5)."""
    chances = 1 / (np.arange(count) + 5)
    return rng.choice(count, shape, p=chances / chances.sum())
