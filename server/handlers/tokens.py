"""Page tokens. A token carries all its state, so any replica can take it, at any time."""

import base64
import zlib
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ...core.arrays import NO_ITEMS, Ints
from ...store.connection import PARTITIONS
from ...store.timelines import Key
from ...store.walks import Place
from .validation import MAX_ID_BYTES, InvalidError

Kind = Literal["list", "history", "events", "aliases", "participants", "items"]

_FOREIGN = "page_token is not one that this call returned"

MAX_LISTED = 10_000  # A list's token holds the items of its earlier pages.
_PLACE = PARTITIONS + 5  # The numbers in a walk's cursor. The user id's bytes follow them.
_LENGTHS: dict[Kind, range] = {
    "list": range(MAX_LISTED),
    "history": range(3, 4),
    "events": range(_PLACE, _PLACE + MAX_ID_BYTES + 1),
    "aliases": range(2, 3),
    "participants": range(2, 3),
    "items": range(1, 2),
}


def write(kind: Kind, numbers: Sequence[int] | Ints) -> str:
    body = np.array(numbers, _type(kind)).tobytes()
    return base64.urlsafe_b64encode(_checksum(kind, body) + body).decode() if body else ""


def read(kind: Kind, token: str) -> Ints:
    if not token:
        return NO_ITEMS
    try:
        content = base64.urlsafe_b64decode(token)
        numbers = np.frombuffer(content[4:], _type(kind)).astype(np.int64)
        if (
            content[:4] == _checksum(kind, content[4:])
            and len(numbers) in _LENGTHS[kind]
            and (numbers >= 0).all()
        ):
            return numbers
    except ValueError:
        pass
    raise InvalidError(_FOREIGN)


def write_place(place: Place | None) -> str:
    if not place:
        return ""
    rest = (1 + place.is_moved, *place.rest) if place.rest else (0, 0, 0, 0)
    return write("events", [*place.cut, place.partition, *rest, *place.user_id.encode()])


def read_place(token: str) -> Place:
    numbers = read("events", token).tolist()
    partition, state, *key = numbers[PARTITIONS:_PLACE]
    try:
        user_id = bytes(numbers[_PLACE:]).decode()
    except ValueError:
        raise InvalidError(_FOREIGN) from None
    rest = Key(*key) if state else None
    return Place(tuple(numbers[:PARTITIONS]), partition, user_id, rest, is_moved=state == 2)


def _type(kind: Kind) -> str:
    return "<u4" if kind in ("list", "items") else "<i8"


def _checksum(kind: Kind, body: bytes) -> bytes:
    return zlib.crc32(kind.encode() + body).to_bytes(4)
