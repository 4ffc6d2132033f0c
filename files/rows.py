"""The rows of a CSV, TSV, JSON Lines or Parquet file, plain or gzipped, in bounded memory."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from . import csv_records
from .columns import Columns, FileError
from .csv_records import BadRow

JSON_LINES = (".jsonl", ".ndjson", ".json")
_HEADER_WITHIN_LINES = 20
_LONGEST_LINE = 4 * 2**20
_UNDECODED = re.compile("[\ud800-\udfff]")

Cells = dict[str, Any]  # By meaning. Text from CSV; the other formats have types of their own.
Row = tuple[int, Cells]


class RowReader:
    """Yields each row with its line, which in Parquet is its number from 1."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.path = path
        self.columns = columns
        self.ignored_columns: dict[str, None] = {}
        # By meaning: how many cells of an extra column were passed over, and the first.
        self.ignored_cells: dict[str, tuple[int, BadRow]] = {}
        self.separator = ""
        self._file: BinaryIO | None = None

    @property
    def bytes_read(self) -> int:
        file = self._file
        return file.tell() if file and not file.closed and file.seekable() else 0

    def __iter__(self) -> Iterator[Row | BadRow]:
        try:
            with self.path.open("rb") as self._file:
                content: Any = (
                    gzip.GzipFile(fileobj=self._file) if is_gzipped(self.path) else self._file
                )
                if (suffix := format_suffix(self.path)) == ".parquet":
                    yield from self._parquet(content)
                    return
                text = io.TextIOWrapper(content, "utf-8-sig", "surrogateescape")
                yield from self._json_lines(text) if suffix in JSON_LINES else self._csv(text)
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"Cannot read {self.path}: {reason}") from error

    def _csv(self, text: TextIO) -> Iterator[Row | BadRow]:
        """The header is the line that names the most columns. It also tells the separator."""
        lines = _lines(text)
        top = list(islice(lines, _HEADER_WITHIN_LINES))
        readings = [
            (csv_records.cells_of(content, separator), separator, line)
            for line, content in enumerate(top, 1)
            for separator in csv_records.SEPARATORS
        ]
        headers = [reading for reading in readings if not self.columns.lacking(reading[0])]
        if not headers:
            raise self._no_header([cells for cells, *_ in readings], "as CSV in UTF-8")
        header, self.separator, line = max(headers, key=lambda h: len(self.columns.match(h[0])))
        pick = self._picker(header)
        for row in csv_records.rows(chain(top[line:], lines), self.separator, header, line + 1):
            yield row if isinstance(row, BadRow) else self._checked(row[0], pick(row[1]))

    def _json_lines(self, text: TextIO) -> Iterator[Row | BadRow]:
        picker = lru_cache(256)(self._picker)
        rows = (_json_object(n, line) for n, line in enumerate(_lines(text), 1) if line.strip())
        first = list(islice(rows, _HEADER_WITHIN_LINES))
        tried = [list(row[1]) for row in first if not isinstance(row, BadRow)]
        if first and all(map(self.columns.lacking, tried)):
            raise self._no_header(tried, "as one JSON object on each line, in UTF-8")
        if tried:
            picker(tuple(max(tried, key=lambda keys: len(self.columns.match(keys)))))
        for row in chain(first, rows):
            if isinstance(row, BadRow):
                yield row
                continue
            try:
                yield self._checked(row[0], picker(tuple(row[1]))([*row[1].values()]))
            except FileError as error:  # What would stop a table at its header is one row's fault.
                yield BadRow(row[0], str(error).replace(str(self.path), "this row"))

    def _parquet(self, content: BinaryIO) -> Iterator[Row | BadRow]:
        import pyarrow.parquet  # It takes a while to load.

        try:
            file = pyarrow.parquet.ParquetFile(content, pre_buffer=False, buffer_size=2**20)
            if self.columns.lacking(names := file.schema_arrow.names):
                raise self._no_header([names], "as Parquet")
            self._picker(names)
            used = [name for name in names if name not in self.ignored_columns]
            pick, batches = self._picker(used), file.iter_batches(1000, columns=used)
            extras = {p for m, p in self.columns.match(used) if m in self.columns.extras}
            tables = (
                [
                    (_extra_values if p in extras else _values)(own)
                    for p, own in enumerate(b.columns)
                ]
                for b in batches
            )
            rows = (row for columns in tables for row in zip(*columns, strict=True))
            yield from enumerate(map(pick, rows), 1)
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise FileError(f"Cannot read {self.path}: {error}") from error

    def _picker(self, header: Sequence[str]) -> Callable[[Sequence[Any]], Cells]:
        try:
            self.columns.check_clear(header)
        except ValueError as error:
            raise FileError(f"{self.path} {error}") from None
        pairs = self.columns.match(header)
        used = {place for _, place in pairs}
        if len(self.ignored_columns) < 100:
            self.ignored_columns |= {
                n: None for place, n in enumerate(header) if n and place not in used
            }
        tags = [place for meaning, place in pairs if meaning == "tags"]
        context = [(header[place], place) for meaning, place in pairs if meaning == "context"]

        def pick(values: Sequence[Any]) -> Cells:
            cells = {meaning: values[place] for meaning, place in pairs}
            if context:
                cells["context"] = [(name, values[place]) for name, place in context]
            return cells | {"tags": tuple(values[place] for place in tags)} if tags else cells

        return pick

    def _checked(self, line: int, cells: Cells) -> Row | BadRow:
        extras = self.columns.unchosen_extras
        if _UNDECODED.search(_all_text([cells[m] for m in cells if m not in extras])):
            return BadRow(line, "the text is not UTF-8; save the file in UTF-8")
        return line, cells

    def _no_header(self, tried: Sequence[Sequence[str]], form: str) -> FileError:
        widest = [
            name for name in max(tried, key=lambda names: len(set(names)), default=[]) if name
        ]
        found = (
            f"it has {', '.join(widest)[:200]!a}" if widest else "it is empty or in another form"
        )
        lacking = self.columns.lacking(widest) or self.columns.required
        example = next((meaning for meaning in lacking if meaning in self.columns.names), "MEANING")
        return FileError(
            f"{self.path} needs a header with {' and '.join(lacking)}, {form}, but {found}. "
            f"Name a column as in --column {example}=NAME"
        )


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise OSError(f"a line has over {_LONGEST_LINE:,} characters; put one row on each line")
        yield line


def _json_object(line: int, content: str) -> tuple[int, dict[str, Any]] | BadRow:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        return BadRow(line, f"this is not JSON: {getattr(error, 'msg', 'it is too large')}")
    return (line, fields) if isinstance(fields, dict) else BadRow(line, "this is no JSON object")


def _values(column: Any) -> list[Any]:
    """Python's times have only microseconds, while pandas writes nanoseconds."""
    if getattr(column.type, "unit", "") == "ns" and hasattr(column.type, "tz"):
        column = column.cast("timestamp[us]", safe=False)
    return column.to_pylist(maps_as_pydicts="lossy")


def _extra_values(column: Any) -> list[Any]:
    """A cell that Python cannot hold, such as a date in the year 0, does not stop the file."""
    try:
        return _values(column)
    except (OverflowError, ValueError):
        if len(column) == 1:
            return [b"unreadable"]
        return [_extra_values(column[row : row + 1])[0] for row in range(len(column))]


def _all_text(values: list[Any]) -> str:
    for value in values:  # Grows as it is read, which needs no recursion.
        if isinstance(value, dict):
            values += value.items()
        elif isinstance(value, list | tuple):
            values += value
    return "".join([value for value in values if isinstance(value, str)])
