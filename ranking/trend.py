"""Decayed event counts per item, at several half-lives.

A count is kept as its level, log Σ exp(rate · time) over the item's events. Levels need no
upkeep as time passes and do not depend on the order of arrival, so a backfill never trends.
"""

import numpy as np

from .arrays import Doubles, Floats

_HOUR = 3600.0
HALF_LIVES_SECONDS = _HOUR * np.array([0.25, 1, 4, 16, 64, 256, 1024, np.inf])
RATES = np.log(2) / HALF_LIVES_SECONDS
TREND_TERMS = len(RATES)

NO_EVENTS = -np.inf  # The level of an item that nobody has touched.
DEAD = (
    -30
)  # A floor for log counts. It keeps them from the denormal range, where arithmetic crawls.
_QUIET, _QUIET_SAMPLE = 0.1, 4096
_JUST_BELOW = 0.95  # So that, all else being equal, an item with an event comes first.


def log_counts(levels: Doubles | Floats, clock: float | Doubles) -> Floats:
    """log(1 + decayed count) at each half-life, as of the newest event time that was counted."""
    decayed = (levels - np.multiply.outer(clock, RATES)).astype(np.float32)
    return np.log1p(np.exp(np.maximum(decayed, DEAD)))


def served_counts(levels: Doubles, clock: float) -> Floats:
    """Every item's log counts. One without events gets those of a quiet item that has some.

    Zero may lie far outside what the trend weights were learned on, and would bury or crown it.
    """
    counts, is_new = log_counts(levels, clock), levels[:, -1] == NO_EVENTS
    others = np.flatnonzero(~is_new)
    if len(others) and is_new.any():
        sample = others[:: 1 + len(others) // _QUIET_SAMPLE]
        counts[is_new] = _JUST_BELOW * np.quantile(counts[sample], _QUIET, axis=0, method="lower")
    return counts
