"""The query tower in PyTorch. `ranking.tower` is its NumPy twin, and a test keeps them equal."""

import math

import torch
from torch import Tensor, nn

from ..ranking.tower import CONTEXT_TERMS, DECAYS, EPSILON
from ..ranking.trend import TREND_TERMS

_HIDDEN = 256
_BLEND_HIDDEN = 32
_INITIAL_SCALE = 5.0
_INITIAL_TREND_WEIGHT = 0.1  # So that an untrained model ranks by trend.


def unit(vectors: Tensor, softness: float = EPSILON) -> Tensor:
    """Scaled to length 1, except that what is shorter than √softness stays short."""
    return vectors * torch.rsqrt(vectors.square().sum(-1, keepdim=True) + softness)


def _linear(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device=generator.device)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
    return layer


class HistoryTower(nn.Module):
    """From a history's pooled sums to the direction of its taste. It has no per-user weights."""

    def __init__(self, dimensions: int, generator: torch.Generator) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.full((len(DECAYS), dimensions), 0.5, device=generator.device))
        self.hidden = _linear(len(DECAYS) * dimensions + CONTEXT_TERMS, _HIDDEN, generator)
        self.output = _linear(_HIDDEN, dimensions, generator)

    def forward(self, pools: Tensor, context: Tensor) -> Tensor:
        pools = unit(pools) * pools.shape[-1] ** 0.5
        hidden = self.hidden(torch.cat([pools.flatten(1), context], 1)).relu()
        return unit((pools * self.mix).sum(1) + self.output(hidden))


class Blend(nn.Module):
    """From a history's length and tempo to the weight of its taste and of each trend term."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.context = _linear(CONTEXT_TERMS, _BLEND_HIDDEN, generator)
        self.weights = _linear(_BLEND_HIDDEN, 1 + TREND_TERMS, generator)
        with torch.no_grad():
            self.weights.weight.zero_()
            self.weights.bias.fill_(_INITIAL_TREND_WEIGHT)[0] = math.log(_INITIAL_SCALE)

    def forward(self, context: Tensor, teaches: Tensor) -> tuple[Tensor, Tensor]:
        """Only rows marked in `teaches` send gradients back.

        Taste looks better than it is on events that the vectors have already been trained on.
        """
        weights = self.weights(self.context(context).tanh())
        weights = torch.where(teaches[:, None], weights, weights.detach())
        return weights[:, :1].exp(), weights[:, 1:]
