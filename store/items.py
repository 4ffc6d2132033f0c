"""The stored catalogue: items, their numbers, and the log of their changes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NotRequired, TypedDict

from ..ranking.catalogue import Item
from .connection import Connection, StoreReplacedError

_CHANGES_PER_READ = 2000
_NUMBER = "#"  # Starts the stored name of a number.


class ItemChange(TypedDict):
    """Fields that are left out keep their stored values."""

    item_id: str
    title: NotRequired[str]
    tags: NotRequired[list[str]]
    hidden: NotRequired[bool]
    numbers: NotRequired[dict[str, float | None]]  # Each is a field of its own. None removes it.
    available_from: NotRequired[float]
    available_until: NotRequired[float]
    missing: NotRequired[bool]
    deleted: NotRequired[bool]  # True forgets the other fields.


class Items:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._upsert = connection.script("upsert_items.lua")
        self._read_changes = connection.script("read_changes.lua")
        self._keys = [
            connection.key("catalogue", name) for name in ("state", "numbers", "items", "changes")
        ]

    def upsert(self, changes: Sequence[ItemChange]) -> list[int]:
        """Apply the changes in order, and return the items' numbers."""
        numbers: Any = self._upsert(self._keys, [_stored(change) for change in changes])
        return numbers

    def version(self, at_least: int, stamp: list[bytes | None] | None = None) -> int:
        """The catalogue's version, from a stamp read with a history or else from Redis.

        `at_least` is a version that the caller had before the stamp was read.
        """
        identity, version = stamp or self._connection.read([self._connection.stamp_command])[0]
        if identity != self._connection.identity.encode() or int(version or 0) < at_least:
            raise StoreReplacedError("Redis has lost data since this process started")
        return int(version or 0)

    def changes(self, since: int) -> Iterator[tuple[int, Item]]:
        """Every item that changed after that version, as it is now, with its change's version."""
        while True:
            page: Any = self._read_changes(self._keys[2:], [since, _CHANGES_PER_READ])
            for version, number, stored in page:
                yield version, _item(number, json.loads(stored))
            if len(page) < _CHANGES_PER_READ:
                return
            since = page[-1][0]


def _stored(change: ItemChange) -> str:
    """Defaults are stored as absent, and floats as text, since Lua's JSON would round them."""
    fields = {name: value or None for name, value in change.items() if name != "numbers"}
    fields |= {_NUMBER + name: value for name, value in change.get("numbers", {}).items()}
    return json.dumps({n: repr(v) if isinstance(v, float) else v for n, v in fields.items()})


def _item(number: int, fields: dict[str, Any]) -> Item:
    numbers = {n[1:]: float(fields.pop(n)) for n in list(fields) if n.startswith(_NUMBER)}
    for name in fields.keys() & {"available_from", "available_until"}:
        fields[name] = float(fields[name])
    return Item(number, tags=tuple(fields.pop("tags", ())), numbers=numbers, **fields)
