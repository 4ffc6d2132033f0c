"""Turns the learner's state into snapshots and bounded deltas, without leaving the device."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Ints
from ..ranking.model import TOWER, Delta
from .data.silence import bridge
from .learner import Learner
from .tensors import fetch_later, with_room

MAX_MOVED_ROWS = 2048  # In one delta, apart from items that are new or have new attributes.
_NEGLIGIBLE = 0.005  # Of a vector of length 1. Such a move waits until it adds up.

Draft = Callable[[], Delta]  # Holds copies, so any thread may finish it while training goes on.


class Publisher:
    """Keeps the vectors as servers have them, to know which rows have moved furthest from there."""

    def __init__(self, learner: Learner, version: int = 0) -> None:
        self.has_snapshot = False
        self._learner = learner
        self._version = version
        self._lineage = version + 1
        self._served = learner.network.items.rows[:0].half()
        self._size = self._events_counted = 0
        self._bridged = learner.memory.met[:0]

    def snapshot(self, positions: Ints, catalogue_version: int) -> Draft:
        everything = torch.arange(self._learner.memory.item_count, device=self._learner.device)
        self._learner.take_changes()
        self.has_snapshot = True
        vectors = self._learner.vectors(everything)
        return self._draft(everything, vectors, everything, positions, catalogue_version)

    def delta(self, positions: Ints, catalogue_version: int) -> Draft:
        assert self.has_snapshot, "a delta needs a snapshot to apply to"
        memory = self._learner.memory
        is_trained, is_placed = self._learner.take_changes()
        is_placed[self._size :] = True
        placed, trained = is_placed.nonzero()[:, 0], (is_trained & ~is_placed).nonzero()[:, 0]
        vectors = self._learner.vectors(trained)
        # NaN counts as furthest, so that a diverged row fails the model's check at once.
        distances = (vectors - self._served[trained]).norm(dim=1).nan_to_num(nan=torch.inf)
        furthest = distances.topk(min(MAX_MOVED_ROWS, int((distances > _NEGLIGIBLE).sum()))).indices
        return self._draft(
            torch.cat([placed, trained[furthest]]),
            torch.cat([self._learner.vectors(placed), vectors[furthest]]),
            torch.cat([placed, memory.items[self._events_counted : memory.size]]),
            positions,
            catalogue_version,
        )

    def _draft(
        self,
        moved: Tensor,
        vectors: Tensor,
        counted: Tensor,
        positions: Ints,
        catalogue_version: int,
    ) -> Draft:
        memory = self._learner.memory
        bridged, bridged_levels = bridge(memory)
        # Those that were bridged the last time may now be back at the memory's levels.
        counted = torch.cat([counted, self._bridged, bridged]).unique()
        self._bridged = bridged
        self._version += 1
        self._size, self._events_counted = memory.item_count, memory.size
        self._served = with_room(self._served, self._size)
        self._served[moved] = vectors.half()

        levels = memory.levels[counted]
        levels[torch.searchsorted(counted, bridged)] = bridged_levels
        rows = {"moved": moved, "vectors": vectors, "counted": counted, "levels": levels}
        fetch = fetch_later(rows | {TOWER + n: t for n, t in self._learner.tower_weights().items()})
        facts = {
            "version": self._version,
            "lineage": self._lineage,
            "published_at": time.time(),
            "positions": positions,
            "catalogue_version": catalogue_version,
            "size": memory.item_count,
            "clock": memory.clock,
        }
        return lambda: Delta.from_tensors(fetch() | {n: np.asarray(v) for n, v in facts.items()})
