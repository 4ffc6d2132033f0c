"""Turns the learner's state into snapshots and bounded deltas."""

import secrets
import time

import numpy as np

from ..ranking.arrays import Floats, Ints, largest
from ..ranking.model import Delta, Model
from .learner import Learner
from .silence import bridged_levels

MAX_MOVED_ROWS = 2048  # In one delta, apart from items that are new or have new attributes.
_NEGLIGIBLE = 0.005  # Of a vector of length 1. Such a move waits until it adds up.


class Publisher:
    """Keeps the model as servers have it, to know which rows have moved furthest from there."""

    def __init__(self, learner: Learner, version: int = 0) -> None:
        self.model: Model | None = None
        self._learner = learner
        self._version = version
        self._lineage = secrets.randbits(62)
        self._events_counted = 0
        self._was_bridging = False

    def snapshot(self, positions: Ints, catalogue_version: int) -> Delta:
        everything = np.arange(self._learner.memory.item_count)
        self._learner.take_changes()
        vectors = self._learner.vectors(everything)
        snapshot = self._delta(everything, vectors, everything, positions, catalogue_version)
        self.model = Model(snapshot)
        return snapshot

    def delta(self, positions: Ints, catalogue_version: int) -> Delta:
        assert self.model, "a delta needs a snapshot to apply to"
        memory = self._learner.memory
        trained, described = self._learner.take_changes()
        placed = np.union1d(described, np.arange(self.model.size, memory.item_count))
        trained = np.setdiff1d(trained, placed, assume_unique=True)
        vectors = self._learner.vectors(trained)
        # NaN counts as furthest, so that a diverged row fails the model's check at once.
        distances = np.linalg.norm(vectors - self.model.vectors[trained], axis=1)
        distances = np.nan_to_num(distances, nan=np.inf)
        furthest = largest(distances, min(MAX_MOVED_ROWS, int((distances > _NEGLIGIBLE).sum())))
        delta = self._delta(
            np.concatenate([placed, trained[furthest]]),
            np.concatenate([self._learner.vectors(placed), vectors[furthest]]),
            np.unique(memory.items[self._events_counted : memory.size]).astype(np.int64),
            positions,
            catalogue_version,
        )
        self.model = Model(delta, self.model)
        return delta

    def _delta(
        self, moved: Ints, vectors: Floats, counted: Ints, positions: Ints, catalogue_version: int
    ) -> Delta:
        memory = self._learner.memory
        bridged = bridged_levels(memory)
        if bridged is not None or self._was_bridging:
            counted = np.arange(memory.item_count)
        self._was_bridging = bridged is not None
        self._version += 1
        self._events_counted = memory.size
        return Delta(
            version=self._version,
            lineage=self._lineage,
            published_at=time.time(),
            positions=positions,
            catalogue_version=catalogue_version,
            size=memory.item_count,
            clock=memory.clock,
            tower=self._learner.tower_weights(),
            moved=moved,
            vectors=vectors,
            counted=counted,
            levels=memory.levels[counted] if bridged is None else bridged,
        )
