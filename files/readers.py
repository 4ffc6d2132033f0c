"""Event and item files, read into what the client sends."""

import hashlib
import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..client.messages import Event, Item
from ..protos.limits import YEAR_10000
from ..protos.placeholders import PLACEHOLDERS
from . import cells, extras
from .cells import AmbiguousError, DateOrder, DecimalMark
from .columns import Columns, FileError
from .csv_records import BadRow
from .rows import Cells, RowReader

UNKNOWN_TIME = 0.0  # The API marks an unknown time as the epoch.

_ITEM_ID = ("product_id", "movie_id", "article_id")
_LESS_LIKELY_ITEM_ID = ("item", "product", "sku")
_EVENT_COLUMNS = Columns(
    {
        "user_id": (),
        "item_id": (),
        "type": ("event_type", "feedback_type"),
        "time": ("timestamp", "event_time", "datetime"),
        "date": (),
        "event_id": (),
        "recommendation_id": (),
    },
    required=("user_id", "item_id"),
    last_resorts={
        "user_id": ("user", "customer_id", "visitor_id"),
        "item_id": (*_ITEM_ID, *_LESS_LIKELY_ITEM_ID),
        "type": ("event", "event_name", "action"),
        "time": ("created_at", "ts"),
    },
    # Events imported without their times would all be doubled by a later import with them.
    suspects={("time", "date"): r"(date|time|timestamp|[ _]at|[ _]ts)$"},
    extras={"value": (), "context": ()},
    unless={"value": "feedback_type"},  # Gorse's `Value` is a rating or a count, and not money.
)
_ITEM_COLUMNS = Columns(
    {
        "item_id": (),
        "title": (),
        "description": (),
        "tags": (
            "genres",
            "genre",
            "categories",
            "category",
            "labels",
            "category_l1",
            "category_l2",
            "category_l3",
        ),
        "numbers": (),
        "numbers.price": ("price",),
        "hidden": ("is_hidden",),
        "available_from": (),
        "available_until": (),
        "missing": (),
        "deleted": (),
        "events_only": (),
    },
    required=("item_id",),
    last_resorts={
        "item_id": (*_ITEM_ID, *_LESS_LIKELY_ITEM_ID, "id"),
        "title": ("name", "product_name", "headline"),
        "description": ("comment",),
    },
    families=("tags", "numbers"),
    extras={
        "embedding": (),
        "added_at": (
            "date_added",
            "created_at",
            "date_created",
            "creation_timestamp",
            "published_at",
        ),
    },
)
_WINDOW = ("available_from", "available_until")
_DESCRIPTION_AS_TITLE = 200  # Characters.

Found = TypeVar("Found")
Entry = TypeVar("Entry", Event, Item)


@dataclass(frozen=True)
class Dialect:
    """The user's options for what cannot be inferred from a file."""

    columns: Sequence[tuple[str, str]] = ()  # Pairs of a meaning and a column's name.
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    default_type: str = "view"
    tag_separator: str = "|"


class Entries(Generic[Entry]):
    """Yields each row as (line, entry), or as a BadRow with the reason."""

    def __init__(self, path: Path, columns: Columns, dialect: Dialect) -> None:
        self.table = RowReader(path, replace(columns, chosen=dialect.columns))
        self._dialect = dialect
        self._has_read_a_time = False
        self._line = 0

    def __iter__(self) -> Iterator[tuple[int, Entry] | BadRow]:
        self.table.ignored_cells.clear()
        for row in self.table:
            if isinstance(row, BadRow):
                yield row
                continue
            self._line = row[0]
            try:
                yield row[0], self._entry(row[1])
            except ValueError as error:
                yield BadRow(row[0], str(error))

    def _entry(self, row: Cells) -> Entry:
        raise NotImplementedError

    def _extra(self, row: Cells, meaning: str, read: Callable[[Any], Found]) -> Found | None:
        """A cell that cannot be read fails its row only if the user has chosen its column."""
        if (cell := row.get(meaning)) is None or (isinstance(cell, str) and cell in PLACEHOLDERS):
            return None
        try:
            return read(cell)
        except ValueError as error:
            if meaning not in self.table.columns.unchosen_extras:
                raise
            first = 0, BadRow(self._line, str(error))
            count, example = self.table.ignored_cells.get(meaning, first)
            self.table.ignored_cells[meaning] = count + 1, example
            return None

    def _time(self, row: Cells, column: str) -> float | None:
        """If the file's first time is ambiguous, the whole file is refused, not just the row."""
        try:
            time = cells.seconds(column, row.get(column), lambda: self._date_order)
            if time and not self._has_read_a_time and cells.looks_like_spreadsheet_days(time):
                raise AmbiguousError(
                    f"times such as {row[column]} look like a spreadsheet's day numbers; format "
                    "the column as YYYY-MM-DD HH:MM:SS and save it again"
                )
        except AmbiguousError as error:
            raise (
                error if self._has_read_a_time else FileError(f"{self.table.path}: {error}")
            ) from None
        self._has_read_a_time |= bool(time)
        return time

    @cached_property
    def _date_order(self) -> DateOrder | None:
        """One date such as 31/01/2024, anywhere in the file, settles it for all."""
        return self._dialect.date_order or self._first(
            cells.evident_order, "time", "date", *_WINDOW
        )

    def _mark_in(self, doubtful: str) -> DecimalMark | None:
        is_plain = "." in doubtful and self.table.separator != ";"
        return self._decimal_mark or ("point" if is_plain else None)

    @cached_property
    def _decimal_mark(self) -> DecimalMark | None:
        """One number such as 12,50, anywhere in the file, settles it for all."""
        return self._dialect.decimal_mark or self._first(cells.evident_mark, "numbers.", "value")

    def _first(self, evidence: Callable[[Any], Found | None], *meanings: str) -> Found | None:
        """Reads the file a second time, which a pipe does not allow."""
        rows = RowReader(self.table.path, self.table.columns) if self.table.path.is_file() else ()
        values = (
            value
            for row in rows
            if not isinstance(row, BadRow)
            for meaning, value in row[1].items()
            if meaning.startswith(meanings)
        )
        return next((found for value in values if (found := evidence(value))), None)


class _Events(Entries[Event]):
    def __iter__(self) -> Iterator[tuple[int, Event] | BadRow]:
        # A nameless database spills to a temporary file, so memory does not grow with the rows.
        with closing(sqlite3.connect("")) as self._counts:
            self._counts.execute("PRAGMA cache_size = -32768")
            self._counts.execute("CREATE TABLE seen (row INTEGER PRIMARY KEY, count INTEGER)")
            yield from super().__iter__()

    def _entry(self, row: Cells) -> Event:
        event_type = cells.text("type", row.get("type")) or self._dialect.default_type
        key = _filled(row, "user_id"), _filled(row, "item_id"), event_type.lower()
        if "date" in row:
            row["time"] = cells.joined(row["date"], row.get("time"))
        time, event_id = self._time(row, "time"), cells.text("event_id", row.get("event_id"))
        if time is None and (not event_id or event_id in PLACEHOLDERS):
            # Equal rows are separate events, yet a second import must give them the same ids.
            event_id = f"occurrence-{self._occurrence(key)}"
        quoted = cells.text("recommendation_id", row.get("recommendation_id"))
        value = self._extra(row, "value", self._value)
        context = self._extra(row, "context", self._context) or ()
        return Event(*key, time or UNKNOWN_TIME, event_id, quoted, value, context)

    def _value(self, cell: Any) -> float | None:
        value = cells.number("value", cell, self._mark_in)
        if value and not math.isfinite(value):
            raise ValueError("value must be finite")
        return value

    def _context(self, columns: list[tuple[str, Any]]) -> list[str]:
        return extras.context(columns, self._dialect.tag_separator)

    def _occurrence(self, key: tuple[str, ...]) -> int:
        digest = hashlib.blake2b(ascii(key).encode(), digest_size=8).digest()
        counting = (
            "INSERT INTO seen VALUES (?, 1) "
            "ON CONFLICT (row) DO UPDATE SET count = count + 1 RETURNING count"
        )
        return self._counts.execute(counting, [int.from_bytes(digest, signed=True)]).fetchone()[0]


class _Items(Entries[Item]):
    _embedding_length = 0  # Of the file's first.

    def _entry(self, row: Cells) -> Item:
        description = cells.text("description", row.get("description"))
        if "title" in row:
            title = cells.text("title", row["title"])
        elif (title := description[:_DESCRIPTION_AS_TITLE]) == description:
            description = ""  # The title says it all.
        tags, numbers = self._attributes(row)
        return Item(
            _filled(row, "item_id"),
            title=title or None,
            tags=tags,
            hidden=cells.truth("hidden", row.get("hidden")),
            numbers=numbers,
            **{column: self._time(row, column) or 0 for column in _WINDOW if column in row},
            missing=cells.truth("missing", row.get("missing")),
            deleted=bool(cells.truth("deleted", row.get("deleted"))),
            events_only=bool(cells.truth("events_only", row.get("events_only"))),
            embedding=self._extra(row, "embedding", self._embedding),
            description=None
            if description in PLACEHOLDERS
            else extras.description(description) or None,
            added_at=self._extra(row, "added_at", self._added_at),
        )

    def _embedding(self, cell: Any) -> list[float] | None:
        if numbers := extras.embedding(cell):
            self._embedding_length = first = self._embedding_length or len(numbers)
            if len(numbers) != first:
                raise ValueError(f"embedding has {len(numbers):,} numbers, and the first {first:,}")
        return numbers

    def _added_at(self, cell: Any) -> float | None:
        time = cells.seconds("added_at", cell, lambda: self._added_order)
        if time and cells.looks_like_spreadsheet_days(time):
            raise ValueError(f"added_at {cell} looks like a spreadsheet's day number; write a date")
        if time and not 0 < time < YEAR_10000:
            raise ValueError("added_at must be from 1970 to the year 9999")
        return time

    @cached_property
    def _added_order(self) -> DateOrder | None:
        """Apart from the other dates' order, which an extra column must not change."""
        own = self._dialect.date_order or self._first(cells.evident_order, "added_at")
        return own or self._date_order

    def _attributes(self, row: Cells) -> tuple[list[str] | None, dict[str, float | None]]:
        """An object among the tags, as Gorse's labels may be, holds named tags and numbers."""
        named = row.get("numbers") or {}
        if not isinstance(named, dict):
            raise ValueError('numbers must be an object, such as {"price": 9.5}')
        lists = [("", value) for value in row.get("tags", ()) if not isinstance(value, dict)]
        for labels in (value for value in row.get("tags", ()) if isinstance(value, dict)):
            named = named | {n: v for n, v in labels.items() if type(v) in (int, float)}
            lists += [(f"{n}:", v) for n, v in labels.items() if _is_text(v)]
        for meaning, value in row.items():
            family, _, name = meaning.partition(".")
            if family == "tags" and name:
                lists.append((f"{name}:", value))
            elif family == "numbers" and name:
                named = named | {name: value}
        separator = self._dialect.tag_separator
        tags = [prefix + tag for prefix, value in lists for tag in cells.tags(value, separator)]
        numbers = {name: cells.number(name, value, self._mark_in) for name, value in named.items()}
        return tags if lists or "tags" in row else None, numbers


def read_events(path: Path, dialect: Dialect | None = None) -> Entries[Event]:
    return _Events(path, _EVENT_COLUMNS, dialect or Dialect())


def read_items(path: Path, dialect: Dialect | None = None) -> Entries[Item]:
    return _Items(path, _ITEM_COLUMNS, dialect or Dialect())


def _filled(row: Cells, column: str) -> str:
    if (value := cells.text(column, row.get(column))) in ("", "\\N"):  # A database's null.
        raise ValueError(f"{column} is empty")
    return value


def _is_text(value: Any) -> bool:
    return all(isinstance(entry, str) for entry in (value if isinstance(value, list) else [value]))
