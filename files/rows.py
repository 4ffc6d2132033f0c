"""Reads any supported file, or standard input, as blocks of rows, in bounded memory."""

import gzip
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from . import blocks, headers, objects, text
from .blocks import Block
from .columns import Columns, Layout
from .csv_records import Records
from .file_names import JSON_LINES, STANDARD_INPUT, XML, format_suffix, is_gzipped
from .findings import FileError, Findings

_PARQUET_CELLS = 200_000  # In a block. A list counts as many, since it may be an embedding.
_MOST_NAMES = 100  # JSON may have other keys on every line.


class RowReader:
    """Yields blocks. A row's line is, in Parquet, its number from 1."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.path = path
        self.columns = columns
        self.is_live = path == STANDARD_INPUT
        self.name = "standard input" if self.is_live else str(path)
        self.findings = Findings()
        self.separator = ""
        self._file: Any = None

    @property
    def can_reread(self) -> bool:
        return not self.is_live and self.path.is_file()

    @property
    def bytes_read(self) -> int:
        return self._file.tell() if self.can_reread and self._file and not self._file.closed else 0

    def __iter__(self) -> Iterator[Block]:
        self.findings.unused_cells.clear()
        self.findings.left_out.clear()
        self.findings.unknown_products = 0
        try:
            if self.is_live:
                stream: Any = sys.stdin.buffer
                yield from self._stream(text.whole_lines(text.pieces(stream.read1)))
                return
            with self.path.open("rb") as self._file:
                yield from self._blocks(
                    gzip.GzipFile(fileobj=self._file) if is_gzipped(self.path) else self._file
                )
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"Cannot read {self.name}: {reason}") from error

    def _blocks(self, file: Any) -> Iterator[Block]:
        suffix, pieces = format_suffix(self.path), text.pieces(file.read)
        if suffix == ".parquet":
            return self._parquet(file)
        if suffix in XML:
            lines = iter(partial(file.readline, 2**16), b"")
            return self._objects(objects.xml_feed(lines), "as an RSS or Atom feed")
        if suffix not in JSON_LINES:
            return self._csv(text.whole_lines(pieces))
        groups = objects.json_file(pieces, lambda keys: not self.columns.lacking(keys))
        form = "as one JSON object on each line or an array of them, in UTF-8"
        return self._objects(groups, form)

    def _stream(self, pieces: Iterator[str]) -> Iterator[Block]:
        """With no name to go by, the first line that is an object or a header decides."""
        start = ""
        for piece in pieces:
            top = _top(start := start + piece)
            header = headers.find(top, self.columns)
            above = top[: header.line or 1] if header else top
            if any(line.lstrip().startswith("{") for line in above):
                return self._objects(objects.json_lines(chain([start], pieces)), "")
            if header or len(top) == headers.WITHIN_LINES:
                break
        return self._csv(chain([start], pieces)) if start.strip() else iter(())

    def _csv(self, pieces: Iterator[str]) -> Iterator[Block]:
        start = next(pieces, "")
        if not (header := headers.find(top := _top(start), self.columns)):
            error = self._no_header([h.names for h in headers.readings(top)], "as CSV in UTF-8")
            advice = f"Without a header, name them by position, as in {self.columns.example}"
            raise FileError(f"{error}. {advice}")
        layout, self.separator = self._table_layout(header.names), header.separator
        if not header.line and layout.unused:
            self.findings.remark(f"Name every column that matters, as in {self.columns.example}.")
        records = Records(header.names, header.separator, (s.place for s in layout.sources))
        below = start.split("\n", header.line)[-1]
        for lines, columns, bad in records.blocks(chain([below], pieces), header.line + 1):
            yield blocks.from_columns(lines, layout, columns.__getitem__, bad)

    def _parquet(self, content: Any) -> Iterator[Block]:
        import pyarrow.parquet  # It takes a while to load.

        file = pyarrow.parquet.ParquetFile(content, pre_buffer=False, buffer_size=2**20)
        if self.columns.lacking(names := file.schema_arrow.names):
            raise self._no_header([names], "as Parquet")
        layout, line = self._table_layout(names), 1
        used = [file.schema_arrow.field(place) for place in {s.place for s in layout.sources}]
        size = _PARQUET_CELLS // sum(200 if pa.types.is_nested(f.type) else 1 for f in used)
        for batch in file.iter_batches(max(size, 1), columns=[field.name for field in used]):
            lines = np.arange(line, line := line + len(batch))
            yield blocks.from_columns(
                lines, layout, lambda place, batch=batch: batch[names[place]], []
            )

    def _objects(
        self, groups: Iterable[list[objects.Row] | objects.Uniform], form: str
    ) -> Iterator[Block]:
        """Each set of keys is matched like a header. What would stop a table fails one row."""
        layout_of = lru_cache(256)(self._layout)
        for number, group in enumerate(filter(None, groups)):
            if number == 0 and not self.is_live:
                self._check_keys(objects.keys_in(group), form)
            if isinstance(group, objects.Uniform):
                yield blocks.from_uniform(group, layout_of)
            else:
                yield blocks.from_objects(group, layout_of)

    def _check_keys(self, tried: list[tuple[str, ...]], form: str) -> None:
        if all(map(self.columns.lacking, tried)):
            raise self._no_header(tried, form)
        self._layout_or_error(max(tried, key=lambda keys: len(self.columns.match(keys).sources)))

    def _table_layout(self, header: Sequence[str]) -> Layout:
        for name in self.columns.misspelt(header):
            raise FileError(f"{self.name} has no column {name!r}; it has {_listed(header)}")
        return self._layout_or_error(header)

    def _layout_or_error(self, header: Sequence[str]) -> Layout:
        try:
            return self._layout(header)
        except ValueError as error:
            raise FileError(f"{self.name} {error}") from None

    def _layout(self, header: Sequence[str]) -> Layout:
        self.columns.check_clear(layout := self.columns.match(header))
        findings = self.findings
        findings.format_name = findings.format_name or layout.format.name
        if len(findings.unused_columns) + len(findings.used_columns) < _MOST_NAMES:
            for source in layout.sources:
                findings.used_columns.setdefault(source.meaning, {})[source.name] = None
            findings.unused_columns |= dict.fromkeys(layout.unused)
            for source in layout.sources:
                findings.unused_columns.pop(source.name, None)
            findings.remarks |= dict.fromkeys(self.columns.questions(layout))
        return layout

    def _no_header(self, tried: Sequence[Sequence[str]], form: str) -> FileError:
        widest = [*filter(None, max(tried, key=lambda names: len(set(names)), default=[]))]
        found = f"it has {_listed(widest)}" if widest else "it is empty or in another form"
        lacking = self.columns.lacking(widest) or self.columns.required
        example = next((meaning for meaning in lacking if meaning in self.columns.names), "MEANING")
        return FileError(
            f"{self.name} needs a header with {' and '.join(lacking)}, {form}, but {found}. "
            f"Name a column as in --column {example}=NAME"
        )


def _top(start: str) -> list[str]:
    return start.split("\n", headers.WITHIN_LINES)[:-1]


def _listed(names: Sequence[str]) -> str:
    return ascii(", ".join(names)[:200])
