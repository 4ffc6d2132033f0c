"""The records of a CSV or TSV file as people really save one, each with its line number."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class BadRow:
    line: int
    reason: str


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]


def rows(
    text: TextIO, separator: str, header: list[str], line: int
) -> Iterator[tuple[int, list[str]] | BadRow]:
    """The rest of the text, which starts at that line."""
    for record in _records(text, separator, line):
        if isinstance(record, BadRow):
            yield record
            continue
        line, cells = record
        # Files that were joined repeat their header, and perhaps their byte order mark.
        if not any(cells) or [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
            continue
        if any(cells[len(header) :]):
            yield BadRow(
                line, f"{len(cells)} cells under {len(header)} columns; quote any {separator!r}"
            )
        elif any(header[len(cells) :]):
            yield BadRow(line, f"only {len(cells)} cells under {len(header)} columns")
        else:
            yield record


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
