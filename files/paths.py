"""Paths into nested JSON, such as `properties.products.sku`."""

import re
from collections.abc import Sequence
from typing import Any

from . import cells
from .columns import plain

_PACKED = re.compile(r"\w+:.*\|\w+:")


class Each(list[Any]):
    """What a path finds in each entry of a list, such as the products of one order."""

    @property
    def filled(self) -> int:
        """The length without the empty entries at the end."""
        return max((n for n, entry in enumerate(self, 1) if entry not in (None, "")), default=0)


def follow(value: Any, path: Sequence[str]) -> Any:
    """None if nothing is there. A number picks an entry of a list, from 0."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(value, str):  # A table's cell may hold JSON.
        value = _unpacked(value) if _PACKED.match(value) else cells.structure(value)
    if isinstance(value, dict):
        if step not in value:
            step = next((key for key in value if plain(str(key)) == plain(step)), step)
        return follow(value.get(step), rest)
    if not (value and isinstance(value, list)):
        return None
    if step.isdecimal():
        return follow(value[int(step)], rest) if int(step) < len(value) else None
    if isinstance(value[0], dict) and value[0].keys() == {"key", "value"}:
        return follow(_parameter(value, step), rest)
    return Each(follow(entry, path) for entry in value if isinstance(entry, dict))


def _unpacked(text: str) -> Any:
    """WooCommerce's export plugins write `name:Cap|sku:c1|quantity:2`, and `;` between products."""
    entries = re.split(f";(?={text.partition(':')[0]}:)", text)
    products = [dict(re.findall(r"([^|:]+):([^|]*)", entry)) for entry in entries]
    return products if len(products) > 1 else products[0]


def _parameter(parameters: list[Any], key: str) -> Any:
    """GA4 lists `{"key": "id", "value": {"string_value": "a", "int_value": null}}`."""
    value = next((follow(p, ["value"]) for p in parameters if follow(p, ["key"]) == key), None)
    if isinstance(value, dict):
        return next((typed for typed in value.values() if typed is not None), None)
    return value
