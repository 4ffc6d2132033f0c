"""Parses a block's columns, and keeps track of the rows that fail or are left out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Mask
from . import cells, columnar
from .blocks import Block
from .columnar import Column, Shortcut, pc
from .findings import BadRow
from .rows import RowReader

_TEXT = pa.string()


class BlockParser:
    """Every result has all of the block's rows. A row keeps the first fault that is found in it."""

    def __init__(self, block: Block, table: RowReader) -> None:
        self._block, self._table, self._findings = block, table, table.findings
        self._faults: dict[int, str] = {}
        self._is_left_out = np.zeros(len(block), bool)

    @property
    def is_good(self) -> Mask:
        is_good = ~self._is_left_out
        is_good[[*self._faults]] = False
        return is_good

    @property
    def bad(self) -> list[BadRow]:
        faults = ((row, why) for row, why in self._faults.items() if not self._is_left_out[row])
        own = [BadRow(int(self._block.lines[row]), reason) for row, reason in faults]
        return sorted(self._block.bad + own, key=lambda row: row.line)

    @contextmanager
    def failing_only(self, rows: Mask) -> Iterator[None]:
        """For a column that the other rows do not need."""
        earlier = self._faults
        yield
        self._faults = {row: why for row, why in self._faults.items() if rows[row]} | earlier

    def text(self, meaning: str, tidy: Callable[[pa.Array], pa.Array] = lambda a: a) -> pa.Array:
        return self.first([tidy(self.parsed_text(meaning, c)) for c in self._block.of(meaning)])

    def column(
        self,
        meaning: str,
        parse: Callable[[Any], Any],
        kind: pa.DataType,
        shortcut: Shortcut | None = None,
    ) -> pa.Array:
        return self.first(
            [self.parsed(meaning, c, parse, kind, shortcut) for c in self._block.of(meaning)], kind
        )

    def first(self, columns: list[pa.Array], kind: pa.DataType = _TEXT) -> pa.Array:
        """In each row, the first of these fallbacks that is not null."""
        return pc.coalesce(*columns) if columns else pa.nulls(len(self._block), kind)

    def parsed_text(self, meaning: str, column: Column) -> pa.Array:
        return self.parsed(
            meaning, column, lambda c: cells.text(meaning, c) or None, _TEXT, columnar.texts
        )

    def parsed(
        self,
        meaning: str,
        column: Column,
        parse: Callable[[Any], Any],
        kind: pa.DataType,
        shortcut: Shortcut | None = None,
    ) -> pa.Array:
        values, faults = columnar.convert(column, parse, kind, shortcut)
        if self._table.columns.is_lenient(meaning):
            for row, reason in faults.items():
                self._findings.pass_over(meaning, BadRow(int(self._block.lines[row]), reason))
        else:
            self._faults = faults | self._faults
        return values

    def fail(self, rows: Mask, reason: Callable[[int], str]) -> bool:
        failed = np.flatnonzero(rows & ~self._is_left_out).tolist()
        self._faults = {row: reason(row) for row in failed} | self._faults
        return bool(failed)

    def leave_out(self, rows: Mask, cause: str) -> None:
        if count := int((rows := rows & self.is_good).sum()):
            self._findings.left_out[cause] = self._findings.left_out.get(cause, 0) + count
            self._is_left_out |= rows
