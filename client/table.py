"""Rows of a CSV file, plain or gzipped, each with its line number."""

import csv
import gzip
import io
import re
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 20
_UNDECODED = re.compile("[\udc80-\udcff]")


class FileError(Exception):
    """The file as a whole cannot be read."""


@dataclass(frozen=True)
class BadRow:
    line: int
    reason: str


Row = tuple[int, dict[str, str]]


class Table:
    """Reads the wanted columns of a file as text. `columns` maps each to the names it may bear."""

    def __init__(
        self, path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]
    ) -> None:
        self.path = path
        self.ignored_columns: list[str] = []
        self._file: BinaryIO | None = None
        self._required = required
        self._meanings = {
            _plain(name): column for column, names in columns.items() for name in (column, *names)
        }

    @property
    def bytes_read(self) -> int:
        file = self._file
        return file.tell() if file and not file.closed and file.seekable() else 0

    def __iter__(self) -> Iterator[Row | BadRow]:
        try:
            with self.path.open("rb") as self._file:
                zipped = self.path.suffix.lower() == ".gz"
                content = gzip.GzipFile(fileobj=self._file) if zipped else self._file
                yield from self._rows(io.TextIOWrapper(content, "utf-8-sig", "surrogateescape"))
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"Cannot read {self.path}: {reason}") from error

    def _rows(self, text: TextIO) -> Iterator[Row | BadRow]:
        line, separator, header = self._header(text)
        places = self._places(header)
        for record in _records(text, separator, line + 1):
            if isinstance(record, BadRow):
                yield record
                continue
            line, cells = record
            if not any(cells) or cells == header:  # Files that were joined repeat their header.
                continue
            if any(cells[len(header) :]):
                reason = f"{len(cells)} cells under {len(header)} columns; quote any {separator!r}"
                yield BadRow(line, reason)
            elif any(header[len(cells) :]):
                yield BadRow(line, f"only {len(cells)} cells under {len(header)} columns")
            else:
                row = {column: cells[place] for column, place in places.items()}
                if _UNDECODED.search("".join(row.values())):
                    yield BadRow(line, "the text is not UTF-8; save the file as CSV in UTF-8")
                else:
                    yield line, row

    def _header(self, text: TextIO) -> tuple[int, str, list[str]]:
        """The first line that names the required columns. It also tells the separator."""
        first = ""
        for line, content in enumerate(islice(text, _HEADER_WITHIN_LINES), 1):
            first = first or content.strip()
            readings = {s: next(csv.reader([content[:10_000]], delimiter=s)) for s in _SEPARATORS}
            for separator, cells in readings.items():
                if {self._meanings.get(_plain(cell)) for cell in cells} >= set(self._required):
                    return line, separator, [cell.strip() for cell in cells]
        found = f"it begins {first[:80]!a}" if first else "it is empty"
        raise FileError(
            f"{self.path} needs a header with {' and '.join(self._required)}, "
            f"as CSV in UTF-8, but {found}"
        )

    def _places(self, header: list[str]) -> dict[str, int]:
        places: dict[str, int] = {}
        self.ignored_columns = []
        for place, name in enumerate(header):
            column = self._meanings.get(_plain(name))
            if column in places:
                raise FileError(
                    f"{self.path} has two columns for {column}, {header[places[column]]!r} and "
                    f"{name!r}; rename one"
                )
            if column:
                places[column] = place
            elif name:
                self.ignored_columns.append(name)
        return places


def _plain(name: str) -> str:
    return re.sub(r'[\s_"-]', "", name).lower()


def _records(text: TextIO, separator: str, line: int) -> Iterator[tuple[int, list[str]] | BadRow]:
    """A stray quote swallows the lines after it, so after an error those are read again."""
    again: deque[str] = deque()
    taken: list[str] = []

    def next_line() -> str:
        taken.append(again.popleft() if again else text.readline())
        return taken[-1]

    while True:
        reader = csv.reader(
            iter(next_line, ""), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            yield BadRow(line, f"a quote is out of place or a cell is too long ({error})")
            again.extendleft(reversed(taken[1:]))
            line += 1
            taken.clear()
