"""Bridges a long silence, such as that between an imported log and the first live event.

That one event would age every count to nothing, and leave no trend at all. So the trend from before
the silence is served on, and fades as new events take its place.
"""

import numpy as np

from ..ranking.arrays import Doubles
from ..ranking.trend import RATES
from .memory import Memory

_SILENCE_SECONDS = 3 * 86_400
_HALF_LIFE_EVENTS = 10
_BRIDGE_EVENTS = 150


def bridged_levels(memory: Memory) -> Doubles | None:
    """Every item's levels with the old trend added, or None if no silence has just ended."""
    moments = np.arange(max(memory.size - _BRIDGE_EVENTS, 1), memory.size + 1)
    silent = moments[:-1][np.diff(memory.clock_at(moments)) > _SILENCE_SECONDS]
    if not len(silent):
        return None
    carried = np.expm1(memory.trend_at(silent[-1:], np.arange(memory.item_count))[0], dtype=float)
    carried *= 0.5 ** ((memory.size - silent[-1]) / _HALF_LIFE_EVENTS) * (RATES > 0)
    with np.errstate(divide="ignore"):
        added = np.log(carried) + RATES * memory.clock
    return np.logaddexp(memory.levels[: memory.item_count], added)
