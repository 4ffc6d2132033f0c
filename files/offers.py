"""Whether a product can be bought, and at what price."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..client.messages import Item
from . import cells
from .columns import plain

_WORDS = {
    True: """true yes y 1 in_stock available preorder backorder on_backorder limited_availability
        available_for_order build_to_order active publish published enabled live visible catalog
        continue""",
    False: """false no n 0 -1 out_of_stock sold_out unavailable not_available discontinued draft
        archived unlisted inactive disabled private pending unpublished trash hidden search deny""",
}
_MEANINGS = {
    word if word == "-1" else plain(word): truth
    for truth, words in _WORDS.items()
    for word in words.split()
}


def is_available(cell: Any) -> bool | None:
    word = str(cell).lower() if isinstance(cell, bool) else cells.text("available", cell)
    word = word.rpartition("schema.org/")[2]
    if (truth := _MEANINGS.get(word, _MEANINGS.get(plain(word)))) is None:
        raise ValueError(
            f"{word[:40]!r} says neither that the item is available nor that it is not"
        )
    return truth


def merged(product: Item, variants: Sequence[Item]) -> Item:
    """A product is listed if any variant can be bought, at the lowest price of those that can."""
    if not variants:
        return product
    for_sale = [variant for variant in variants if not variant.missing]
    prices = [p for v in for_sale or variants if (p := v.numbers.get("price")) is not None]
    numbers = {**product.numbers, "price": min(prices)} if prices else product.numbers
    is_known = product.missing is not None or any(v.missing is not None for v in variants)
    missing = bool(product.missing or not for_sale) if is_known else None
    return replace(product, numbers=numbers, missing=missing)
