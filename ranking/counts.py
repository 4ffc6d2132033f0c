"""The served trend features: every item's log counts, kept current at a bounded cost."""

from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import Doubles, Floats, Ints, Mask, largest, with_room
from .trend import NO_EVENTS, TREND_TERMS, log_counts

TRUSTED_USERS = 4  # An item's learned signal is ignored at one user, and fully trusted from here.

_LEADERS_PER_TERM = 32
_NEW_UNDER_USERS = 5
_NEW_FADED_TO = 0.9  # An event's weight after a week, at the slowest finite half-life.
_QUIET, _QUIET_SAMPLE = 0.1, 4096
_JUST_BELOW = 0.95  # So that, all else being equal, an item with an event comes first.

# Decaying the counts touches the whole table, so a large table's clock advances in steps.
_STEPPED_FROM_ITEMS = 10_000
_STEP_SECONDS_PER_ITEM, _LONGEST_STEP_SECONDS = 1e-4, 60
_ROWS_AT_ONCE = 8192


class Counts:
    """Writes the counts into the table that it is given, which successive versions share.

    It knows an item only by its slot.
    """

    def __init__(
        self, table: Floats, clock: float, counted: Ints, levels: Doubles, base: Self | None
    ) -> None:
        size = len(table)
        self._table = table
        if base is None:
            is_in_order = np.array_equal(counted, np.arange(size))  # Then workers share one copy.
            self._levels = levels if is_in_order else levels[counted.argsort()]
            self.is_new = np.ones(size, np.bool_)
        else:
            self._levels = with_room(base._levels, size, NO_EVENTS)
            self._levels[counted] = levels
            self.is_new: Mask = with_room(base.is_new, size, True)

        step = min(size * _STEP_SECONDS_PER_ITEM, _LONGEST_STEP_SECONDS)
        if base and size > _STEPPED_FROM_ITEMS and abs(clock - base._clock) <= step:
            self._clock, self._quiet = base._clock, base._quiet
            changed = np.concatenate([counted, np.arange(len(base._table), size)])
            self._count(changed)
            self.leaders = self._leaders(np.union1d(base.leaders, changed))
        else:
            self._clock, self._quiet = clock, _quiet_counts(self._levels[:size], clock)
            blocks = np.array_split(np.arange(size), 1 + size // _ROWS_AT_ONCE)
            for block in blocks:
                self._count(block)
            self.leaders = self._leaders(np.concatenate([self._leaders(b) for b in blocks]))

    @cached_property
    def thresholds(self) -> Floats:
        """Per half-life, an upper bound on the count of any item that is not among the leaders."""
        return np.sort(self._table[self.leaders], axis=0)[-_LEADERS_PER_TERM:].min(axis=0)

    @property
    def prior(self) -> Floats:
        """The log counts of an item without events."""
        return (_JUST_BELOW * self._quiet).astype(np.float32)

    def has_events(self, slots: Ints | slice) -> Mask:
        return self._levels[slots, -1] > NO_EVENTS

    def _count(self, slots: Ints) -> None:
        levels = self._levels[slots]
        counts, is_cold = log_counts(levels, self._clock), levels[:, -1] == NO_EVENTS
        faded, ever = np.expm1(counts[:, -2:].T)
        is_fresh = (ever < _NEW_UNDER_USERS - 0.5) & (faded > _NEW_FADED_TO * ever)
        # One user's fresh event is no trend, though on a news site it looks like the start of one.
        doubt = np.clip((TRUSTED_USERS - ever.round()) / (TRUSTED_USERS - 1), 0, 1)
        counts[:, :-1] -= doubt[:, None] * np.maximum(counts - self._quiet, 0)[:, :-1]
        counts[is_cold] = self.prior
        self._table[slots], self.is_new[slots] = counts, is_cold | is_fresh & (self._clock > 0)

    def _leaders(self, slots: Ints) -> Ints:
        """Of these slots, those with the highest counts at each half-life."""
        terms = np.ascontiguousarray(self._table[slots].T)
        return slots[np.unique(np.concatenate([largest(t, _LEADERS_PER_TERM) for t in terms]))]


def _quiet_counts(levels: Doubles, clock: float) -> Floats:
    """The prior for an item with few events or none: a low quantile of the counts of the others.

    Zero may lie far outside the range that the trend weights were trained on, and rank it wildly.
    """
    active = np.flatnonzero(levels[:, -1] > NO_EVENTS)
    if not len(active):
        return log_counts(np.full(TREND_TERMS, NO_EVENTS), clock)
    counts = log_counts(levels[active[:: 1 + len(active) // _QUIET_SAMPLE]], clock)
    return np.quantile(counts, _QUIET, axis=0, method="lower")
