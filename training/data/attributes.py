"""Each item's attributes: its tags, its title's words, its keywords and its embedding's clusters.

An attribute's number is its row.
"""

import json
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import NO_ITEMS, Ints, Tensors
from ...core.catalogue import Item
from .clusters import Clusters
from .keywords import Keywords, title_words
from .ragged import RaggedArray


class Attributes:
    def __init__(self, device: torch.device, seed: int = 0) -> None:
        self.numbers: dict[str, int] = {}
        self.by_item = RaggedArray(device)
        self._keywords = Keywords(self._number_of)
        self._clusters = Clusters(seed, self._new_numbers)

    def describe(self, items: Sequence[Item]) -> Tensor:
        """Replace these items' attributes, and return the items that gained one.

        Of two entries for one item, the later counts.
        """
        items = list({item.number: item for item in items}.values())
        pairs = (
            (item.number, self._number_of(name))
            for item in items
            for name in (*item.tags, *title_words(item.title))
        )
        named = np.fromiter(pairs, np.dtype((np.int64, 2)))
        own = np.array([item.number for item in items], np.int64)
        self._clusters.put(items)
        parts = [named.T, self._keywords.attributes(items), *self._clusters.attributes(own)]
        owners, numbers = self._on_device(parts)
        described = owners.new_tensor(own)
        rows, before = self.by_item.whole(described)
        is_new = ~torch.isin(owners << 32 | numbers, described[rows] << 32 | before)
        self.by_item.clear(described)
        self.by_item.extend(owners, numbers)
        return owners[is_new].unique()

    def cluster(self) -> Tensor:
        """Cluster the embeddings if their number has doubled, and return the items that gained."""
        owners, numbers = self._on_device(self._clusters.grow())
        if len(owners):
            self.by_item.extend(owners, numbers)
        return owners.unique()

    def state(self) -> Callable[[], Tensors]:
        names, tensors = list(self.numbers), self._keywords.state() | self._clusters.state()
        return lambda: (
            tensors | {"attribute_names": np.frombuffer(json.dumps(names).encode(), np.uint8)}
        )

    def load_state(self, state: Tensors) -> None:
        names = json.loads(state["attribute_names"].tobytes())
        self.numbers = {name: number for number, name in enumerate(names)}
        self._keywords.load_state(state)
        self._clusters.load_state(state)

    def _number_of(self, name: str) -> int:
        return self.numbers.setdefault(name, len(self.numbers))

    def _new_numbers(self, count: int) -> int:
        first = len(self.numbers)
        self.numbers |= {f"\0cluster {number}": number for number in range(first, first + count)}
        return first

    def _on_device(self, parts: Iterable[tuple[Ints, Ints] | Ints]) -> Tensor:
        """Pairs of items and attributes, end to end in two rows."""
        pairs = np.concatenate([(NO_ITEMS, NO_ITEMS), *parts], axis=1)
        return torch.from_numpy(pairs).to(self.by_item.starts.device)
