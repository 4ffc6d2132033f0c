"""A run of a file's rows, as columns that are known by their meaning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from ..core.arrays import Ints
from . import columnar
from .columnar import Column
from .columns import ANY_NUMBER, Format, Layout
from .findings import BadRow
from .objects import Row, Uniform
from .paths import Each, follow

LayoutOf = Callable[[tuple[str, ...]], Layout]  # From an object's keys. May raise ValueError.
Cells = dict[str, list[tuple[str, Any]]]  # By meaning, the name and the cell of each column.


@dataclass
class Block:
    lines: Ints
    columns: dict[str, list[tuple[str, Column]]]  # By meaning, with their names, in order of rank.
    format: Format
    bad: list[BadRow] = field(default_factory=list)  # These are not among the rows.
    # By meaning and name, the rows of JSON that lack that key.
    absent: dict[tuple[str, str], set[int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def of(self, meaning: str) -> list[Column]:
        return [column for _, column in self.columns.get(meaning, ())]

    def rows(self) -> Iterator[tuple[int, Cells]]:
        columns = [
            (meaning, name, columnar.values(column), self.absent.get((meaning, name), ()))
            for meaning, own in self.columns.items()
            for name, column in own
        ]
        for row, line in enumerate(self.lines.tolist()):
            cells: Cells = {}
            for meaning, name, values, absent in columns:
                if row not in absent:
                    cells.setdefault(meaning, []).append((name, values[row]))
            yield line, cells

    def spread(self, meaning: str) -> "Block":
        """Repeats a row for each entry that it lists, such as the products of a whole order."""
        counts = np.ones(len(self), np.int64)
        lists = [column for column in self.of(meaning) if isinstance(column, list)]
        if not any(Each in map(type, column) for column in lists):
            return self
        for column in lists:
            counts = np.maximum(counts, [c.filled if type(c) is Each else 1 for c in column])
        pairs = [(row, n) for row, count in enumerate(counts.tolist()) for n in range(count)]

        def repeated(column: Column) -> Column:
            cells = columnar.values(column)
            picked = ((cells[row], n) for row, n in pairs)
            return [(c[n] if n < len(c) else None) if type(c) is Each else c for c, n in picked]

        columns = {m: [(name, repeated(c)) for name, c in own] for m, own in self.columns.items()}
        return Block(np.repeat(self.lines, counts), columns, self.format, self.bad)


def from_columns(
    lines: Ints, layout: Layout, at: Callable[[int], Column], bad: list[BadRow]
) -> Block:
    block = Block(lines, {}, layout.format, bad)
    for (meaning, _, name), sources in groupby(layout.sources, lambda source: source[:3]):
        columns = [
            [follow(cell, s.path) for cell in columnar.values(at(s.place))]
            if s.path
            else at(s.place)
            for s in sources
        ]
        if ANY_NUMBER in name:
            columns = [[*map(Each, zip(*map(columnar.values, columns), strict=True))]]
        block.columns.setdefault(meaning, []).extend((name, column) for column in columns)
    return block


def from_uniform(group: Uniform, layout_of: LayoutOf) -> Block:
    lines = group.first_line + np.arange(len(group.table))
    try:
        layout = layout_of(tuple(group.table.column_names))
    except ValueError:
        return from_objects([*zip(lines.tolist(), group.table.to_pylist(), strict=True)], layout_of)
    return from_columns(lines, layout, lambda place: group.table[place].combine_chunks(), [])


def from_objects(rows: list[Row], layout_of: LayoutOf) -> Block:
    lines, form, bad = [], Format(), [row for row in rows if isinstance(row, BadRow)]
    found: dict[tuple[int, str, str], dict[int, Any]] = {}
    for line, fields in (row for row in rows if not isinstance(row, BadRow)):
        try:
            layout, values = layout_of(tuple(fields)), [*fields.values()]
        except ValueError as error:
            bad.append(BadRow(line, f"this row {error}"))
            continue
        for meaning, rank, name, place, path in layout.sources:
            found.setdefault((rank, meaning, name), {})[len(lines)] = follow(values[place], path)
        form = form if form.name else layout.format
        lines.append(line)
    block = Block(np.array(lines, np.int64), {}, form, sorted(bad, key=lambda row: row.line))
    for (_, meaning, name), cells in sorted(found.items(), key=lambda pair: pair[0][0]):
        block.columns.setdefault(meaning, []).append((name, [*map(cells.get, range(len(lines)))]))
        block.absent[meaning, name] = set(range(len(lines))) - cells.keys()
    return block
