"""`tiderank export`: the stored events or items, as JSON Lines that `import` reads back."""

import gzip
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..client import Event, Item
from ..files.rows import JSON_LINES, format_suffix, is_gzipped
from ..runtime.reporting import UserError

_TIMES = ("time", "available_from", "available_until", "added_at")
_UNKNOWN_AT_ZERO = ("time", "added_at")  # Left empty, these would be read back as the present.
_RARE = ("value", "context", "description", "embedding")
_NUMBERS_AT_ONCE = 100


def export(entries: Iterable[Event] | Iterable[Item], path: Path) -> int:
    """Returns how many entries it wrote."""
    if format_suffix(path) not in JSON_LINES:
        raise UserError(
            f"{path} must end in .jsonl or .jsonl.gz. CSV could not keep every id and tag as it is."
        )
    count, opener = 0, gzip.open if is_gzipped(path) else open
    with new_file(path) as partial, opener(partial, "wt", encoding="utf-8") as file:
        for entry in entries:
            for part in in_parts(entry) if isinstance(entry, Item) else [entry]:
                file.write(json.dumps(_fields(part), ensure_ascii=False) + "\n")
            count += 1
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


def _fields(entry: Event | Item) -> dict[str, Any]:
    fields = filled_fields(entry)
    for name in fields.keys() & _TIMES:
        is_set = fields[name] or name in _UNKNOWN_AT_ZERO
        fields[name] = datetime.fromtimestamp(fields[name], UTC).isoformat() if is_set else None
    return fields
