"""What a batch refers to in the replay buffer. Kernels read these, and never the buffer itself."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...core.events import UNDATED
from ...ranking.trend import DEAD
from ..tensors import pick, ragged
from .ragged import RaggedArray


class Histories(NamedTuple):
    """For each example, its user's first `depth` events."""

    users: Tensor
    depths: Tensor
    by_user: RaggedArray  # The positions of each user's events.
    items: Tensor  # By position.
    previous: Tensor  # By position: the depth of the user's last event on that item, or -1.

    def newest(self, limit: int) -> tuple[Tensor, Tensor, Tensor]:
        """Up to that many events of each history, as (example, age, position)."""
        rows, ages = ragged(self.depths.long().clamp(max=limit))
        last = pick(self.by_user.starts, self.users) + self.depths - 1
        return rows, ages, pick(self.by_user.values, pick(last, rows) - ages)


class PastTrend(NamedTuple):
    """Any item's trend as it was at any moment. A moment is a number of events."""

    by_item: RaggedArray  # The positions of each item's events.
    clocks: Tensor  # By position: the newest event time up to there.
    levels_after: Tensor  # By position: the item's levels just after it, relative to the clock.
    levels_before: Tensor  # By item: from events that have left, relative to the first clock.
    rates: Tensor

    def clock_at(self, moments: Tensor) -> Tensor:
        return torch.where(moments > 0, pick(self.clocks, (moments - 1).clamp(min=0)), UNDATED)

    def at(self, moments: Tensor, items: Tensor) -> Tensor:
        """Log counts over the events before each moment: [moments, items, terms]."""
        owners = items.repeat(len(moments))
        counts = self.by_item.count_below(owners, moments.repeat_interleave(len(items)))
        latest = self.by_item.at(owners, (counts - 1).clamp(min=0)) * (counts > 0)
        now = self.clock_at(moments.clamp(min=1))  # `levels_before` are as of the first clock.
        elapsed = now.repeat_interleave(len(items)) - pick(self.clocks, latest)
        before = pick(self.levels_before, owners)
        levels = torch.where(counts[:, None] > 0, pick(self.levels_after, latest), before)
        levels.addr_(elapsed.float(), -self.rates.float())
        return log_counts(levels).view(len(moments), len(items), -1)


def log_counts(levels: Tensor) -> Tensor:
    """log(1 + count) from log(count), in place. log1p takes ten times as long on small values."""
    return levels.clamp_(min=DEAD).exp_().add_(1).log_()
