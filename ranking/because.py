"""What the ranker knows about a user and an item, in short sentences for Explain."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Doubles
from ..core.catalogue import Catalogue
from ..core.events import BOUGHT, UNDATED, History
from .features import NAMES
from .histories import pack, weigh
from .model import Model
from .shortlists import RECENCY, shortlist

_UNITS = {"month": 30 * 86_400, "week": 7 * 86_400, "day": 86_400, "hour": 3600}
_FEWEST_FOR_RHYTHM = 3
_OFTEN = 1.5  # A pair's weight. Each user adds up to 1.
_POPULAR = np.log(1.5)


def because(model: Model, catalogue: Catalogue, history: History, item: int) -> Iterator[str]:
    packed = pack([history], model.clock)
    is_own = packed.items == item
    is_bought = is_own & (packed.stages == BOUGHT)
    if is_own.any():
        verb, own = ("bought", is_bought) if is_bought.any() else ("used", is_own)
        times = packed.times[own][np.unique(packed.visits[own], return_index=True)[1]]
        yield f"{verb} {_how_often(times, int(own.sum()))}"

    recent, _, recency = weigh(packed, RECENCY)
    owners, following, weights = model.cooccurrence.near.entries(recent)
    if (pairs := np.flatnonzero((following == item) & (weights[:, 0] >= _OFTEN))).size:
        leads = weights[pairs, 0] * recency[owners[pairs], 1:].sum(axis=1)
        before = recent[owners[pairs[leads.argmax()]]]
        yield f"often follows {catalogue.titles[before] or catalogue.ids[before]}"

    def feature(name: str, own: History) -> float:
        alone = shortlist(model, [own], model.queries([history]), [np.array([item])])
        return alone.features.item(NAMES.index(name), 0)

    for tag in dict.fromkeys(history.context):
        if feature("context", history._replace(context=[tag])) > _POPULAR:
            yield f"popular with {tag}"
    if item in history.shown and feature("ignored", history):
        yield f"shown {np.count_nonzero(history.shown == item)} times, and never chosen"


def _how_often(visit_times: Doubles, events: int) -> str:
    gaps = np.diff(np.sort(visit_times[visit_times != UNDATED]))
    if len(gaps) + 1 < _FEWEST_FOR_RHYTHM:
        return "once before" if events == 1 else f"{events} times before"
    usual = np.median(gaps)
    unit = next((unit for unit, seconds in _UNITS.items() if usual > 0.9 * seconds), "hour")
    count = max(round(usual / _UNITS[unit]), 1)
    return f"every {unit}" if count == 1 else f"every {count} {unit}s"
