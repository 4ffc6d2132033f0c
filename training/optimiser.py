"""Weights that carry their optimiser's state with them, so the two grow and are saved together.

The rule is Adagrad with a slowly decaying accumulator: new rows take large steps, and popular
rows settle without ever freezing. Losses are summed over a batch, so a small one moves little.
"""

import torch
from torch import Tensor, nn

_KEPT_PER_EXAMPLE = 0.999 ** (1 / 512)
_INITIAL_LENGTH = 0.1


class Table:
    """Vectors of which a step reads and writes only its own rows. One accumulator per row."""

    def __init__(self, dimensions: int, generator: torch.Generator) -> None:
        self.rows = torch.zeros(0, dimensions, device=generator.device)
        self.squares = torch.zeros(0, device=generator.device)
        self._generator = generator

    def reserve(self, count: int) -> None:
        have, dimensions = self.rows.shape
        if count > have:
            shape = (max(count, have * 5 // 4) - have, dimensions)
            fresh = torch.randn(shape, generator=self._generator, device=self.rows.device)
            self.rows = torch.cat([self.rows, fresh * _INITIAL_LENGTH / dimensions**0.5])
            self.squares = torch.cat([self.squares, self.squares.new_zeros(len(fresh))])

    @torch.no_grad()
    def update(self, numbers: Tensor, gradients: Tensor, rate: float, examples: int) -> None:
        """`numbers` must be distinct."""
        squares = self.squares[numbers] * _KEPT_PER_EXAMPLE**examples + gradients.square().sum(1)
        self.squares[numbers] = squares
        self.rows.index_add_(0, numbers, gradients * (-rate * torch.rsqrt(squares + 1e-2))[:, None])

    def tensors(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "squares": self.squares}

    def load(self, tensors: dict[str, Tensor]) -> None:
        self.rows, self.squares = tensors["rows"].clone(), tensors["squares"].clone()


class Dense:
    """The same rule for a module's parameters, with one accumulator per entry."""

    def __init__(self, module: nn.Module) -> None:
        self._parameters = dict(module.named_parameters())
        self._squares = {name: torch.zeros_like(p) for name, p in self._parameters.items()}

    @torch.no_grad()
    def update(self, rate: float, examples: int) -> None:
        for name, parameter in self._parameters.items():
            if (gradient := parameter.grad) is not None:
                squares = self._squares[name].mul_(_KEPT_PER_EXAMPLE**examples)
                squares.addcmul_(gradient, gradient)
                parameter.addcdiv_(gradient, (squares + 1e-4).sqrt_(), value=-rate)
                parameter.grad = None

    def tensors(self) -> dict[str, Tensor]:
        weights = {name: parameter.detach() for name, parameter in self._parameters.items()}
        return weights | {f"{name}.squares": s for name, s in self._squares.items()}

    def load(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors[name])
