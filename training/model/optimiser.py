"""Weights that carry their optimiser's state with them, so the two grow and are saved together.

The rule is Adagrad with a slowly decaying accumulator: new rows take large steps, and popular
rows settle without ever freezing. Losses are summed over a batch, so a small one moves little.
"""

import math

import torch
from torch import Tensor, nn

from ..tensors import extended, pick

INITIAL_LENGTH = 0.1
ROW_EPSILON, _ENTRY_EPSILON = 1e-2, 1e-4
_DECAY_PER_EXAMPLE = -math.log(0.999) / 512


def kept_after(examples: Tensor) -> Tensor:
    """The accumulators' decay factor for a step of this many examples."""
    return torch.exp(-_DECAY_PER_EXAMPLE * examples)


class EmbeddingTable:
    """Embeddings of which a step reads and writes only its own rows. One accumulator per row."""

    def __init__(
        self, dimensions: int, generator: torch.Generator, initial_length: float = INITIAL_LENGTH
    ) -> None:
        self._initial_length = initial_length
        self.rows = torch.zeros(0, dimensions, device=generator.device)
        self.squares = torch.zeros(0, device=generator.device)
        self.changed = torch.zeros(0, dtype=torch.bool, device=generator.device)
        self._generator = generator

    def reserve(self, count: int) -> None:
        have, dimensions = self.rows.shape
        if count > have:
            self.rows = extended(self.rows, max(count, have * 5 // 4))
            fresh = self.rows[have:].normal_(generator=self._generator)
            fresh.mul_(self._initial_length).div_(dimensions**0.5)
            self.squares = torch.cat([self.squares, self.squares.new_zeros(len(fresh))])
            self.changed = torch.cat([self.changed, self.changed.new_zeros(len(fresh))])

    @torch.no_grad()
    def update(self, numbers: Tensor, gradients: Tensor, rate: float, kept: Tensor) -> None:
        """A number may repeat, if its gradient does too: the row still moves once."""
        squares = pick(self.squares, numbers) * kept + gradients.square().sum(1)
        steps = -rate * torch.rsqrt(squares + ROW_EPSILON)
        self.rows.index_copy_(
            0, numbers, pick(self.rows, numbers).addcmul_(gradients, steps[:, None])
        )
        self.squares.index_copy_(0, numbers, squares)
        self.changed.index_fill_(0, numbers, True)

    def tensors(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "squares": self.squares}

    def load(self, tensors: dict[str, Tensor]) -> None:
        """In place if there is room, which keeps a captured step valid."""
        self.reserve(len(tensors["rows"]))
        for name, tensor in self.tensors().items():
            tensor[: len(tensors[name])] = tensors[name]


class Dense:
    """The same rule for a module's parameters, laid end to end, with one accumulator per entry."""

    def __init__(self, module: nn.Module) -> None:
        self._parameters = dict(module.named_parameters())
        self._entries = nn.utils.parameters_to_vector(module.parameters()).detach()
        self._squares = torch.zeros_like(self._entries)
        nn.utils.vector_to_parameters(self._entries, module.parameters())  # They become views.

    @torch.no_grad()
    def update(self, rate: float, kept: Tensor) -> None:
        gradients = torch.cat([take_gradient(p).flatten() for p in self._parameters.values()])
        self._squares.mul_(kept).addcmul_(gradients, gradients)
        self._entries.addcdiv_(gradients, (self._squares + _ENTRY_EPSILON).sqrt_(), value=-rate)

    def tensors(self) -> dict[str, Tensor]:
        weights = {name: parameter.detach() for name, parameter in self._parameters.items()}
        squares = self._squares.split([weight.numel() for weight in weights.values()])
        return weights | {
            f"{name}.squares": own.view_as(weight)
            for (name, weight), own in zip(weights.items(), squares, strict=True)
        }

    def load(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors[name])


def take_gradient(leaf: Tensor) -> Tensor:
    gradient, leaf.grad = leaf.grad, None
    assert gradient is not None, "the backward pass comes first"
    return gradient
