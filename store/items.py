"""The stored catalogue: items, their numbers, and the log of their changes."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, NotRequired, TypedDict

from ..core.catalogue import Item
from .connection import Connection, Script, StoreReplacedError

STAMP_FIELDS = "name", "version", "has_feed", "scenarios"
MAX_STORED_NUMBERS = 10_000  # Numeric attributes per item. Each change rewrites all of them.

_NUMBER = "#"  # Starts the stored name of a numeric attribute.
_KEYS = "state", "numbers", "items", "changes", "descriptions", "embeddings"
_APART = "numbers", "description", "embedding"  # The fields of a change that are not stored as is.
_UPSERT = Script("upsert_items.lua")
_READ_CHANGES = Script("item_pages.lua", "read_changes.lua", flags="no-writes")
_READ_ITEMS = Script("item_pages.lua", "read_items.lua", flags="no-writes")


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
    deleted: NotRequired[bool]  # True forgets the other fields, apart from `added_at`.
    added_at: NotRequired[float]
    description: NotRequired[str]
    embedding: NotRequired[bytes]  # Little-endian float32. Empty removes it.


class OtherLength(NamedTuple):
    """An item was refused, since the other items' embeddings have this length."""

    length: int


# An item's number, or why it was refused. None: it would exceed MAX_STORED_NUMBERS.
Outcome = int | OtherLength | None


class Stamp(NamedTuple):
    version: int
    has_feed: bool  # Whether a feed has ever been sent as the whole catalogue.
    scenarios: str  # Their version.


class Items:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._keys = [connection.key("catalogue", name) for name in _KEYS]

    def upsert(
        self, changes: Sequence[ItemChange], is_limited: bool = True, now: float = 0
    ) -> list[Outcome]:
        """Apply in order. `now` becomes the `added_at` of new items that are given none."""
        waiting, numbers = [(_stored(change), *_content(change)) for change in changes], []
        limit, count = MAX_STORED_NUMBERS if is_limited else 0, len(changes)
        while len(numbers) < len(waiting):
            given = waiting[len(numbers) : len(numbers) + 2 * count]
            arguments = [limit, repr(now) if now else "", *chain.from_iterable(given)]
            done = self._connection.call(*_UPSERT(self._keys, arguments))
            numbers, count = numbers + done, len(done)
        return [OtherLength(own[0] // 4) if isinstance(own, list) else own for own in numbers]

    def note_feed(self) -> None:
        self._connection.call("HSET", self._connection.state_key, "has_feed", 1)

    def stamp(self, at_least: int, fields: list[bytes | None] | None = None) -> Stamp:
        """From the `STAMP_FIELDS` that were read with a history, or else from Redis.

        `at_least` is a version that the caller saw earlier: a lower one means Redis lost data.
        """
        name, version, has_feed, scenarios = fields or self._connection.call(
            "HMGET", self._connection.state_key, *STAMP_FIELDS
        )
        if name != self._connection.identity.encode() or int(version or 0) < at_least:
            raise StoreReplacedError("Redis has lost data since this process started")
        return Stamp(int(version or 0), bool(has_feed), (scenarios or b"").decode())

    def version(self, at_least: int) -> int:
        return self.stamp(at_least).version

    def changes(self, since: int, with_content: bool = False) -> Iterator[tuple[int, Item]]:
        """Every item that changed after that version, as it is now, with its change's version.

        Only `with_content` reads the descriptions and the embeddings.
        """
        keys, has_more = self._keys[2:] if with_content else self._keys[2:4], True
        while has_more:
            page, has_more = self._connection.call(*_READ_CHANGES(keys, [since]))
            for since, *row in page:
                yield since, _item(*row)

    def page(self, first: int, most: int) -> tuple[list[Item], bool]:
        """Whole items from that number on, about a megabyte at most, and whether more follow."""
        page, has_more = self._connection.call(*_READ_ITEMS(self._keys[2:], [first, most]))
        return [_item(*row) for _, *row in page], bool(has_more)


def _stored(change: ItemChange) -> str:
    """Defaults are stored as absent, and floats as text, since Lua's JSON would round them."""
    fields = {name: value or None for name, value in change.items() if name not in _APART}
    fields |= {_NUMBER + name: value for name, value in change.get("numbers", {}).items()}
    return json.dumps({n: repr(v) if isinstance(v, float) else v for n, v in fields.items()})


def _content(change: ItemChange) -> list[bytes]:
    """The description and the embedding, as upsert_items.lua takes them."""
    description = change.get("description")
    given = None if description is None else description.encode(), change.get("embedding")
    return [b"" if value is None else b"=" + value for value in given]


def _item(number: int, stored: bytes, description: bytes = b"", embedding: bytes = b"") -> Item:
    fields: dict[str, Any] = json.loads(stored)
    fields["events_only"] = fields.keys() <= {"item_id", "missing", "added_at"}
    fields["description"], fields["embedding"] = description.decode(), embedding
    fields.pop("upserted", None)
    numbers = {n[1:]: float(fields.pop(n)) for n in list(fields) if n.startswith(_NUMBER)}
    for name in fields.keys() & {"available_from", "available_until", "added_at"}:
        fields[name] = float(fields[name])
    return Item(number, tags=tuple(fields.pop("tags", ())), numbers=numbers, **fields)
