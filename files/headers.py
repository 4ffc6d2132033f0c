"""Finds a CSV file's header and separator, below any title rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .columns import Columns
from .csv_records import SEPARATORS, cells_of

WITHIN_LINES = 20


class Header(NamedTuple):
    names: list[str]
    separator: str
    line: int  # 0 if the file has none, and the names are made up.


def readings(top: Sequence[str]) -> list[Header]:
    """Each way to read each line. Of equally good ones, the first wins."""
    return [
        Header(cells_of(content, separator), separator, line)
        for line, content in enumerate(top, 1)
        for separator in SEPARATORS
        if separator in content or separator == ","
    ]


def find(top: Sequence[str], columns: Columns) -> Header | None:
    """The header is the line that names the most columns."""
    if columns.are_positions:
        header = _by_position(top, columns)
        return header if header and not columns.lacking(header.names) else None
    fitting = [header for header in readings(top) if not columns.lacking(header.names)]
    return max(fitting, key=lambda header: len(columns.match(header.names).sources), default=None)


def _by_position(top: Sequence[str], columns: Columns) -> Header | None:
    """The first line is a header if it has a known name, or a word above a column of numbers."""
    if not (filled := [(n, content) for n, content in enumerate(top, 1) if content.strip()]):
        return None

    def usual_width(separator: str) -> int:
        return sorted(len(cells_of(content, separator)) for _, content in filled)[len(filled) // 2]

    separator = "::" if usual_width("::") > 1 else max(SEPARATORS[1:], key=usual_width)
    width = usual_width(separator)
    split = [(line, cells_of(content, separator)) for line, content in filled]
    (line, first), *below = [(line, cells) for line, cells in split if len(cells) == width]
    for place, cell in enumerate(first):
        are_numbers = below and all(re.match("[-+]?[0-9]", cells[place]) for _, cells in below)
        if columns.knows(cell) or (are_numbers and cell and not re.search("[0-9]", cell)):
            return Header(first, separator, line)
    return Header([f"column {place + 1}" for place in range(width)], separator, 0)
