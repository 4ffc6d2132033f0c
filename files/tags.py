"""An item's tags: from separated text, from lists, and from nested labels such as Gorse's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from . import cells
from .extras import NO_TAG

_OTHER_SEPARATORS = ",;"
_DEEPEST = 8


def flatten(
    value: Any, separator: str, name: str = "", depth: int = 0
) -> Iterator[tuple[str, Any]]:
    """Yields a name and a tag, or a name and a number. Names in objects are joined by dots.

    `separator` is a regular expression, for text that is not within a list.
    """
    if isinstance(value, str) and separator:
        value = None if value in NO_TAG else cells.structure(value)
    if depth > _DEEPEST or value in (None, "") or value != value:
        return
    if isinstance(value, dict):
        for key, own in value.items():
            inner = f"{name}.{key}" if name and depth else name + ":" * bool(name) + str(key)
            if type(own) in (int, float):
                yield inner, own
            else:
                yield from flatten(own, separator, inner, depth + 1)
    elif isinstance(value, list):
        if not (name and float in map(type, value)):  # That would be an embedding.
            for own in value:
                yield from flatten(own, "", name, depth + 1)
    elif isinstance(value, str) and separator:
        parts = (part.strip() for part in re.split(separator, cells.text("tags", value)))
        yield from ((name, part.replace("\\,", ",")) for part in parts if part)
    elif isinstance(value, bool) or (isinstance(value, float) and not value.is_integer()):
        yield name, str(value).lower()
    else:
        yield name, cells.text("tags", value)


def evident_separator(column: Iterable[Any]) -> tuple[str, str]:
    """The separator, and a cell that leaves it in doubt, if any.

    Without any `|`, a comma parts tags if a piece also occurs alone or in other company.
    """
    texts = {cell for cell in column if isinstance(cell, str) and cells.structure(cell) is cell}
    if any("|" in text for text in texts):
        return "|", ""
    for separator in _OTHER_SEPARATORS:
        lists = {frozenset(filter(None, map(str.strip, text.split(separator)))) for text in texts}
        if any(count > 1 for count in Counter(tag for own in lists for tag in own).values()):
            return separator, ""
    return "|", min((text for text in texts if set(text) & set(_OTHER_SEPARATORS)), default="")
