"""The records of a CSV or TSV file as people really save one, each with its line number."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class BadRow:
    line: int
    reason: str


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]


def rows(
    lines: Iterator[str], separator: str, header: list[str], line: int
) -> Iterator[tuple[int, list[str]] | BadRow]:
    """The lines after the header, of which the first has that number."""
    for record in _records(lines, separator, len(header), line):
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


def _records(
    lines: Iterator[str], separator: str, width: int, line: int
) -> Iterator[tuple[int, list[str]] | BadRow]:
    """A stray quote swallows the lines after it, so after an error those are read again."""
    again: deque[str] = deque()
    taken: list[str] = []

    def next_line() -> str:
        taken.append(again.popleft() if again else next(lines, ""))
        return taken[-1]

    while True:
        reader = csv.reader(
            iter(next_line, ""), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                if len(taken) > 1 and _are_whole_rows(taken, separator, width):
                    raise csv.Error("it would join the rows below into one cell")
                yield line, [cell.strip() for cell in cells]
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            yield BadRow(line, f"a quote is out of place or a cell is too long ({error})")
            again.extendleft(reversed(taken[1:]))
            line += 1
            taken.clear()


def _are_whole_rows(lines: list[str], separator: str, width: int) -> bool:
    """Just two lines with one separator each could as well be a quoted sentence."""
    return width + len(lines) > 4 and all(line.count(separator) == width - 1 for line in lines)
