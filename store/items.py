"""The stored catalogue: items, their numbers, and the log of their changes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

from ..core.catalogue import Item
from .connection import Connection, Script, StoreReplacedError

STAMP_FIELDS = "name", "version", "has_feed"
MAX_STORED_NUMBERS = 10_000  # Numeric attributes per item. Each change rewrites all of them.

_NUMBER = "#"  # Starts the stored name of a numeric attribute.
_UPSERT, _READ_CHANGES = Script("upsert_items.lua"), Script("read_changes.lua", flags="no-writes")


class ItemChange(TypedDict):
    """Fields that are left out keep their stored values."""

    item_id: str
    upserted: NotRequired[bool]  # Without it or any attribute, only events have named the item.
    title: NotRequired[str]
    tags: NotRequired[list[str]]
    hidden: NotRequired[bool]
    numbers: NotRequired[dict[str, float | None]]  # Each is a field of its own. None removes it.
    available_from: NotRequired[float]
    available_until: NotRequired[float]
    missing: NotRequired[bool]
    deleted: NotRequired[bool]  # True forgets the other fields.


class Stamp(NamedTuple):
    version: int
    has_feed: bool  # Whether a feed has ever been sent as the whole catalogue.


class Items:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._keys = [
            connection.key("catalogue", name) for name in ("state", "numbers", "items", "changes")
        ]

    def upsert(self, changes: Sequence[ItemChange], is_limited: bool = True) -> list[int | None]:
        """Apply in order. Returns each item's number, or None if it exceeds MAX_STORED_NUMBERS."""
        waiting, numbers = [_stored(change) for change in changes], []
        limit, count = MAX_STORED_NUMBERS if is_limited else 0, len(changes)
        while len(numbers) < len(waiting):
            given = waiting[len(numbers) : len(numbers) + 2 * count]
            done = self._connection.call(*_UPSERT(self._keys, [limit, *given]))
            numbers, count = numbers + done, len(done)
        return numbers

    def note_feed(self) -> None:
        self._connection.call("HSET", self._connection.state_key, "has_feed", 1)

    def stamp(self, at_least: int, fields: list[bytes | None] | None = None) -> Stamp:
        """From the `STAMP_FIELDS` that were read with a history, or else from Redis.

        `at_least` is a version that the caller saw earlier: a lower one means Redis lost data.
        """
        name, version, has_feed = fields or self._connection.call(
            "HMGET", self._connection.state_key, *STAMP_FIELDS
        )
        if name != self._connection.identity.encode() or int(version or 0) < at_least:
            raise StoreReplacedError("Redis has lost data since this process started")
        return Stamp(int(version or 0), bool(has_feed))

    def version(self, at_least: int) -> int:
        return self.stamp(at_least).version

    def changes(self, since: int) -> Iterator[tuple[int, Item]]:
        """Every item that changed after that version, as it is now, with its change's version."""
        has_more = True
        while has_more:
            page, has_more = self._connection.call(*_READ_CHANGES(self._keys[2:], [since]))
            for since, number, stored in page:
                yield since, _item(number, json.loads(stored))


def _stored(change: ItemChange) -> str:
    """Defaults are stored as absent, and floats as text, since Lua's JSON would round them."""
    fields = {name: value or None for name, value in change.items() if name != "numbers"}
    fields |= {_NUMBER + name: value for name, value in change.get("numbers", {}).items()}
    return json.dumps({n: repr(v) if isinstance(v, float) else v for n, v in fields.items()})


def _item(number: int, fields: dict[str, Any]) -> Item:
    fields["events_only"] = fields.keys() <= {"item_id", "missing"}
    fields.pop("upserted", None)
    numbers = {n[1:]: float(fields.pop(n)) for n in list(fields) if n.startswith(_NUMBER)}
    for name in fields.keys() & {"available_from", "available_until"}:
        fields[name] = float(fields[name])
    return Item(number, tags=tuple(fields.pop("tags", ())), numbers=numbers, **fields)
