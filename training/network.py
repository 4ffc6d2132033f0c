"""The trainable model: two towers and an inner product, plus weighted trend."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ranking.tower import DECAYS
from .batches import Bags, Batch
from .optimiser import Dense, Table
from .towers import Blend, HistoryTower, unit

_ITEM_SOFTNESS = 0.01
_TOWER_RATE, _BLEND_RATE = 0.1, 0.3  # Relative to the items' rate.


class ItemRows(NamedTuple):
    """The rows behind some items, copied out of the tables so that gradients stay this small."""

    items: Tensor
    own: Tensor
    has_events: Tensor
    attributes: Tensor
    of_attributes: Tensor
    bags: Bags


class Network:
    def __init__(self, dimensions: int, generator: torch.Generator) -> None:
        self.items = Table(dimensions, generator)
        self.attributes = Table(dimensions, generator)
        self.tower = HistoryTower(dimensions, generator)
        self.blend = Blend(generator)
        self._tower_weights, self._blend_weights = Dense(self.tower), Dense(self.blend)
        self._generator = generator
        self._parts = {
            "items": self.items,
            "attributes": self.attributes,
            "tower": self._tower_weights,
            "blend": self._blend_weights,
        }

    def rows(self, items: Tensor, has_events: Tensor, attributes: Tensor, bags: Bags) -> ItemRows:
        own = self.items.rows[items].requires_grad_()
        of_attributes = self.attributes.rows[attributes].requires_grad_()
        return ItemRows(items, own, has_events, attributes, of_attributes, bags)

    def vectors(self, rows: ItemRows, dropout: float = 0) -> Tensor:
        """An item's own vector plus its attributes'.

        Until it has an event it is its attributes alone: as nothing but a rival, its own vector
        could only learn to sink.
        """
        vectors = rows.own * rows.has_events[:, None]
        if len(rows.attributes):
            vectors = vectors + rows.bags.sums(rows.of_attributes)
        if dropout:
            chances = torch.rand(vectors.shape, generator=self._generator, device=vectors.device)
            vectors = vectors * chances.ge_(dropout).div_(1 - dropout)
        return unit(vectors, _ITEM_SOFTNESS)

    def scores(self, batch: Batch, vectors: Tensor) -> Tensor:
        """[examples, rivals]"""
        groups, rivals, terms = batch.trend.shape
        pools = batch.pools.sums(vectors).unflatten(0, (len(DECAYS), -1)).transpose(0, 1)
        scale, trend_weights = self.blend(batch.context, batch.unseen)
        queries = self.tower(pools, batch.context) * scale
        trend = torch.bmm(trend_weights.view(groups, -1, terms), batch.trend.transpose(1, 2))
        return torch.addmm(trend.flatten(0, 1), queries, vectors[:rivals].T)

    def update(self, rows: ItemRows, rate: float, examples: int) -> None:
        if rows.own.grad is not None:
            self.items.update(rows.items, rows.own.grad, rate, examples)
        if rows.of_attributes.grad is not None:
            self.attributes.update(rows.attributes, rows.of_attributes.grad, rate, examples)
        self._tower_weights.update(rate * _TOWER_RATE, examples)
        self._blend_weights.update(rate * _BLEND_RATE, examples)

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
