"""Turns the learner's state into snapshots and bounded deltas, without leaving the device."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Ints
from ..ranking.model import Delta
from .data.item_rows import ItemRows
from .data.silence import served_levels
from .learner import Learner
from .tensors import fetch_later, pick, with_room

MAX_MOVED_ROWS = 2048  # In one delta, apart from items that are new or have new attributes.
_NEGLIGIBLE = 0.005  # Smaller moves wait until they add up.
_ROWS_AT_ONCE = 16_384  # Larger temporaries come from fresh pages each time.
NO_POSITIONS = np.zeros(0, np.int64)  # For a model that follows no streams.

Draft = Callable[[], Delta]  # Holds copies, so any thread may finish it while training goes on.


class DeltaMaker:
    """Keeps a copy of what is served, so that a delta holds only the rows that differ from it."""

    def __init__(
        self, learner: Learner, version: int = 0, generation: int = 0, rows: ItemRows | None = None
    ) -> None:
        """Without a generation to go on with, the first snapshot starts one."""
        self.has_snapshot = False
        self.generation = generation or version + 1
        self._rows = rows or ItemRows()
        self._learner = learner
        self._version = version
        self._embeddings = learner.network.items.rows[:0].half()
        self._levels = learner.buffer.levels[:0]
        self._size = 0

    def snapshot(self, positions: Ints, catalogue_version: int) -> Draft:
        everything = torch.arange(self._learner.buffer.item_count, device=self._learner.device)
        self._learner.take_changes()
        self.has_snapshot, self._levels = True, self._levels[:0]
        embeddings = self._learner.embeddings(everything)
        return self._draft(everything, embeddings, positions, catalogue_version)

    def delta(self, positions: Ints, catalogue_version: int) -> Draft:
        assert self.has_snapshot, "a delta needs a snapshot to apply to"
        is_trained, is_placed = self._learner.take_changes()
        is_placed[self._size :] = True
        placed, trained = is_placed.nonzero()[:, 0], (is_trained & ~is_placed).nonzero()[:, 0]
        distances = torch.cat([self._distances(block) for block in trained.split(_ROWS_AT_ONCE)])
        furthest = distances.topk(min(MAX_MOVED_ROWS, int((distances > _NEGLIGIBLE).sum()))).indices
        moved = torch.cat([placed, trained[furthest]])
        return self._draft(moved, self._learner.embeddings(moved), positions, catalogue_version)

    def _distances(self, items: Tensor) -> Tensor:
        """NaN counts as furthest, so that a diverged row fails the model's check at once."""
        moves = self._learner.embeddings(items).sub_(pick(self._embeddings, items))
        return moves.norm(dim=1).nan_to_num(nan=torch.inf)

    def _draft(
        self, moved: Tensor, embeddings: Tensor, positions: Ints, catalogue_version: int
    ) -> Draft:
        buffer = self._learner.buffer
        self._version += 1
        self._size = buffer.item_count
        self._embeddings = with_room(self._embeddings, self._size)
        self._levels = with_room(self._levels, self._size, torch.nan)  # Unequal to any level.

        levels = served_levels(buffer)
        counted = (levels != self._levels[: self._size]).any(dim=1).nonzero()[:, 0]
        levels = levels[counted]
        self._embeddings[moved], self._levels[counted] = embeddings.half(), levels
        rows = {"moved": moved, "embeddings": embeddings, "counted": counted, "levels": levels}
        fetch = fetch_later(
            rows | {f"tower.{n}": t for n, t in self._learner.tower_weights().items()}
        )
        self._rows.cover(self._size)
        numbers = self._rows.numbers
        facts = {
            "version": self._version,
            "generation": self.generation,
            "published_at": time.time(),
            "positions": positions,
            "catalogue_version": catalogue_version,
            "size": self._rows.size,
            "clock": buffer.clock,
        }

        def finish() -> Delta:
            tensors = fetch() | {name: np.asarray(value) for name, value in facts.items()}
            return Delta.from_tensors(
                tensors | {n: numbers[tensors[n]] for n in ("moved", "counted")}
            )

        return finish
