"""From positions in the memory to the tensors of one step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ranking.arrays import Floats, Ints, Mask, with_room
from ..ranking.tower import POOLING, SPANS, WINDOW, context
from .losses import Contest
from .memory import Memory
from .settings import Tower

GROUP = 64  # Examples that are near enough in time to share one view of the trend.
_OWN_ITEMS = 1000  # How many of a user's newest items are excused from being rivals.


class Examples(NamedTuple):
    """Events to predict, in groups."""

    positions: Ints  # [groups, GROUP]. -1 pads a short group.
    moments: Ints  # For each group, how many events its trend counts.
    unseen: Mask  # For each group, whether the model meets it for the first time.
    horizon: int  # Events from this position on are held out, or yet to be learned.


class Bags(NamedTuple):
    """Weighted sums of rows, in the form that `embedding_bag` takes."""

    rows: Tensor
    offsets: Tensor
    weights: Tensor

    @staticmethod
    def of(rows: Ints, sizes: Ints, weights: Floats, device: torch.device) -> "Bags":
        arrays = rows, np.cumsum(sizes) - sizes, weights.astype(np.float32)
        return Bags(*(torch.from_numpy(array).to(device) for array in arrays))

    def sums(self, table: Tensor) -> Tensor:
        return torch.nn.functional.embedding_bag(
            self.rows, table, self.offsets, mode="sum", per_sample_weights=self.weights
        )


@dataclass(frozen=True)
class Batch:
    items: Ints  # Every item of the step, once: the rivals, then those that are only in histories.
    pools: Bags  # Sums of those items: all the examples' first pool, then their second, and so on.
    users: Tensor
    context: Tensor
    trend: Tensor  # [groups, rivals, terms]
    contest: Contest
    real: Tensor  # False for padding.
    unseen: Tensor


def sample_subset(
    targets: Ints, items: Ints, size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The rivals of a batch, and how many of the items each stands for. A size of 0 takes all.

    The batch's targets are the likeliest rivals of one another, so each is present and stands for
    itself. A uniform draw without replacement stands for the rest, which keeps the sum unbiased.
    """
    certain = np.unique(targets)
    wanted = min(len(certain) + size if size else len(items), len(items))
    drawn = rng.choice(items, wanted, replace=False)
    drawn = drawn[~np.isin(drawn, certain)][: size or None]
    stands_for = np.ones(len(certain) + len(drawn), np.float32)
    stands_for[len(certain) :] = (len(items) - len(certain)) / max(len(drawn), 1)
    return np.concatenate([certain, drawn]), stands_for


class Batcher:
    def __init__(
        self, memory: Memory, subset_size: int, tower: Tower, device: torch.device
    ) -> None:
        self._memory = memory
        self._reads_history = tower == "history"
        self._subset_size = subset_size
        self._device = device
        self._slots: Ints = np.zeros(0, np.int64)  # Scratch: an item's place in the batch.

    def batch(self, examples: Examples, rng: np.random.Generator, thinning: float = 0) -> Batch:
        """`thinning` is the chance that an event is left out of a history, as a regulariser."""
        memory = self._memory
        real = examples.positions >= 0
        positions = np.where(real, examples.positions, examples.positions[:, :1]).ravel()
        targets = memory.items[positions].astype(np.int64)
        # An item without events is no rival: nobody passed it over, for all that we know.
        rivals, stands_for = sample_subset(
            targets, memory.items_with_events, self._subset_size, rng
        )
        users = memory.users[positions].astype(np.int64)
        if self._reads_history:
            depths = memory.depths[positions].astype(np.int64)
        else:  # A user's vector stands for all of their events, earlier or later.
            depths = memory.depths_at(users, examples.horizon)
        rows, ages, earlier = memory.histories(users, depths, _OWN_ITEMS)
        past_items = memory.items[earlier]
        kept = (ages == 0) | (rng.random(len(ages), np.float32) >= thinning)
        kept &= (ages < WINDOW) & self._reads_history
        items = self._assign_slots(rivals, past_items, kept)
        slots = self._slots[past_items]
        own = (slots >= 0) & (slots < len(rivals))

        latest = np.zeros((2, len(positions)))
        latest[ages[ages < 2], rows[ages < 2]] = memory.times[earlier[ages < 2]]
        clocks = np.repeat(memory.clock_at(examples.moments), GROUP)
        contest = self._slots[targets], stands_for, rows[own], slots[own]
        return Batch(
            items=items,
            pools=self._pools(len(positions), rows[kept], ages[kept], slots[kept]),
            users=self._tensor(users),
            context=self._tensor(context(depths, latest[0], latest[1], clocks)),
            trend=self._tensor(memory.trend_at(examples.moments, rivals)),
            contest=Contest(*map(self._tensor, contest)),
            real=self._tensor(real.ravel()),
            unseen=self._tensor(np.repeat(examples.unseen, GROUP)),
        )

    def _assign_slots(self, rivals: Ints, past_items: np.ndarray, pooled: Mask) -> Ints:
        """Number the batch's items without a sort, and without touching the whole catalogue."""
        slots = self._slots = with_room(self._slots, self._memory.item_count)
        slots[past_items] = -1
        slots[rivals] = np.arange(len(rivals))
        others = past_items[(slots[past_items] < 0) & pooled]
        slots[others] = np.arange(len(others))
        others = others[slots[others] == np.arange(len(others))]  # One of each has its own mark.
        slots[others] = len(rivals) + np.arange(len(others))
        return np.concatenate([rivals, others])

    def _pools(self, count: int, rows: Ints, ages: Ints, slots: Ints) -> Bags:
        within = [np.flatnonzero(ages < span) for span in SPANS]
        return Bags.of(
            np.concatenate([slots[events] for events in within]),
            np.concatenate([np.bincount(rows[events], minlength=count) for events in within]),
            np.concatenate([p[ages[events]] for p, events in zip(POOLING, within, strict=True)]),
            self._device,
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)
