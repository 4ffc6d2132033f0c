"""How a file writes dates and numbers. One clear cell, anywhere in it, settles that for all."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from . import cells, columnar
from .blocks import Block
from .cells import AmbiguousError, DateOrder, DecimalMark
from .dialect import Dialect
from .findings import FileError
from .rows import RowReader

Found = TypeVar("Found")

_TIMES = ("time", "date", "available_from", "available_until")
_MONEY = ("numbers.", "value", "price", "sale_price", "line_discount")


class Conventions:
    def __init__(self, table: RowReader, dialect: Dialect) -> None:
        self.has_read_a_time = False
        self._table, self._dialect = table, dialect
        self._block: Block | None = None
        self._settled: dict[tuple[str, ...], Any] = {}

    def blocks(self) -> Iterator[Block]:
        """The table's blocks. A pipe cannot be read twice, so there each is its own evidence."""
        for block in self._table:
            self._block = block
            if not self._table.can_reread:
                self._settled = {key: found for key, found in self._settled.items() if found}
            yield block

    def survey(self, *meanings: str) -> Iterator[tuple[str, Any]]:
        """The cells of these meanings with their columns' names, with few repeats."""
        table = self._table
        for block in RowReader(table.path, table.columns) if table.can_reread else [self._block]:
            for meaning, columns in block.columns.items() if block else ():
                for name, column in columns if meaning.startswith(meanings) else ():
                    yield from ((name, cell) for cell in columnar.distinct(column))

    def number(self, meaning: str, cell: Any) -> float | None:
        return cells.number(meaning, cell, self._decimal_mark)

    def time(self, meaning: str, cell: Any) -> float | None:
        """If the file's first time is ambiguous, the whole file is refused, not just the row."""
        try:
            time = cells.seconds(meaning, cell, self._date_order)
            if time and not self.has_read_a_time and cells.looks_like_spreadsheet_days(time):
                raise AmbiguousError(
                    f"times such as {cell} look like a spreadsheet's day numbers; format the "
                    "column as YYYY-MM-DD HH:MM:SS and save it again"
                )
        except AmbiguousError as error:
            raise error if self.has_read_a_time else self.refusal(str(error)) from None
        self.has_read_a_time |= bool(time)
        return time

    def extra_time(self, meaning: str, cell: Any) -> float | None:
        """Has a date order of its own, since an extra column must not change the others'."""
        return cells.seconds(meaning, cell, lambda: self._date_order(meaning) or self._date_order())

    def refusal(self, reason: str) -> Exception:
        """Stops a file. A stream goes on, so there it fails only the row."""
        return (
            ValueError(reason)
            if self._table.is_live
            else FileError(f"{self._table.name}: {reason}")
        )

    def _date_order(self, *meanings: str) -> DateOrder | None:
        return self._dialect.date_order or self._first(cells.evident_order, meanings or _TIMES)

    def _decimal_mark(self, doubtful: str) -> DecimalMark | None:
        is_plain = "." in doubtful and self._table.separator != ";"
        settled = self._dialect.decimal_mark or self._first(cells.evident_mark, _MONEY)
        return settled or ("point" if is_plain else None)

    def _first(
        self, evidence: Callable[[Any], Found | None], meanings: tuple[str, ...]
    ) -> Found | None:
        if meanings not in self._settled:
            found = (evidence(cell) for _, cell in self.survey(*meanings))
            self._settled[meanings] = next(filter(None, found), None)
        return self._settled[meanings]
