"""The ranker in PyTorch, and its loss. Workers load no torch, so `ranking.ranker` is its twin."""

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Floats, Mask, Tensors
from ...ranking.features import FINGERPRINT, NAMES
from ...ranking.ranker import HEADS, Ranker
from ..model.losses import log_loss

_UNITS = 32
_CENTRING = 0.01


class RankerNetwork(nn.Module):
    """A head's weights are a shared set plus its own, so that a rare head learns from both."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        start = torch.zeros(len(HEADS) + 1, _UNITS, len(NAMES) + 1)
        start[-1].uniform_(-0.2, 0.2, generator=generator)
        self.hidden = nn.Parameter(start)
        self.output = nn.Parameter(
            torch.zeros(len(HEADS) + 1, _UNITS)
        )  # So it starts as no change.

    def forward(self, features: Tensor, head: int) -> Tensor:
        """From [lists, candidates, features] to each candidate's lift."""
        hidden, output = (layer[head] for layer in self._layers())
        units = nn.functional.linear(features, hidden[:, :-1], hidden[:, -1]).relu()
        return units @ output

    @torch.no_grad()
    def served(self, limits: Floats, is_open: Mask) -> Tensors:
        """For `Ranker.of`."""
        hidden, output = (layer.numpy() for layer in self._layers())
        ranker = Ranker(hidden, output, limits.copy(), is_open)
        return ranker._asdict() | {"fingerprint": np.array(FINGERPRINT)} if is_open.any() else {}

    def _layers(self) -> tuple[Tensor, Tensor]:
        return self.hidden[:-1] + self.hidden[-1], self.output[:-1] + self.output[-1]


def leads_over_targets(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """For each target, Δ for every candidate of its list that is no target; and that list's row."""
    rows, columns = targets.nonzero().T
    negatives = scores.masked_fill(targets > 0, -torch.inf)
    return negatives.index_select(0, rows) - scores[rows, columns, None], rows


def batch_rank_loss(scores: Tensor, lifts: Tensor, weights: Tensor, are_own: Tensor) -> Tensor:
    """The log of each target's rank, by the suppressed margin. Padding scores minus infinity.

    Only targets have weights. A list counts as the root of their number, to damp large orders.
    """
    leads, rows = leads_over_targets(scores + lifts, weights)
    ranks = ((1 + leads).relu() / 2).tanh().sum(dim=1)
    shares = weights[weights > 0] / torch.bincount(rows)[rows].sqrt()
    # Ranks do not change if a whole list is lifted, so hold the best unseen items' lifts around 0.
    leaders = scores.masked_fill(are_own, -torch.inf).softmax(dim=1).nan_to_num()
    offsets = (lifts * leaders).sum(dim=1)
    return log_loss(ranks) @ shares / shares.sum() + _CENTRING * offsets.square().mean()
