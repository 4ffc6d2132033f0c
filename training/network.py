"""The trainable model: two towers and an inner product, plus weighted trend."""

from typing import NamedTuple

import torch
from torch import Tensor

from .batches import Bags, Batch
from .optimiser import Table
from .settings import Tower
from .towers import SOFTNESS, Blend, HistoryTower, UserTower, unit


class ItemRows(NamedTuple):
    """The rows behind some items, copied out of the tables so that gradients stay this small."""

    items: Tensor
    own: Tensor
    has_events: Tensor
    attributes: Tensor
    of_attributes: Tensor
    bags: Bags


class Network:
    def __init__(self, dimensions: int, tower: Tower, generator: torch.Generator) -> None:
        self.items = Table(dimensions, generator)
        self.attributes = Table(dimensions, generator)
        self.tower = (UserTower if tower == "user" else HistoryTower)(dimensions, generator)
        # Users' own vectors can memorise their events, and a free scale would reward that.
        self.blend = Blend(generator, learns_scale=tower == "history")
        self._generator = generator
        self._parts = {
            "items": self.items,
            "attributes": self.attributes,
            "tower": self.tower.learned,
            "blend": self.blend.learned,
        }

    def rows(self, items: Tensor, has_events: Tensor, attributes: Tensor, bags: Bags) -> ItemRows:
        own = self.items.rows[items].requires_grad_()
        of_attributes = self.attributes.rows[attributes].requires_grad_()
        return ItemRows(items, own, has_events, attributes, of_attributes, bags)

    def vectors(self, rows: ItemRows, dropout: float = 0) -> Tensor:
        """An item's own vector plus its attributes'; until it has an event, the latter alone."""
        vectors = rows.own * rows.has_events[:, None]
        if len(rows.attributes):
            vectors = vectors + rows.bags.sums(rows.of_attributes)
        if dropout:
            chances = torch.rand(vectors.shape, generator=self._generator, device=vectors.device)
            vectors = vectors * chances.ge_(dropout).div_(1 - dropout)
        return unit(vectors, SOFTNESS)

    def scores(self, batch: Batch, vectors: Tensor) -> Tensor:
        """[examples, rivals]"""
        groups, rivals, terms = batch.trend.shape
        scale, trend_weights = self.blend(batch.context, batch.unseen)
        queries = self.tower(batch, vectors) * scale
        trend = torch.bmm(trend_weights.view(groups, -1, terms), batch.trend.transpose(1, 2))
        return torch.addmm(trend.flatten(0, 1), queries, vectors[:rivals].T)

    def update(self, rows: ItemRows, rate: float, examples: int) -> None:
        if rows.own.grad is not None:
            self.items.update(rows.items, rows.own.grad, rate, examples)
        if rows.of_attributes.grad is not None:
            self.attributes.update(rows.attributes, rows.of_attributes.grad, rate, examples)
        self.tower.update(rate, examples)
        self.blend.update(rate, examples)

    def tensors(self) -> dict[str, Tensor]:
        """A copy of every weight and of the optimiser's state."""
        return {
            f"{part_name}.{name}": tensor.clone()
            for part_name, part in self._parts.items()
            for name, tensor in part.tensors().items()
        }

    def load(self, tensors: dict[str, Tensor]) -> None:
        for part_name, part in self._parts.items():
            prefix = f"{part_name}."
            part.load(
                {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
            )
