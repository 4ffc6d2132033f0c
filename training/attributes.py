"""Which attributes each item has. An attribute's number is its row in the model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..ranking.catalogue import Item
from .runs import Runs


class Attributes:
    def __init__(self, device: torch.device) -> None:
        self.numbers: dict[str, int] = {}
        self.by_item = Runs(device)

    def describe(self, items: Sequence[Item]) -> Tensor:
        """Replace these items' attributes, and return the items that gained one.

        Of two entries for one item, the later counts.
        """
        names = {item.number: item.tags for item in items}
        pairs = [
            (item, self.numbers.setdefault(name, len(self.numbers)))
            for item, own in names.items()
            for name in own
        ]
        described = self.by_item.starts.new_tensor(list(names))
        owners, numbers = described.new_tensor(pairs).view(-1, 2).T
        rows, before = self.by_item.whole(described)
        is_new = ~torch.isin(owners << 32 | numbers, described[rows] << 32 | before)
        self.by_item.clear(described)
        self.by_item.extend(owners, numbers)
        return owners[is_new].unique()
