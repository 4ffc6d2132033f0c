"""Bridges a long silence, such as that between an imported log and the first live event.

That one event would age every count to nothing, and leave no trend at all. So the trend from before
the silence is served on, and fades as new events take its place.
"""

import torch
from torch import Tensor

from .memory import Memory

_SILENCE_SECONDS = 3 * 86_400
_HALF_LIFE_EVENTS = 10
_BRIDGE_EVENTS = 150


def bridged_levels(memory: Memory) -> Tensor | None:
    """Every item's levels with the old trend added, or None if no silence has just ended."""
    first = max(memory.size - _BRIDGE_EVENTS, 0)
    silences = (memory.clocks[first : memory.size].diff() > _SILENCE_SECONDS).nonzero()[:, 0]
    if not len(silences):
        return None
    moment, items = first + 1 + silences[-1:], torch.arange(memory.item_count, device=memory.device)
    carried = memory.trend_at(moment, items)[0].double().expm1()
    carried *= 0.5 ** ((memory.size - int(moment)) / _HALF_LIFE_EVENTS) * (memory.rates > 0)
    return memory.levels[: memory.item_count].logaddexp(carried.log() + memory.rates * memory.clock)
