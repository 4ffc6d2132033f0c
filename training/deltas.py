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
_NEGLIGIBLE = 0.005  # Smaller moves wait until they add up.

Draft = Callable[[], Delta]  # Holds copies, so any thread may finish it while training goes on.


class DeltaMaker:
    """Keeps a copy of the served embeddings, so that a delta holds the rows that moved most."""

    def __init__(self, learner: Learner, version: int = 0) -> None:
        self.has_snapshot = False
        self._learner = learner
        self._version = version
        self._generation = version + 1
        self._served = learner.network.items.rows[:0].half()
        self._size = self._events_counted = 0
        self._bridged = learner.buffer.active_items[:0]

    def snapshot(self, positions: Ints, catalogue_version: int) -> Draft:
        everything = torch.arange(self._learner.buffer.item_count, device=self._learner.device)
        self._learner.take_changes()
        self.has_snapshot = True
        embeddings = self._learner.embeddings(everything)
        return self._draft(everything, embeddings, everything, positions, catalogue_version)

    def delta(self, positions: Ints, catalogue_version: int) -> Draft:
        assert self.has_snapshot, "a delta needs a snapshot to apply to"
        buffer = self._learner.buffer
        is_trained, is_placed = self._learner.take_changes()
        is_placed[self._size :] = True
        placed, trained = is_placed.nonzero()[:, 0], (is_trained & ~is_placed).nonzero()[:, 0]
        embeddings = self._learner.embeddings(trained)
        # NaN counts as furthest, so that a diverged row fails the model's check at once.
        distances = (embeddings - self._served[trained]).norm(dim=1).nan_to_num(nan=torch.inf)
        furthest = distances.topk(min(MAX_MOVED_ROWS, int((distances > _NEGLIGIBLE).sum()))).indices
        return self._draft(
            torch.cat([placed, trained[furthest]]),
            torch.cat([self._learner.embeddings(placed), embeddings[furthest]]),
            torch.cat([placed, buffer.items[self._events_counted : buffer.size]]),
            positions,
            catalogue_version,
        )

    def _draft(
        self,
        moved: Tensor,
        embeddings: Tensor,
        counted: Tensor,
        positions: Ints,
        catalogue_version: int,
    ) -> Draft:
        buffer = self._learner.buffer
        bridged, bridged_levels = bridge(buffer)
        # Items bridged in the last delta may now be back at the replay buffer's levels.
        counted = torch.cat([counted, self._bridged, bridged]).unique()
        self._bridged = bridged
        self._version += 1
        self._size, self._events_counted = buffer.item_count, buffer.size
        self._served = with_room(self._served, self._size)
        self._served[moved] = embeddings.half()

        levels = buffer.levels[counted]
        levels[torch.searchsorted(counted, bridged)] = bridged_levels
        rows = {"moved": moved, "embeddings": embeddings, "counted": counted, "levels": levels}
        fetch = fetch_later(rows | {TOWER + n: t for n, t in self._learner.tower_weights().items()})
        facts = {
            "version": self._version,
            "generation": self._generation,
            "published_at": time.time(),
            "positions": positions,
            "catalogue_version": catalogue_version,
            "size": buffer.item_count,
            "clock": buffer.clock,
        }
        return lambda: Delta.from_tensors(fetch() | {n: np.asarray(v) for n, v in facts.items()})
