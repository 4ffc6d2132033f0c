"""Parses the cells that a row can do without: a context, an embedding and a description.

Each is checked as the server would check it, so that a bad one need not cost its row.
"""

import json
from array import array
from collections.abc import Iterable
from math import isfinite
from typing import Any

from ..protos.limits import (
    MAX_CONTEXT_TAGS,
    MAX_DESCRIPTION_BYTES,
    MAX_EMBEDDING_LENGTH,
    MAX_ID_BYTES,
)
from ..protos.placeholders import PLACEHOLDERS
from . import cells

NO_TAG = PLACEHOLDERS - {"NA"}  # That may be a region or a country.


def context(columns: Iterable[tuple[str, Any]], separator: str) -> list[str]:
    """From columns' names and cells. A bare value gets its column's name, as in `device:3`."""
    tags = []
    for name, value in columns:
        if isinstance(value, dict) or (isinstance(value, str) and value.startswith("{")):
            raise ValueError("context must be tags, such as country:de, and is an object")
        own = cells.tags(str(value).lower() if type(value) is bool else value, separator, "context")
        prefix = "" if name.lower() == "context" else f"{name}:"
        tags += [tag if ":" in tag else prefix + tag for tag in own if tag not in NO_TAG]
    if len(tags) > MAX_CONTEXT_TAGS:
        raise ValueError(f"context has {len(tags):,} tags; the limit is {MAX_CONTEXT_TAGS}")
    if any(len(tag.encode()) > MAX_ID_BYTES for tag in tags):
        raise ValueError(f"context has a tag of over {MAX_ID_BYTES} bytes")
    return tags


def embedding(value: Any) -> list[float] | None:
    """From a list, or from one as JSON prints it. An empty list removes the stored embedding."""
    if value is None or value == "" or value != value:
        return None
    try:
        numbers = json.loads(value) if isinstance(value, str) else value
        if not (isinstance(numbers, list) and set(map(type, numbers)) <= {int, float}):
            raise ValueError
        stored = array("f", numbers)
    except (ValueError, OverflowError, RecursionError):
        raise ValueError("embedding must be a list of numbers, such as [0.1, -0.5]") from None
    if len(stored) > MAX_EMBEDDING_LENGTH:
        raise ValueError(f"embedding has over {MAX_EMBEDDING_LENGTH:,} numbers")
    if stored and not (any(stored) and isfinite(sum(stored))):
        raise ValueError("embedding must have finite numbers that are not all zero")
    return numbers


def description(text: str) -> str:
    """As much as the server takes."""
    return text.encode()[:MAX_DESCRIPTION_BYTES].decode(errors="ignore")
