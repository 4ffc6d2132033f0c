"""Page tokens. A token carries all its state, so any replica can take it, at any time."""

import base64
import zlib
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..ranking.arrays import NO_ITEMS, Ints
from ..store.histories import Place
from .validation import InvalidError

Kind = Literal["list", "history", "events", "items"]

MAX_LISTED = 10_000  # A list's token holds the items of its earlier pages.
_TYPES: dict[Kind, str] = {"list": "<u4", "history": "<i8", "events": "<i8", "items": "<u4"}
_LENGTHS: dict[Kind, range] = {
    "list": range(MAX_LISTED),
    "history": range(2, 3),
    "events": range(2, 3),
    "items": range(1, 2),
}


def write(kind: Kind, numbers: Sequence[int] | Ints) -> str:
    body = np.array(numbers, _TYPES[kind]).tobytes()
    return base64.urlsafe_b64encode(_checksum(kind, body) + body).decode() if body else ""


def read(kind: Kind, token: str) -> Ints:
    if not token:
        return NO_ITEMS
    try:
        content = base64.urlsafe_b64decode(token)
        numbers = np.frombuffer(content[4:], _TYPES[kind]).astype(np.int64)
        if (
            content[:4] == _checksum(kind, content[4:])
            and len(numbers) in _LENGTHS[kind]
            and (numbers >= 0).all()
        ):
            return numbers
    except ValueError:
        pass
    raise InvalidError("page_token is not one that this call returned")


def write_place(place: Place | None) -> str:
    return write("events", place or ())


def read_place(token: str) -> Place:
    return Place(*read("events", token).tolist())


def _checksum(kind: Kind, body: bytes) -> bytes:
    return zlib.crc32(kind.encode() + body).to_bytes(4)
