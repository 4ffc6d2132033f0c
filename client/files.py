"""Event and item files, read into what the client sends."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, TypeVar

from .messages import Event, Item
from .table import BadRow, FileError, Table

UNKNOWN_TIME = 0.0  # The API's word for it is the epoch itself.

_ITEM_ID = ("item", "product_id", "movie_id")
_EVENT_COLUMNS = {
    "user_id": ("user", "customer_id"),
    "item_id": _ITEM_ID,
    "type": ("event_type", "event"),
    "time": ("timestamp", "event_time", "datetime", "date", "created_at"),
    "event_id": (),
}
_ITEM_COLUMNS = {"item_id": _ITEM_ID, "title": (), "tags": ("genres",), "hidden": ()}

_EPOCH_NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]+)?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}[01][0-9][0-3][0-9]([0-9]{4}|[0-9]{6})?")
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, as Excel counts.
_TRUTHS = {"": None, "true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

Entry = TypeVar("Entry", Event, Item)


@dataclass(frozen=True)
class Entries(Generic[Entry]):
    """Yields each row as (line, entry), or as a BadRow that says why it is none."""

    table: Table
    _convert: Callable[[dict[str, str]], Entry]

    def __iter__(self) -> Iterator[tuple[int, Entry] | BadRow]:
        for row in self.table:
            if isinstance(row, BadRow):
                yield row
                continue
            try:
                yield row[0], self._convert(row[1])
            except ValueError as error:
                yield BadRow(row[0], str(error))


def read_events(path: Path) -> Entries[Event]:
    occurrences: Counter[int] = Counter()
    first_time = UNKNOWN_TIME

    def event(cells: dict[str, str]) -> Event:
        nonlocal first_time
        key = _filled(cells, "user_id"), _filled(cells, "item_id"), cells.get("type") or "view"
        time, event_id = _time(cells.get("time", "")), cells.get("event_id", "")
        first_time = first_time or time
        if _SPREADSHEET_DAYS[0] < first_time < _SPREADSHEET_DAYS[1]:
            raise FileError(
                f"{path} has times such as {cells['time']}, which look like a spreadsheet's day "
                "numbers; format the column as YYYY-MM-DD HH:MM:SS and save it again"
            )
        if time == UNKNOWN_TIME and not event_id:
            # Equal rows are separate events, yet a second import must give them the same ids.
            occurrences[hash(key)] += 1
            event_id = f"occurrence-{occurrences[hash(key)]}"
        return Event(*key, time, event_id)

    return Entries(Table(path, _EVENT_COLUMNS, ("user_id", "item_id")), event)


def read_items(path: Path) -> Entries[Item]:
    return Entries(Table(path, _ITEM_COLUMNS, ("item_id",)), _item)


def _item(cells: dict[str, str]) -> Item:
    hidden = cells.get("hidden", "")
    if hidden.lower() not in _TRUTHS:
        raise ValueError(f"hidden is {hidden[:40]!r}; write true or false")
    tags = None
    if "tags" in cells:
        tags = [tag.strip() for tag in cells["tags"].split("|") if tag.strip()]
    return Item(
        _filled(cells, "item_id"), cells.get("title") or None, tags, _TRUTHS[hidden.lower()]
    )


def _filled(cells: dict[str, str], column: str) -> str:
    if not cells[column]:
        raise ValueError(f"{column} is empty")
    return cells[column]


def _time(text: str) -> float:
    """Epoch seconds. A date without a zone is in UTC, so that every machine reads it alike."""
    if not text:
        return UNKNOWN_TIME
    if _COMPACT_DATE.fullmatch(text):
        raise ValueError(f"time {text} may be a date or an epoch number; write it as YYYY-MM-DD")
    if _EPOCH_NUMBER.fullmatch(text):
        seconds = float(text)
        while seconds >= 1e11:  # As seconds, the year 5138: these are milliseconds or finer.
            seconds /= 1000
        return seconds
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        raise ValueError(
            f"time {text[:40]!r} must be epoch seconds or milliseconds, or start with the year, as "
            "in 2024-01-31 18:05:00; other orders of day and month are ambiguous"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
