"""`tiderank export`: the stored events or items, in a file that `import` reads back."""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any, Literal

from ..client import Event, Item
from ..files.file_names import JSON_LINES, format_suffix, is_gzipped
from ..runtime.reporting import UserError

if TYPE_CHECKING:  # Elsewhere it is imported when needed, since it takes a while to load.
    import pyarrow as pa

Kind = Literal["events", "items"]
Row = dict[str, Any]

_TIMES = ("time", "available_from", "available_until", "added_at")
_UNKNOWN_AT_ZERO = ("time", "added_at")  # Left empty, these would be read back as the present.
_RARE = ("value", "context", "description", "embedding")
_NUMBERS_AT_ONCE = 100
_ROWS_AT_ONCE = {"events": 20_000, "items": 500}  # An item may have a long embedding.
_IDS = ("user_id", "item_id", "type", "recommendation_id")
_LOST_IN_CSV = re.compile(r"\A\s|\s\Z|[\r\n\0]")
_FORMULA = re.compile(r"'*[-=+@\t\r]")  # With apostrophes too, so that adding one can be undone.


def export(entries: Iterable[Event] | Iterable[Item], path: Path, kind: Kind = "events") -> int:
    """Returns how many entries it wrote."""
    writers = dict.fromkeys(JSON_LINES, _write_json_lines) | {".csv": _write_csv}
    if not is_gzipped(path):  # Parquet is compressed within.
        writers[".parquet"] = _write_parquet
    if not (write := writers.get(format_suffix(path))):
        raise UserError(f"{path} must end in .jsonl, .jsonl.gz, .csv, .csv.gz or .parquet.")
    count = 0

    def rows() -> Iterator[Row]:
        nonlocal count
        for entry in entries:
            yield from map(_row, in_parts(entry) if isinstance(entry, Item) else [entry])
            count += 1

    opener: Any = gzip.open if is_gzipped(path) else open
    with new_file(path) as partial, opener(partial, "wb") as file:
        write(rows(), file, kind)
    return count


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
            (partial := Path(folder, path.name)).touch(0o600)
            yield partial
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.rename(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}") from error


def filled_fields(entry: Event | Item) -> dict[str, Any]:
    """Leaves out the empty ones among the fields that most entries lack."""
    fields = vars(entry).copy()
    for name in _RARE:
        if fields.get(name, 0) in (None, ()):
            del fields[name]
    return fields


def _row(entry: Event | Item) -> Row:
    row = filled_fields(entry)
    for name in row.keys() & _TIMES:
        is_set = row[name] or name in _UNKNOWN_AT_ZERO
        row[name] = datetime.fromtimestamp(row[name], UTC) if is_set else None
    return row


def _write_json_lines(rows: Iterator[Row], file: IO[bytes], kind: Kind) -> None:
    file.writelines(f"{_json(row)}\n".encode() for row in rows)


def _write_parquet(rows: Iterator[Row], file: IO[bytes], kind: Kind) -> None:
    from pyarrow import parquet

    with parquet.ParquetWriter(file, schema := _schema(kind)) as writer:
        _write_batches(writer, rows, schema, _ROWS_AT_ONCE[kind])


def _write_csv(rows: Iterator[Row], file: IO[bytes], kind: Kind) -> None:
    import pyarrow as pa
    from pyarrow import csv

    plain = pa.float64(), pa.bool_()
    schema = pa.schema((f.name, f.type if f.type in plain else pa.string()) for f in _schema(kind))
    cells = ({name: _csv_cell(name, value) for name, value in row.items()} for row in rows)
    with csv.CSVWriter(file, schema) as writer:
        _write_batches(writer, cells, schema, _ROWS_AT_ONCE[kind])


def _write_batches(writer: Any, rows: Iterator[Row], schema: "pa.Schema", size: int) -> None:
    import pyarrow as pa

    while batch := list(islice(rows, size)):
        writer.write_batch(pa.RecordBatch.from_pylist(batch, schema))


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


def _csv_cell(name: str, value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list | tuple | dict):
        return _json(value)
    if not isinstance(value, str):
        return value
    if name in _IDS and _LOST_IN_CSV.search(value):
        raise UserError(
            f"The {name} {value!a} has space around it or a line break or NUL in it, and would "
            "come back from CSV as another. Export to .parquet or .jsonl."
        )
    return f"'{value}" if _FORMULA.match(value) else value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=datetime.isoformat)
