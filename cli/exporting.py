"""`tiderank export`: the stored events or items, in a file that `import` reads back."""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np
import orjson

from ..client import Event, EventColumns, Item
from ..files.file_names import JSON_LINES, format_suffix, is_gzipped
from ..runtime.reporting import UserError

if TYPE_CHECKING:  # Elsewhere it is imported when needed, since it takes a while to load.
    import pyarrow as pa

Kind = Literal["events", "items"]
Table = dict[str, Sequence[Any]]  # Some rows, by column. Times are in microseconds.

_TIMES = ("time", "available_from", "available_until", "added_at")
_UNKNOWN_AT_ZERO = ("time", "added_at")  # Left empty, these would be read back as the present.
_RARE = ("value", "context", "description", "embedding")
_NUMBERS_AT_ONCE = 100
_ITEMS_AT_ONCE = 500  # An item may have a long embedding.
_PAGES_PER_ROW_GROUP = {"events": 10, "items": 1}
_IDS = ("user_id", "item_id", "type", "recommendation_id")
_LOST_IN_CSV = re.compile(r"\A\s|\s\Z|[\r\n\0]")
_FORMULA = re.compile(r"'*[-=+@\t\r]")  # With apostrophes too, so that adding one can be undone.


def export_events(pages: Iterable[EventColumns], path: Path) -> int:
    """Returns how many it wrote."""
    names, counts = [field.name for field in fields(Event)], []

    def tables() -> Iterator[Table]:
        for page in pages:
            counts.append(len(page))
            yield dict(zip(names, vars(page).values(), strict=True))

    _write(tables(), path, "events")
    return sum(counts)


def export_items(items: Iterable[Item], path: Path) -> int:
    """Returns how many it wrote."""
    left, counts = iter(items), []

    def tables() -> Iterator[Table]:
        while some := [*islice(left, _ITEMS_AT_ONCE)]:
            counts.append(len(some))
            rows = [part for item in some for part in in_parts(item)]
            yield {
                f.name: [_cell(f.name, getattr(row, f.name)) for row in rows] for f in fields(Item)
            }

    _write(tables(), path, "items")
    return sum(counts)


def in_parts(item: Item) -> Iterator[Item]:
    """Splits an item that has more numeric attributes than one upsert takes."""
    numbers = [*item.numbers.items()]
    for start in range(0, len(numbers) or 1, _NUMBERS_AT_ONCE):
        yield replace(item, numbers=dict(numbers[start : start + _NUMBERS_AT_ONCE]))


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to. The file appears atomically, and only its owner can read it."""
    if path.exists():
        raise UserError(f"{path} exists already. Remove it, or choose another name.")
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".tiderank-") as folder:
            (unfinished := Path(folder, path.name)).touch(0o600)
            yield unfinished
            with unfinished.open("rb") as file:
                os.fsync(file.fileno())
            unfinished.rename(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}") from error


def _cell(name: str, value: Any) -> Any:
    if name not in _TIMES:
        return value
    return round((value or 0) * 1e6) if value or name in _UNKNOWN_AT_ZERO else None


def _write(tables: Iterator[Table], path: Path, kind: Kind) -> None:
    writers = dict.fromkeys(JSON_LINES, _write_json_lines) | {".csv": _write_csv}
    if not is_gzipped(path):  # Parquet is compressed within.
        writers[".parquet"] = _write_parquet
    if not (write := writers.get(format_suffix(path))):
        raise UserError(f"{path} must end in .jsonl, .jsonl.gz, .csv, .csv.gz or .parquet.")
    opener: Any = partial(gzip.open, compresslevel=1) if is_gzipped(path) else open
    with new_file(path) as unfinished, opener(unfinished, "wb") as file:
        write(tables, file, kind)


def _write_json_lines(tables: Iterator[Table], file: IO[bytes], kind: Kind) -> None:
    for table in tables:
        rows: list[dict[str, Any]] = [{} for _ in table["item_id"]]
        for name, column in table.items():
            cells = zip(rows, _dates(column) if name in _TIMES else column, strict=True)
            if name in _RARE:
                cells = [(row, cell) for row, cell in cells if cell is not None and cell != ()]
            for row, cell in cells:
                row[name] = cell
        file.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def _write_parquet(tables: Iterator[Table], file: IO[bytes], kind: Kind) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    with parquet.ParquetWriter(file, schema := _schema(kind)) as writer:
        batches = (pa.record_batch(table, schema) for table in tables)
        while group := [*islice(batches, _PAGES_PER_ROW_GROUP[kind])]:
            writer.write_table(pa.Table.from_batches(group))


def _write_csv(tables: Iterator[Table], file: IO[bytes], kind: Kind) -> None:
    import pyarrow as pa
    from pyarrow import csv

    plain, types = (pa.float64(), pa.bool_()), _schema(kind)
    schema = pa.schema((f.name, f.type if f.type in plain else pa.string()) for f in types)

    def cells(name: str, column: Sequence[Any]) -> Any:
        if name in _TIMES:
            return _dates(column)
        if pa.types.is_nested(own := types.field(name).type):
            return [
                None if cell in (None, ()) else json.dumps(cell, ensure_ascii=False)
                for cell in column
            ]
        return _as_csv_text(name, column) if own == pa.string() else column

    with csv.CSVWriter(file, schema) as writer:
        for table in tables:
            writer.write_batch(pa.record_batch([*map(cells, table, table.values())], schema))


def _dates(times_us: Sequence[int | None]) -> list[str | None]:
    moments = np.array([own or 0 for own in times_us], "datetime64[us]")
    texts = orjson.dumps(moments, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC)
    return [
        None if own is None else text
        for own, text in zip(times_us, orjson.loads(texts), strict=True)
    ]


def _schema(kind: Kind) -> "pa.Schema":
    import pyarrow as pa

    text, flag, time = pa.string(), pa.bool_(), pa.timestamp("us", "UTC")
    events = {
        "user_id": text,
        "item_id": text,
        "type": text,
        "time": time,
        "event_id": text,
        "recommendation_id": text,
        "value": pa.float64(),
        "context": pa.list_(text),
    }
    items = {
        "item_id": text,
        "title": text,
        "tags": pa.list_(text),
        "hidden": flag,
        "numbers": pa.map_(text, pa.float64()),
        "available_from": time,
        "available_until": time,
        "missing": flag,
        "deleted": flag,
        "events_only": flag,
        "embedding": pa.list_(pa.float32()),
        "description": text,
        "added_at": time,
    }
    return pa.schema(events if kind == "events" else items)


def _as_csv_text(name: str, column: Sequence[str | None]) -> Sequence[str | None]:
    distinct = [*filter(None, {*column})]
    for value in filter(_LOST_IN_CSV.search, distinct if name in _IDS else ()):
        raise UserError(
            f"The {name} {value!a} has space around it or a line break or NUL in it, and would "
            "come back from CSV as another. Export to .parquet or .jsonl."
        )
    formulas = {*filter(_FORMULA.match, distinct)}
    return [f"'{own}" if own in formulas else own for own in column] if formulas else column
