"""Each item's attributes: its tags and its title's words. An attribute's number is its row."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from ...core.catalogue import Item
from .ragged import RaggedArray

_MOST_WORDS = 16
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, whose words run together.
_MARKS = "\u0300-\u036f\u0900-\u0e7f"  # Accents and Indic vowel signs, which \w leaves out.
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|((?:[^\W{_UNSPACED}]|[{_MARKS}]){{2,}})")


def title_words(title: str) -> list[str]:
    """The first distinct words, or pairs of characters, named so as to differ from tags."""
    words = dict.fromkeys(map("".join, _WORD.findall(title.casefold())))
    return [f"\0{word}" for word in words][:_MOST_WORDS]


class Attributes:
    def __init__(self, device: torch.device) -> None:
        self.numbers: dict[str, int] = {}
        self.by_item = RaggedArray(device)

    def describe(self, items: Sequence[Item]) -> Tensor:
        """Replace these items' attributes, and return the items that gained one.

        Of two entries for one item, the later counts.
        """
        names = {item.number: (*item.tags, *title_words(item.title)) for item in items}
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
