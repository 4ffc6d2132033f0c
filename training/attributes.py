"""Which attributes each item has. An attribute's number is its row in the model."""

from collections.abc import Sequence

import numpy as np
import torch

from ..ranking.arrays import Ints, ragged
from ..ranking.catalogue import Item
from .batches import Bags
from .runs import Runs


class Attributes:
    def __init__(self, names: Sequence[str] = ()) -> None:
        self.numbers = {name: number for number, name in enumerate(names)}
        self._by_item = Runs()

    def reserve_items(self, count: int) -> None:
        self._by_item.reserve(count)

    def describe(self, items: Sequence[Item]) -> Ints:
        """Replace these items' attributes, and return the items that gained one.

        Of two entries for one item, the later counts.
        """
        tags = {item.number: item.tags for item in items}
        described = np.fromiter(tags, np.int64)
        rows, places = ragged(self._by_item.lengths[described])
        before = described[rows] << 32 | self._by_item.at(described[rows], places)
        owners = np.repeat(described, [len(own) for own in tags.values()])
        names = (tag for own in tags.values() for tag in own)
        numbers = np.fromiter(
            (self.numbers.setdefault(n, len(self.numbers)) for n in names), np.int64
        )
        self._by_item.clear(described)
        self._by_item.extend(owners, numbers)
        return np.unique(owners[~np.isin(owners << 32 | numbers, before)])

    def bags(self, items: Ints, device: torch.device) -> tuple[Ints, Bags]:
        """The distinct attributes of these items, and each item's sum over them."""
        sizes = self._by_item.lengths[items]
        owners, places = ragged(sizes)
        distinct, rows = np.unique(self._by_item.at(items[owners], places), return_inverse=True)
        return distinct, Bags.of(rows, sizes, (sizes[owners] ** -0.5).astype(np.float32), device)
