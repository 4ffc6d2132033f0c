"""An event's optional fields, which are stored apart from its record, as a JSON object."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import orjson

from ..core.arrays import Mask

Context = tuple[str, ...]

_WITH_CONTEXT = b'{"context":'  # As in steps.lua.


def details_text(details: Mapping[str, Any]) -> str:
    """Its keys are sorted, so a context comes first, and is noticed without parsing."""
    return orjson.dumps(details, option=orjson.OPT_SORT_KEYS).decode()


def context_of(details: bytes | None) -> Context:
    if details and details.startswith(_WITH_CONTEXT):
        return tuple(json.loads(details)["context"])
    return ()


class Contexts:
    """Gathers contexts by row. Equal ones share a tuple, since most events repeat a few."""

    def __init__(self) -> None:
        self.by_row: dict[int, Context] = {}
        self._shared: dict[Context, Context] = {}

    def add(self, rows: Iterable[tuple[int, Context]]) -> None:
        for row, context in rows:
            if context:
                self.by_row[row] = self._shared.setdefault(context, context)


def contexts_among(contexts: Mapping[int, Context], is_kept: Mask) -> dict[int, Context]:
    """The contexts of `rows[is_kept]`, by their rows in it."""
    if not contexts:
        return {}
    rows = np.fromiter(contexts, np.int64, len(contexts))
    rows = rows[is_kept[rows]]
    moved = np.cumsum(is_kept)[rows] - 1
    return {new: contexts[old] for new, old in zip(moved.tolist(), rows.tolist(), strict=True)}
