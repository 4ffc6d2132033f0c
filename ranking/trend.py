"""Decayed event counts per item, at several half-lives.

A count is kept as its level, log Σ exp(rate · time) over the item's events. Levels need no
upkeep as time passes and do not depend on the order of arrival, so a backfill never trends.
"""

import numpy as np

from ..core.arrays import Doubles, Floats

_HOUR = 3600.0
HALF_LIVES_SECONDS = _HOUR * np.array([0.25, 1, 4, 16, 64, 256, 1024, np.inf])
RATES = np.log(2) / HALF_LIVES_SECONDS
TREND_TERMS = len(RATES)

NO_EVENTS = -np.inf  # The level of an item that nobody has touched.
# A floor for log counts. It keeps them from the denormal range, where arithmetic crawls.
DEAD = -30


def log_counts(levels: Doubles | Floats, clock: float | Doubles) -> Floats:
    """log(1 + decayed count) at each half-life, as of the newest event time that was counted."""
    decayed = (levels - np.multiply.outer(clock, RATES)).astype(np.float32)
    return np.log1p(np.exp(np.maximum(decayed, DEAD)))
