"""The published model: what the trainer hands over, and what every final score comes from."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Doubles, Floats, Ints, Mask, Tensors, largest, with_room
from .events import History
from .tower import query
from .trend import NO_EVENTS, TREND_TERMS, served_counts

_TRENDING_PER_TERM = 32
_NEW_UNDER_USERS = 5
_NEW_FADED_TO = 0.9  # What a week leaves of an event at the slowest half-life.
TOWER = "tower."


class UnsoundModelError(Exception):
    """The model failed its checks and must not be served."""


@dataclass(frozen=True)
class Delta:
    """What changed since the previous version. A snapshot is a delta that holds every row."""

    version: int
    lineage: int  # Names the fit that the vectors descend from. Two fits share no vector space.
    published_at: float
    positions: Ints  # How many events of each partition have been learned.
    catalogue_version: int
    size: int
    clock: float
    tower: Tensors
    moved: Ints
    vectors: Floats  # One row for each moved item.
    counted: Ints
    levels: Doubles  # One row for each counted item.

    def check(self) -> None:
        weights = (self.vectors, *self.tower.values())
        if not (all(np.isfinite(w).all() for w in weights) and (self.levels < np.inf).all()):
            raise UnsoundModelError(f"model {self.version} has values that are not finite")

    def to_tensors(self) -> Tensors:
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "tower"}
        tower = {TOWER + name: weights for name, weights in self.tower.items()}
        return {name: np.asarray(value) for name, value in (plain | tower).items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        tower = {n.removeprefix(TOWER): t for n, t in tensors.items() if n.startswith(TOWER)}
        plain = {n: t if t.ndim else t.item() for n, t in tensors.items() if "." not in n}
        return cls(tower=tower, **plain)  # pyright: ignore[reportArgumentType]


class Model:
    """One row per item, its vector and then its log counts, so a score is one inner product.

    Successive versions share their rows, because a copy per delta would cost the whole table. A
    request that overlaps a patch may mix two neighbouring versions, which is harmless.
    """

    def __init__(self, delta: Delta, base: Self | None = None) -> None:
        delta.check()
        width = delta.vectors.shape[1] + TREND_TERMS
        rows = base._rows if base else np.zeros((0, width), np.float32)
        levels = base._levels if base else np.zeros((0, TREND_TERMS))
        self._rows: Floats = with_room(rows, delta.size)
        self._levels: Doubles = with_room(levels, delta.size, NO_EVENTS)
        self._levels[delta.counted] = delta.levels
        self.table = self._rows[: delta.size]
        self.vectors = self.table[:, :-TREND_TERMS]
        self.vectors[delta.moved] = delta.vectors
        self.table[:, -TREND_TERMS:] = served_counts(self._levels[: delta.size], delta.clock)
        self.version = delta.version
        self.lineage = delta.lineage
        self.published_at = delta.published_at
        self.positions = delta.positions
        self.catalogue_version = delta.catalogue_version
        self.size = delta.size
        self.clock = delta.clock
        self._tower = delta.tower

    def query(self, history: History, taste: Floats | None = None) -> Floats:
        return query(self._tower, self.vectors, history, self.clock, taste)

    def scores(self, query: Floats, items: Ints) -> Floats:
        if len(items) * 4 <= self.size:
            return self.rows(items) @ query
        # Scanning the table beats copying this much of it.
        return np.append(self.table @ query, self.average_row @ query)[items.clip(max=self.size)]

    def rows(self, items: Ints) -> Floats:
        """Items that the model has not met get the row of an average item."""
        if (met := items < self.size).all():
            return self.table[items]
        rows = np.tile(self.average_row, (len(items), 1))
        rows[met] = self.table[items[met]]
        return rows

    def is_new(self, items: Ints) -> Mask:
        """Whether each item has no events, or those of a few users in about the last week."""
        return self._is_new[items.clip(max=self.size)]

    @cached_property
    def has_events(self) -> Mask:
        return self._levels[: self.size, -1] > NO_EVENTS

    @cached_property
    def average_row(self) -> Floats:
        sample = self.table[:: 1 + self.size // 1024]
        return sample.sum(axis=0) / max(len(sample), 1)

    @cached_property
    def _is_new(self) -> Mask:
        faded, ever = np.expm1(self.table[:, -2:].T)
        is_fresh = (
            (ever < _NEW_UNDER_USERS - 0.5) & (faded > _NEW_FADED_TO * ever) & (self.clock > 0)
        )
        return np.append(is_fresh | ~self.has_events, True)

    @cached_property
    def trending(self) -> Ints:
        """The leaders at each half-life, whose scores move faster than an index is rebuilt."""
        terms = self.table[:, -TREND_TERMS:].T
        return np.unique(np.concatenate([largest(term, _TRENDING_PER_TERM) for term in terms]))
