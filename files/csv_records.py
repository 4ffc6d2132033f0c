"""The records of a CSV file as Arrow columns, each record with its line number.

Arrow counts no lines and lets a stray quote swallow the rows below it. So it is given only
records that are known to be sound, and the odd lines are mended or rejected first.
"""

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..core.arrays import Ints
from .columnar import Column, pc
from .findings import BadRow
from .text import LONGEST_ROW

SEPARATORS = ("::", ",", ";", "\t", "|")
_ONE_CHARACTER = "\x1f"  # Stands in for MovieLens's `::`.
_ESCAPED_FORMULA = r"^'('*[-=+@\t\n])"  # The apostrophe keeps it as text in a spreadsheet.

csv.field_size_limit(LONGEST_ROW)


def cells_of(line: str, separator: str) -> list[str]:
    line = line[:100_000]
    if len(separator) > 1:
        return line.split(separator)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


class Records:
    """Parses the text below a header, and keeps the columns at these places."""

    def __init__(self, header: list[str], separator: str, places: Iterable[int]) -> None:
        self._header, self._separator, self._places = header, separator, sorted(set(places))
        self._delimiter = mark = separator if len(separator) == 1 else _ONE_CHARACTER
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
        self._sound_line = rf"{cell}(?:[{mark}]{cell}){{{min(len(header), 1000) - 1}}}"
        self._blank = rf'[{mark} \t"]*'
        self._first_name = next((name for name in header if name), "")

    def blocks(
        self, pieces: Iterable[str], line: int
    ) -> Iterator[tuple[Ints, dict[int, Column], list[BadRow]]]:
        """Yields the good records' lines and columns, and the bad ones. `line` is the first's."""
        unfinished = ""
        for piece in chain(pieces, [None]):
            text = unfinished + (piece or "").replace(self._separator, self._delimiter)
            if not text:
                continue
            if (table := self._if_plain(text)) is not None:
                rows, bad, unfinished, count = np.arange(len(table)), [], "", len(table)
            else:
                table, rows, bad, unfinished = self._mended(text, line, is_last=piece is None)
                count = text.count("\n") - unfinished.count("\n")
            yield line + rows, {p: _tidy(table[str(p)], text) for p in self._places}, bad
            line += count

    def _if_plain(self, text: str) -> pa.Table | None:
        """Most text has one full record on each line, and needs no closer look."""
        header = f'{re.escape(self._first_name)}[ "]*[{self._delimiter}\n]'
        if re.search(f"\n\ufeff?+{self._blank}+(?:\n|{header})", "\n" + text):
            return None
        data, sound_lines = text.encode(errors="surrogateescape"), f"^(?:{self._sound_line}\\n)*$"
        if '"' in text and not pc.match_substring_regex(pa.scalar(data), sound_lines).as_py():
            return None
        with contextlib.suppress(pa.ArrowInvalid):
            return self._parse(data)
        return None

    def _mended(
        self, text: str, line: int, is_last: bool
    ) -> tuple[pa.Table, Ints, list[BadRow], str]:
        """Also returns the start of a record whose quoted cell goes on in the next piece."""
        lines = text.encode(errors="surrogateescape").split(b"\n")[:-1]
        is_kept = np.ones(len(lines), bool)
        bad, unfinished, end = [], "", 0
        for row in self._odd_rows(pa.array(lines, pa.binary())):
            if row < end:
                continue
            try:
                cells, end = self._record(lines, row)
                is_kept[row:end] = False
                if self._is_data(cells):
                    lines[row], is_kept[row] = self._sound(cells), True
            except EOFError:
                if not is_last:
                    unfinished = b"\n".join([*lines[row:], b""]).decode(errors="surrogateescape")
                    is_kept[row:] = False
                    break
                bad.append(BadRow(line + row, "a quote is never closed"))
                is_kept[row] = False
            except ValueError as error:
                bad.append(BadRow(line + row, str(error)))
                is_kept[row] = False
        rows = np.flatnonzero(is_kept)
        kept = lines if is_kept.all() else [lines[row] for row in rows.tolist()]
        return self._parse(b"\n".join(kept)), rows, bad, unfinished

    def _odd_rows(self, lines: pa.Array) -> list[int]:
        name = re.sub(r"[^0-9A-Za-z_]+", ".+", self._first_name)
        header = rf'^(?:\xef\xbb\xbf)?{self._blank}{name}[ "]*(?:$|[{self._delimiter}])'
        no_data = f"^{self._blank}$|{header}"
        is_sound = pc.match_substring_regex(lines, f"^{self._sound_line}$")
        is_odd = pc.or_(pc.invert(is_sound), pc.match_substring_regex(lines, no_data))
        return pc.indices_nonzero(is_odd).to_pylist()

    def _record(self, lines: Sequence[bytes], start: int) -> tuple[list[str], int]:
        """The cells of the record that starts on that line, and the line after it."""
        taken: list[str] = []

        def take() -> Iterator[str]:
            for row in range(start, len(lines)):
                taken.append(lines[row].decode(errors="surrogateescape") + "\n")
                yield taken[-1]
            self._check_quote(taken)
            raise EOFError

        if self._delimiter == _ONE_CHARACTER:  # Such files know no quoting.
            return next(take()).rstrip("\n").split(_ONE_CHARACTER), start + 1
        try:
            reader = csv.reader(
                take(), delimiter=self._delimiter, skipinitialspace=True, strict=True
            )
            cells = next(reader)
            self._check_quote(taken)
        except csv.Error as error:
            cells = taken[0].rstrip("\n").split("\t")
            if self._delimiter == "\t" and len(cells) == len(self._header):
                return cells, start + 1  # Between tabs, many writers leave quotes as they are.
            raise ValueError(f"a quote is out of place or a cell is too long ({error})") from None
        return cells, start + len(taken)

    def _check_quote(self, lines: list[str]) -> None:
        """Just two lines with one separator each could as well be a quoted sentence."""
        width = len(self._header)
        are_whole_rows = all(line.count(self._delimiter) == width - 1 for line in lines)
        if are_whole_rows and len(lines) > 1 and width + len(lines) > 4:
            raise csv.Error("it would join the rows below into one cell")

    def _is_data(self, cells: list[str]) -> bool:
        """Files that were joined repeat their header, and perhaps their byte order mark."""
        cells, width = [cell.lstrip("\ufeff").strip() for cell in cells], len(self._header)
        if not any(cells) or [cells[0].strip('"'), *cells[1:]] == self._header:
            return False
        if any(cells[width:]):
            raise ValueError(
                f"{len(cells)} cells under {width} columns; quote any {self._separator!r}"
            )
        if any(self._header[len(cells) :]):
            raise ValueError(f"only {len(cells)} cells under {width} columns")
        return True

    def _sound(self, cells: list[str]) -> bytes:
        cells = (cells + [""] * len(self._header))[: len(self._header)]
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
        return self._delimiter.join(quoted).encode(errors="surrogateescape")

    def _parse(self, data: bytes) -> pa.Table:
        names = [str(place) for place in range(len(self._header))]
        types = {str(place): pa.binary() for place in self._places}
        if not data:
            return pa.schema(types).empty_table()
        return pyarrow.csv.read_csv(
            pa.BufferReader(data + b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=[*types]),
        )


def _tidy(column: pa.ChunkedArray, text: str) -> Column:
    """As text, without the spaces around each cell or an apostrophe that escapes a formula."""
    try:
        cells = pc.utf8_trim_whitespace(column.chunk(0).cast(pa.string()))
    except pa.ArrowInvalid:
        raw = [cell.decode(errors="surrogateescape") for cell in column.to_pylist()]
        lossy = [cell.encode(errors="replace") for cell in raw]
        tidy = list(_tidy(pa.chunked_array([lossy]), text))
        return [
            t.as_py() if r == s.decode() else r for r, s, t in zip(raw, lossy, tidy, strict=True)
        ]
    if "'" in text and pc.any(pc.starts_with(cells, "'")).as_py():
        return pc.replace_substring_regex(cells, _ESCAPED_FORMULA, r"\1")
    return cells
