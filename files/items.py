"""Item files, read into what the client sends."""

import html
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from heapq import merge
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from ..client.messages import Item
from ..protos.limits import MAX_ID_BYTES, MAX_TAGS, YEAR_10000
from . import cells, extras, offers, tags
from .blocks import Cells
from .columns import Format
from .conventions import Conventions
from .dialect import Dialect
from .findings import BadRow
from .formats import ITEM_COLUMNS
from .products import ItemIds, ProductRow, Products
from .rows import RowReader

Found = TypeVar("Found")

_DESCRIPTION_AS_TITLE = 200  # Characters.
_CELLS_TO_SHOW_A_SEPARATOR = 50_000
_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum|summe|gesamt|totale|totaal", re.I)
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<!--.*?-->|</?[a-z][^<>]*>|\\n", re.I | re.S)


class ItemFile:
    """Yields each item with its line, or a BadRow."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.table = RowReader(path, replace(ITEM_COLUMNS, chosen=dialect.columns))
        self._dialect = dialect
        self._conventions = Conventions(self.table, dialect)
        self._separators: dict[str, str] = {}  # By column.
        self._embedding_length = 0  # Of the file's first.
        self._format, self._line = Format(), 0

    def __iter__(self) -> Iterator[tuple[int, Item] | BadRow]:
        with Products() as products:
            for row in self._rows(products):
                if isinstance(row, BadRow):
                    yield row
                elif self._format.has_variants:
                    products.add(row)
                else:
                    yield row.line, row.offer
            yield from products.merged()

    @property
    def has_variants(self) -> bool:
        """Known once the file has been read."""
        return self._format.has_variants

    def item_ids(self) -> ItemIds:
        with Products() as products:
            for row in self._rows(products):
                if not isinstance(row, BadRow):
                    products.add(row)
            return products.item_ids()

    def _rows(self, products: Products) -> Iterator[ProductRow | BadRow]:
        for block in self._conventions.blocks():
            self._format = block.format
            if block.format.has_variants:  # JSON lists them within their product.
                block = block.spread("numbers.price")
            rows = merge(
                block.rows(), block.bad, key=lambda r: r.line if isinstance(r, BadRow) else r[0]
            )
            for row in rows:
                if isinstance(row, BadRow):
                    yield row
                    continue
                self._line = row[0]
                try:
                    yield self._row(row[1], products)
                except ValueError as error:
                    yield BadRow(self._line, str(error))

    def _row(self, row: Cells, products: Products) -> ProductRow:
        if (item_id := cells.text("item_id", _first(row, "item_id"))) in ("", "\\N"):
            raise ValueError("item_id is empty")
        if products.is_repeat(item_id):  # Its blank cells keep what the earlier rows set.
            row = _without_blanks(row)
        item = self._item(item_id, row)
        is_spreadsheet = self.table.separator and len(row) > 1 and "events_only" not in row
        if is_spreadsheet and _TOTAL.fullmatch(item_id) and not (item.title or item.tags):
            raise ValueError(f"{item_id!r} looks like a spreadsheet's row of totals")
        variant_id, parent_id = (
            cells.text(meaning, _first(row, meaning)) if self._format.has_variants else ""
            for meaning in ("variant_id", "parent_id")
        )
        sku = variant_id.removeprefix("'")  # Shopify puts that before a SKU of digits.
        return ProductRow(self._line, item, sku, parent_id, self._is_in_stock(row))

    def _item(self, item_id: str, row: Cells) -> Item:
        title, description = self._texts(row)
        own_tags, numbers = self._attributes(row)
        if (sale_price := self._sale_price(row)) is not None:
            numbers["price"] = sale_price
        truths = {
            meaning: cells.truth(meaning, _first(row, meaning))
            for meaning in ("hidden", "missing", "deleted", "events_only")
        }
        window: dict[str, Any] = {
            meaning: self._conventions.time(meaning, _first(row, meaning)) or 0
            for meaning in ("available_from", "available_until")
            if meaning in row
        }
        # As `missing`, so that an item in stock again does not undo the shop's own `hidden`.
        is_available = self._is_available(row)
        return Item(
            item_id,
            title=title or None,
            tags=own_tags,
            hidden=truths["hidden"],
            numbers=numbers,
            **window,
            missing=truths["missing"]
            if is_available is None
            else truths["missing"] or not is_available,
            deleted=bool(truths["deleted"]),
            events_only=bool(truths["events_only"]),
            embedding=self._extra(row, "embedding", self._embedding),
            description=extras.description(description) or None,
            added_at=self._extra(row, "added_at", self._added_at),
        )

    def _texts(self, row: Cells) -> tuple[str, str]:
        written = _first(row, "description")
        parts = written if isinstance(written, list) else [written]  # Amazon's are paragraphs.
        description = " ".join(cells.text("description", p) for p in parts if not cells.is_blank(p))
        title = cells.text("title", _first(row, "title"))
        if self._format.has_html:
            title = html.unescape(title)
            description = " ".join(html.unescape(_MARKUP.sub(" ", description)).split())
        if "title" in row:
            return title, description
        title = description[:_DESCRIPTION_AS_TITLE]
        return title, "" if title == description else description

    def _attributes(self, row: Cells) -> tuple[list[str] | None, dict[str, float | None]]:
        """An object among the tags, as Gorse's labels may be, holds named tags and numbers."""
        numbers = cells.structure(_first(row, "numbers")) or {}
        if not isinstance(numbers, dict):
            raise ValueError('numbers must be an object, such as {"price": 9.5}')
        labels: list[tuple[str, Any]] | None = None
        for meaning, columns in row.items():
            family, _, name = meaning.partition(".")
            if family == "numbers" and name:
                numbers = numbers | {name: _first(row, meaning)}
            elif family in ("tags", "category_path"):
                labels = labels or []
                for column, cell in columns:
                    for own in (
                        cell if meaning == "category_path" and type(cell) is list else [cell]
                    ):
                        labels += tags.flatten(own, self._separator(meaning, column), name)
        named = [(name, value) for name, value in labels or () if not isinstance(value, str)]
        numbers = dict(self._usable(named, lambda pair: pair[0])) | numbers
        own = [f"{n}:{tag}" if n else tag for n, tag in labels or () if isinstance(tag, str)]
        return (
            None if labels is None else self._usable([*dict.fromkeys(own)], str),
            {name: self._conventions.number(name, cell) for name, cell in numbers.items()},
        )

    def _usable(self, labels: list[Found], name_of: Callable[[Found], str]) -> list[Found]:
        """What the server would refuse costs only the label, and not its item."""
        short = [label for label in labels if 0 < len(name_of(label).encode()) <= MAX_ID_BYTES]
        if len(short) < len(labels):
            self._pass_over("tags", f"a tag has over {MAX_ID_BYTES} bytes")
        if len(short) > MAX_TAGS:
            self._pass_over("tags", f"only the first {MAX_TAGS} of {len(short):,} tags are kept")
        return short[:MAX_TAGS]

    def _separator(self, meaning: str, column: str) -> str:
        """As a regular expression."""
        if meaning == "category_path":
            return ">"
        if self._dialect.tag_separator:
            return re.escape(self._dialect.tag_separator)
        if column.endswith(":token_seq"):  # RecBole's.
            return " "
        if meaning != "tags":  # One brand, even if it is "Acme, Inc."
            return r"\|"
        if self._format.tag_separator:
            return self._format.tag_separator
        if column not in self._separators:
            surveyed = islice(self._conventions.survey("tags"), _CELLS_TO_SHOW_A_SEPARATOR)
            separator, doubtful = tags.evident_separator(c for n, c in surveyed if n == column)
            self._separators[column] = re.escape(separator)
            if doubtful:
                self.table.findings.remark(
                    f"Is {doubtful[:60]!r} in {column!r} one tag? If not, pass --tag-separator."
                )
            elif separator != "|":
                self.table.findings.remark(
                    f"{column!r} is split at {separator!r}. --tag-separator changes that."
                )
        return self._separators[column]

    def _is_available(self, row: Cells) -> bool | None:
        """Any one column can rule an item out: it may be in stock, and still a draft."""
        found = [
            self._extra({"available": [column]}, "available", offers.is_available)
            for column in row.get("available", ())
        ]
        known = [truth for truth in found if truth is not None]
        return all(known) if known else None

    def _is_in_stock(self, row: Cells) -> bool | None:
        if isinstance(is_in_stock := _first(row, "stock"), bool):
            return is_in_stock
        if (stock := self._extra(row, "stock", partial(self._conventions.number, "stock"))) is None:
            return None
        is_untracked = "stock_tracker" in row and cells.is_blank(_first(row, "stock_tracker"))
        return (
            stock > 0 or is_untracked or bool(self._extra(row, "backorders", offers.is_available))
        )

    def _sale_price(self, row: Cells) -> float | None:
        """Only while the sale lasts. Some feeds write 0 for no sale."""

        def bound(meaning: str, side: int) -> float | None:
            def parse(cell: Any) -> float | None:
                span = cell.split("/") if isinstance(cell, str) and cell.count("/") == 1 else None
                return self._conventions.extra_time(meaning, span[side] if span else cell)

            return self._extra(row, meaning, parse)

        price = self._extra(row, "sale_price", partial(self._conventions.number, "sale_price"))
        if not price:
            return None
        start, end = bound("sale_from", 0) or 0, bound("sale_until", 1) or YEAR_10000
        end += 86_400 * (end % 86_400 == 0)  # A bare date is the sale's last day.
        return price if start <= time.time() < end else None

    def _embedding(self, cell: Any) -> list[float] | None:
        if numbers := extras.embedding(cell):
            self._embedding_length = first = self._embedding_length or len(numbers)
            if len(numbers) != first:
                raise ValueError(f"embedding has {len(numbers):,} numbers, and the first {first:,}")
        return numbers

    def _added_at(self, cell: Any) -> float | None:
        time = self._conventions.extra_time("added_at", cell)
        if time and cells.looks_like_spreadsheet_days(time):
            raise ValueError(f"added_at {cell} looks like a spreadsheet's day number; write a date")
        if time and not 0 < time < YEAR_10000:
            raise ValueError("added_at must be from 1970 to the year 9999")
        return time

    def _extra(self, row: Cells, meaning: str, parse: Callable[[Any], Found]) -> Found | None:
        """A cell that cannot be read fails its row only if the user has chosen its column."""
        if meaning not in row or cells.is_blank(cell := _first(row, meaning)):
            return None
        try:
            return parse(cell)
        except ValueError as error:
            if not self.table.columns.is_lenient(meaning):
                raise
            self._pass_over(meaning, str(error))
            return None

    def _pass_over(self, meaning: str, reason: str) -> None:
        self.table.findings.pass_over(meaning, BadRow(self._line, reason))


def _first(row: Cells, meaning: str) -> Any:
    """The first of the fallbacks that is not blank."""
    if not (columns := row.get(meaning)):
        return None
    return next((cell for _, cell in columns if not cells.is_blank(cell)), columns[0][1])


def _without_blanks(row: Cells) -> Cells:
    kept = ("title", "stock_tracker")  # Here a blank cell says something that no column would not.
    return {
        meaning: columns
        for meaning, columns in row.items()
        if meaning in kept or not cells.is_blank(_first(row, meaning))
    }
