"""The query towers in PyTorch. Workers load no torch, so `ranking.tower` has the same in Numba."""

import math

import torch
from torch import Tensor, nn

from ...core.events import WINDOW
from ...ranking.tower import CONTEXT_TERMS, DECAYS, EPSILON
from ...ranking.trend import TREND_TERMS
from ..data.batches import Batch
from ..tensors import first_places, pick, with_room
from .optimiser import Dense, EmbeddingTable, take_gradient

SOFTNESS = 0.01  # Keeps a near-zero, untrained embedding from being normalised to full length.
_HIDDEN = 256
_BLEND_HIDDEN = 32
_INITIAL_SCALE = 5.0
_INITIAL_TREND_WEIGHT = 0.1  # So that an untrained model ranks by trend.
_TOWER_RATE, _BLEND_RATE = 0.1, 0.3  # Relative to the items' rate.


def unit(vectors: Tensor, softness: float = EPSILON, length: float = 1) -> Tensor:
    """Scaled to that length, except that a vector shorter than √softness stays short."""
    return vectors * (length * torch.rsqrt(vectors.square().sum(-1, keepdim=True) + softness))


def _linear(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    # Not from CUDA's default generator, which another thread's graph capture may hold.
    layer = nn.Linear(inputs, outputs, device="meta").to_empty(device=generator.device)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
    return layer


class HistoryTower(nn.Module):
    """From a history's pooled sums to a unit user embedding. It has no per-user weights."""

    window = WINDOW

    def __init__(self, dimensions: int, generator: torch.Generator) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.full((len(DECAYS), dimensions), 0.5, device=generator.device))
        self.hidden = _linear(len(DECAYS) * dimensions + CONTEXT_TERMS, _HIDDEN, generator)
        self.output = _linear(_HIDDEN, dimensions, generator)
        self.learned = Dense(self)

    def forward(self, batch: Batch, pools: Tensor) -> Tensor:
        pools = unit(pools, length=pools.shape[-1] ** 0.5)
        hidden = self.hidden(torch.cat([pools.flatten(1), batch.context], 1)).relu()
        return unit((pools * self.mix).sum(1) + self.output(hidden))

    def update(self, rate: float, kept: Tensor) -> None:
        self.learned.update(rate * _TOWER_RATE, kept)


class UserTower(nn.Module):
    """Matrix factorisation: an embedding for each user. It cannot serve an unknown user."""

    window = 0  # It pools no events.

    def __init__(self, dimensions: int, generator: torch.Generator) -> None:
        super().__init__()
        self.learned = EmbeddingTable(dimensions, generator)
        self._users = self._scratch = torch.zeros(0, dtype=torch.int64, device=generator.device)
        self._rows = torch.zeros(0)

    def reserve(self, users: int) -> None:
        self.learned.reserve(users)
        self._scratch = with_room(self._scratch, len(self.learned.rows))

    def forward(self, batch: Batch, _: Tensor) -> Tensor:
        self._users = batch.histories.users.long()
        self._rows = pick(self.learned.rows, self._users).requires_grad_()
        return unit(self._rows, SOFTNESS)

    def update(self, rate: float, kept: Tensor) -> None:
        """For the batch of the last forward pass."""
        gradients, firsts = take_gradient(self._rows), first_places(self._users, self._scratch)
        sums = torch.zeros_like(gradients).index_add_(0, firsts, gradients)
        self.learned.update(self._users, pick(sums, firsts), rate, kept)


class Blend(nn.Module):
    """From a history's context features to the user embedding's scale and the trend weights."""

    def __init__(self, generator: torch.Generator, learns_scale: bool) -> None:
        super().__init__()
        self._learns_scale = learns_scale
        self.context = _linear(CONTEXT_TERMS, _BLEND_HIDDEN, generator)
        self.weights = _linear(_BLEND_HIDDEN, 1 + TREND_TERMS, generator)
        with torch.no_grad():
            self.weights.weight.zero_()
            self.weights.bias.fill_(_INITIAL_TREND_WEIGHT)[0] = math.log(_INITIAL_SCALE)
        self.learned = Dense(self)

    def forward(self, context: Tensor, teaches: Tensor) -> tuple[Tensor, Tensor]:
        """Only rows marked in `teaches` send gradients back.

        On events that they were already trained on, the embeddings look better than they are.
        """
        weights = self.weights(self.context(context).tanh())
        weights = torch.where(teaches[:, None], weights, weights.detach())
        scale, trend = weights[:, :1].exp(), _with_sum_at_least_zero(weights[:, 1:])
        return scale if self._learns_scale else scale.detach(), trend

    def update(self, rate: float, kept: Tensor) -> None:
        self.learned.update(rate * _BLEND_RATE, kept)


def _with_sum_at_least_zero(weights: Tensor) -> Tensor:
    """Passes over a small log teach that an item with more events has fewer to come.

    That would put the least known items first. At the limit, only gradients that raise the sum get
    through: under a plain clamp none would, and the sum could never recover.
    """
    shortfall = weights.detach().mean(1, keepdim=True).clamp(max=0)
    if (weights := weights - shortfall).requires_grad:
        weights.register_hook(lambda g: g - (shortfall < 0) * g.mean(1, keepdim=True).clamp(min=0))
    return weights
