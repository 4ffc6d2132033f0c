"""From a plan of events to the tensors of one step.

No shape here depends on the data, and nothing is read back, so a CUDA graph can hold all of it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Ints, Mask
from ...core.events import UNDATED, WINDOW
from ..settings import Tower
from ..tensors import first_places, pick, places_in, with_room
from .replay_buffer import ReplayBuffer
from .views import Histories, PastTrend

GROUP = 64  # Examples that are near enough in time to share one view of the trend.
OWN_ITEMS = 1000  # How many of a user's newest items are masked out of their negatives.


class Examples(NamedTuple):
    """Events to predict, in groups that are consecutive in the replay buffer."""

    starts: Ints
    sizes: Ints  # At most GROUP.
    moments: Ints  # How many events the group's trend counts.
    unseen: Mask  # Whether the model trains on the group for the first time.
    horizon: int  # Events from this position on are held out, or yet to be learned.

    def plan(self) -> Tensor:
        """One row per group: all that a step needs from the host."""
        return torch.from_numpy(np.stack(np.broadcast_arrays(*self), 1, dtype=np.int64))


class Subset(NamedTuple):
    """The negatives of a batch: its targets, in order, and then a draw from the other items."""

    items: Tensor
    columns: Tensor  # An item may occur twice. This is the column of its first occurrence.
    sampling_weights: Tensor  # How many catalogue items each represents; 0 for a duplicate.


class Batch(NamedTuple):
    histories: Histories
    trend: PastTrend
    context: Tensor
    weights: Tensor  # 0 for padding.
    unseen: Tensor
    moments: Tensor  # One for each group.
    subset: Subset


def draw_subset(
    targets: Tensor,
    items: Tensor,
    count: Tensor,
    size: int,
    generator: torch.Generator,
    scratch: Tensor,
) -> Subset:
    """The targets, and `size` of the first `count` items, or all of them if there are no more.

    The targets are in-batch negatives, with a sampling weight of 1. The rest is a stratified
    sample: equal strata from a random offset, and one draw from each, weighted by its width.
    So none is drawn twice, all are equally likely, and sums over the subset are unbiased.
    """
    strata = count.clamp(max=size)
    edges = torch.arange(size + 1, device=items.device).minimum(strata) * count // strata
    chances = torch.rand(size + 1, generator=generator, device=items.device, dtype=torch.float64)
    widths, start = edges.diff(), (chances[0] * count).long()
    drawn = pick(items, (start + edges[:-1] + (chances[1:] * widths).long()) % count)
    negatives = torch.cat([targets, drawn])
    columns = first_places(negatives, scratch)
    weights = torch.cat([torch.ones_like(targets), widths]) * (columns == places_in(columns))
    return Subset(negatives, columns, weights.float())


def context(lengths: Tensor, last: Tensor, previous: Tensor, clock: Tensor) -> Tensor:
    """The context features. Must match `ranking.tower._context`, which serves them."""
    dated = last != UNDATED
    paced = previous != UNDATED
    idle = (clock - last).clamp(min=0).log1p() * dated
    pause = (last - previous).clamp(min=0).log1p() * paced
    terms = (
        lengths == 0,
        lengths.clamp(max=WINDOW).log1p() / 3,
        dated,
        paced,
        idle.clamp(max=16) / 8,
        pause.clamp(max=16) / 8,
        dated & (idle < 6),
    )
    return torch.stack([term.float() for term in terms], 1)


class Batcher:
    def __init__(self, buffer: ReplayBuffer, subset_size: int, tower: Tower) -> None:
        self._buffer = buffer
        self._reads_history = tower == "history"
        self.subset_size = subset_size
        self._scratch = torch.zeros(0, dtype=torch.int64, device=buffer.device)

    def batch(self, plan: Tensor, generator: torch.Generator) -> Batch:
        buffer = self._buffer
        starts, sizes, moments, unseen, horizons = plan.T.repeat_interleave(GROUP, 1)
        places = places_in(starts) % GROUP
        real = places < sizes
        positions = starts + places * real
        users, targets = pick(buffer.users, positions), pick(buffer.items, positions).long()
        if self._reads_history:
            depths = pick(buffer.depths, positions).long() * real
        else:  # A per-user embedding is trained on all of the user's events, earlier or later.
            depths = buffer.by_user.count_below(users, horizons) * real
        last, previous = buffer.time_before(users, depths), buffer.time_before(users, depths - 1)

        # Items without events are not sampled as negatives: they may never have been shown.
        active = buffer.active_items
        size = min(self.subset_size or len(active), len(active))
        self._scratch = with_room(self._scratch, len(buffer.levels))
        return Batch(
            histories=buffer.histories(users, depths),
            trend=buffer.trend,
            context=context(depths, last, previous, buffer.trend.clock_at(moments)),
            weights=pick(buffer.weights, positions) * real,
            unseen=unseen.bool(),
            moments=moments[::GROUP].contiguous(),
            subset=draw_subset(
                targets, active, buffer.active_count, size, generator, self._scratch
            ),
        )
