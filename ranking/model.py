"""The published model: what the trainer hands over, and what every final score comes from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import (
    NO_ITEMS,
    Doubles,
    Floats,
    Ints,
    Mask,
    Tensors,
    largest,
    part_of,
)
from ..core.events import History
from ..core.sets import ItemSet
from .cooccurrence import Cooccurrence
from .counts import Counts
from .histories import pack
from .item_table import ItemTable, Ranking
from .layout import BLANKNESS, TERMS
from .ranker import Ranker
from .selection import Quota, Walk, best, best_for_each
from .tower import Tower
from .trend import TREND_TERMS

_PARTS = "tower", "ranker", "cooccurrence"  # A file holds their tensors as `part.name`.
_MOST_WATCHED, _MOST_MOVERS = 16_384, 256
_MOVERS_HALF_LIFE_SECONDS = 60
_ROWS_AT_ONCE = 512  # They stay in the cache.


class UnsoundModelError(Exception):
    """The model failed its checks and must not be served."""


@dataclass(frozen=True)
class Delta:
    """What changed since the previous version. A snapshot is a delta that holds every row.

    A snapshot may leave items out, and holds the others in any order. They have no row until a
    delta moves or counts them. No delta takes a row away.
    """

    version: int
    generation: int  # The first version since the last fit or restart. An index serves only one.
    published_at: float
    positions: Ints  # How many events of each partition have been learned.
    catalogue_version: int
    size: int  # The highest item number, plus 1.
    clock: float
    tower: Tensors
    moved: Ints
    embeddings: Floats  # One row for each moved item.
    counted: Ints
    levels: Doubles  # One row for each counted item.
    ranker: Tensors = field(default_factory=dict)
    cooccurrence: Tensors = field(default_factory=dict)
    unfitted: int = 0  # How many of its events wait for a fit that is due.

    def check(self) -> None:
        weights = (self.embeddings, *self.tower.values(), *self.ranker.values())
        extremes = [extreme(initial=0) for w in weights for extreme in (w.min, w.max)]
        if not np.isfinite([*extremes, self.levels.max(initial=0)]).all():
            raise UnsoundModelError(f"model {self.version} has values that are not finite")
        for items in (self.moved, self.counted):
            if items.min(initial=0) < 0 or items.max(initial=-1) >= self.size:
                raise UnsoundModelError(f"model {self.version} has rows for unknown items")

    def to_tensors(self) -> Tensors:
        plain = {name: value for name, value in vars(self).items() if name not in _PARTS}
        parts = {f"{p}.{name}": t for p in _PARTS for name, t in getattr(self, p).items()}
        return {name: np.asarray(value) for name, value in (plain | parts).items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        plain = {n: t if t.ndim else t.item() for n, t in tensors.items() if "." not in n}
        return cls(**plain, **{part: part_of(tensors, part) for part in _PARTS})  # pyright: ignore[reportArgumentType]


class Model:
    """An item's row is laid out as in `layout.py`, so a score is one inner product.

    Without a base, the delta is a snapshot, and the model keeps its arrays. Later deltas write
    into them, but not into embeddings that it `shares` with other processes.

    Methods take and give item numbers. The arrays `numbers`, `blankness`, `counts`, `is_new` and
    `table` are indexed by slot, and have `row_count` entries.
    """

    def __init__(self, delta: Delta, base: Self | None = None, shares: bool = False) -> None:
        delta.check()
        self.version = delta.version
        self.generation = delta.generation
        self.published_at = delta.published_at
        self.positions = delta.positions
        self.catalogue_version = delta.catalogue_version
        self.size = delta.size
        self.clock = delta.clock
        self.unfitted = delta.unfitted
        self.width = delta.embeddings.shape[1] + TERMS
        self._tower = Tower(delta.tower, delta.embeddings.shape[1])
        self.ranker = Ranker.of(delta.ranker)
        cooccurrence = base.cooccurrence if base else Cooccurrence.empty()
        self.cooccurrence = cooccurrence.patched(delta.cooccurrence)

        changed = np.union1d(delta.moved, delta.counted) if base else delta.moved[:0]
        touched = changed[-_MOST_WATCHED:]  # A delta may touch every row.
        before = base.rows(touched) if base else 0
        if base:
            added = changed[~base.has_rows(changed)]
            self._table = base._table.patched(delta.size, added, delta.moved, delta.embeddings)
            self.items: ItemSet = base.items | ItemSet.of(added)  # Those that have a row.
        else:
            self.items = _snapshot_items(delta)
            self._table = ItemTable(delta.size, delta.moved, delta.embeddings, shares)
        self.row_count, self.numbers = self._table.size, self._table.numbers
        self.blankness, self.counts = self._table.blankness, self._table.counts
        self._counts = Counts(
            self.counts, delta.clock, self.slots(delta.counted), delta.levels, base and base._counts
        )
        slots = self.slots(changed) if base else np.arange(self.row_count)
        self._table.mark_blanks(slots, self._counts.has_events(slots))
        # An item is new if it has no events, or only those of a few users in about the last week.
        self.is_new = self._counts.is_new[: self.row_count]
        self._prior_row = np.zeros(self.width, np.float32)
        self._prior_row[BLANKNESS:] = 1, *self._counts.prior
        self._for_loops = self._table.for_loops(self._prior_row)
        sample = self.rows(self.numbers[:: 1 + self.row_count // 1024].copy())
        sample = sample[sample[:, BLANKNESS] == 0]
        self.average_row = sample.sum(axis=0) / max(len(sample), 1)
        self._movers = self._moved_most(touched, self.rows(touched) - before, base)
        # Items whose scores change faster than an index is rebuilt.
        self.fast_changing = np.union1d(self.numbers[self._counts.leaders], self._movers[0])

    def queries(self, histories: Sequence[History]) -> Floats:
        return self._tower.queries(pack(histories, self.clock), self._table, self.clock)

    def query(self, history: History) -> Floats:
        return self.queries([history])[0]

    def rows(self, items: Ints) -> Floats:
        """A copy. An item that has no row is a blank one without events."""
        return self._table.rows(items, self._prior_row)

    def slots(self, items: Ints) -> Ints:
        """`row_count` for an item that has no row: it is retired, or newer than the model."""
        return self._table.slots(items)

    def has_rows(self, items: Ints) -> Mask:
        return self.slots(items) < self.row_count

    def blanks_as_average(self, queries: Floats) -> Floats:
        """A copy of the queries, under which a blank item has about an average item's taste."""
        queries = queries.copy()
        queries[..., BLANKNESS] = queries[..., :BLANKNESS] @ self.average_row[:BLANKNESS]
        return queries

    @property
    def table(self) -> Floats:
        """A copy of every row."""
        return self.rows(self.numbers)

    def scores(self, queries: Floats, items: Ints) -> Floats:
        """For one query, or a row of scores for each of several."""
        blocks = (items[n : n + _ROWS_AT_ONCE] for n in range(0, len(items) or 1, _ROWS_AT_ONCE))
        return np.concatenate([queries @ self.rows(block).T for block in blocks], axis=-1)

    def best(
        self, query: Floats, items: Ints, k: int, boosts: Floats | None = None,
        quota: Quota | None = None, walk: Walk | None = None,
    ) -> Ranking:  # fmt: skip
        return best(self._for_loops, query, items, k, boosts, quota, walk)

    def best_for_each(self, queries: Floats, items: Iterable[Ints], k: int) -> list[Ranking]:
        return best_for_each(self._for_loops, queries, items, k)

    def sure_leaders(self, query: Floats, eligible: ItemSet) -> Ints:
        """For a pure trend query, eligible items that are sure to outscore all the others."""
        weights = query[-TREND_TERMS:]
        if np.count_nonzero(query[:-TREND_TERMS]) or (weights < 0).any() or not self.row_count:
            return NO_ITEMS
        leaders = self._counts.leaders
        are_sure = self.counts[leaders] @ weights > self._counts.thresholds @ weights
        return eligible.among(self.numbers[leaders[are_sure]])

    @cached_property
    def established(self) -> ItemSet:
        """The items that are not new."""
        return self.items.without(self.numbers[self.is_new])

    @cached_property
    def with_events(self) -> ItemSet:
        return self.items.without(self.numbers[~self._counts.has_events(slice(self.row_count))])

    def _moved_most(self, touched: Ints, moves: Floats, base: Self | None) -> tuple[Ints, Doubles]:
        """The items whose rows have lately moved furthest, and how far."""
        if base is None:
            return touched, np.zeros(0)
        faded = 0.5 ** (abs(self.published_at - base.published_at) / _MOVERS_HALF_LIFE_SECONDS)
        items, places = np.unique(np.append(base._movers[0], touched), return_inverse=True)
        lengths = np.append(base._movers[1] * faded, np.linalg.norm(moves, axis=1))
        furthest = largest(distances := np.bincount(places, lengths), _MOST_MOVERS)
        return items[furthest], distances[furthest].astype(np.float64)


def _snapshot_items(snapshot: Delta) -> ItemSet:
    items, counted = ItemSet.of(snapshot.moved), ItemSet.of(snapshot.counted)
    if not len(items & counted) == len(snapshot.moved) == len(snapshot.counted):
        raise UnsoundModelError(f"snapshot {snapshot.version} must move and count each item once")
    return items
