"""The trainable model: item and attribute tables, a query tower, and the blend with the trend."""

import torch
from torch import Tensor

from ...core.arrays import part_of
from ..data.batches import Batch
from ..settings import Tower
from .optimiser import EmbeddingTable
from .towers import Blend, HistoryTower, UserTower


class Network:
    def __init__(
        self, dimensions: int, tower: Tower, generator: torch.Generator, products: torch.dtype
    ) -> None:
        self.products = products
        self.items = EmbeddingTable(dimensions, generator)
        # Attributes start at zero, so that an untrained one adds no noise to its items.
        self.attributes = EmbeddingTable(dimensions, generator, initial_length=0)
        self.tower = (UserTower if tower == "user" else HistoryTower)(dimensions, generator)
        # Users' own embeddings can memorise their events, and a free scale would reward that.
        self.blend = Blend(generator, learns_scale=tower == "history")
        self._parts = {
            "items": self.items,
            "attributes": self.attributes,
            "tower": self.tower.learned,
            "blend": self.blend.learned,
        }

    def queries(self, batch: Batch, pools: Tensor) -> tuple[Tensor, Tensor]:
        """Each example's weights for an item's embedding, and for its trend."""
        scale, trend_weights = self.blend(batch.context, batch.unseen)
        with torch.autocast("cpu", torch.bfloat16, enabled=self.products == torch.bfloat16):
            user_embedding = self.tower(batch, pools)
        return user_embedding * scale, trend_weights

    def update_towers(self, rate: float, kept: Tensor) -> None:
        self.tower.update(rate, kept)
        self.blend.update(rate, kept)

    def tensors(self) -> dict[str, Tensor]:
        """Every weight and the optimiser's state."""
        return {
            f"{part_name}.{name}": tensor
            for part_name, part in self._parts.items()
            for name, tensor in part.tensors().items()
        }

    def copy(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.tensors().items()}

    def load(self, tensors: dict[str, Tensor]) -> None:
        for name, part in self._parts.items():
            part.load(part_of(tensors, name))
