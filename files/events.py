"""Event files, read into Arrow batches of one schema."""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..client.messages import Event
from ..core.arrays import Doubles, Ints
from ..core.event_types import DEFAULT_TYPE
from ..core.events import UNDATED
from ..protos.placeholders import PLACEHOLDERS
from . import cells, columnar, extras, orders, ratings
from .block_parser import BlockParser
from .blocks import Block
from .columnar import mask, pc, satisfies, where
from .conventions import Conventions
from .dialect import Dialect
from .event_ids import EventIds
from .findings import BadRow
from .formats import EVENT_COLUMNS
from .orders import Status, is_kind
from .products import ItemIds
from .rows import RowReader

TEXT, NUMBER = pa.string(), pa.float64()
SCHEMA = pa.schema(  # After the line come the fields of an Event, in its order.
    [
        pa.field("line", pa.int64(), nullable=False),
        pa.field("user_id", TEXT, nullable=False),
        pa.field("item_id", TEXT, nullable=False),
        pa.field("type", TEXT, nullable=False),
        pa.field("time", NUMBER, nullable=False),  # Epoch seconds; 0 is unknown.
        pa.field("event_id", TEXT, nullable=False),
        pa.field("recommendation_id", TEXT, nullable=False),
        pa.field("value", NUMBER),
        pa.field("context", pa.list_(TEXT)),
    ]
)

_NO_ID = pa.array(["", *PLACEHOLDERS])
_RATED = re.compile(r"\brat(e|ed|ing)\b|review")
_ANONYMOUS_ID = re.compile(r"session|visitor|anonymous|cookie|device|client", re.I)


class EventBatch(NamedTuple):
    events: pa.RecordBatch
    bad: list[BadRow]

    def parts(self, size: int) -> Iterator["EventBatch"]:
        """Each has the bad rows up to its last line, and the last all the rest."""
        left = self.bad
        for start in range(0, len(self.events) or 1, size):
            own, is_last = self.events.slice(start, size), start + size >= len(self.events)
            end = math.inf if is_last else own["line"][-1].as_py()
            yield EventBatch(own, [row for row in left if row.line <= end])
            left = [row for row in left if row.line > end]


def as_events(batch: pa.RecordBatch) -> list[Event]:
    *fields, contexts = (column.to_pylist() for column in batch.columns[1:])
    return [*map(Event, *fields, (context or () for context in contexts))]


class EventFile:
    """`item_ids` gives the item that a SKU or a product's name stands for."""

    def __init__(self, path: Path, dialect: Dialect, item_ids: ItemIds | None) -> None:
        self.table = RowReader(path, replace(EVENT_COLUMNS, chosen=dialect.columns))
        self.dialect, self.item_ids = dialect, item_ids
        self.conventions = Conventions(self.table, dialect)

    def batches(self, needs_ids: bool = True) -> Iterator[EventBatch]:
        """Equal rows need ids to be stored, but not to be checked."""
        event_ids, order_cells = EventIds(self.table.is_live), orders.OrderCells()
        for block in self.conventions.blocks():
            events, bad = _Conversion(self, block.spread("item_id"), order_cells).batch()
            ids = event_ids.of(events, _has_order_lines(block)) if needs_ids else events["event_id"]
            now = time.time() if self.table.is_live else UNDATED
            columns = dict(zip(SCHEMA.names, events.columns, strict=True))
            columns |= {"event_id": ids.fill_null(""), "time": events["time"].fill_null(now)}
            yield EventBatch(pa.record_batch([*columns.values()], schema=SCHEMA), bad)

    def __iter__(self) -> Iterator[tuple[int, Event] | BadRow]:
        """Row by row, in the file's order."""
        for events, bad in self.batches():
            good = zip(events["line"].to_pylist(), as_events(events), strict=True)
            yield from merge(good, bad, key=lambda r: r.line if isinstance(r, BadRow) else r[0])

    @cached_property
    def rating_scale(self) -> ratings.Scale:
        try:
            if not (self.dialect.rating_scale or self.table.can_reread):
                raise ValueError("the scale of the ratings is unknown")
            scale = self.dialect.rating_scale or ratings.evident_scale(self._ratings())
        except ValueError as error:
            advice = "pass one, as in --rating-scale 1-5, or --column rating= to leave them out"
            raise self.conventions.refusal(f"{error}; {advice}") from None
        self.table.findings.remark(str(ratings.Scale(*scale)))
        return ratings.Scale(*scale)

    def _ratings(self) -> Iterator[float]:
        for _, cell in self.conventions.survey("rating"):
            for own in cell if isinstance(cell, list) else [cell]:
                with contextlib.suppress(ValueError):
                    if (rating := self.conventions.number("rating", own)) is not None:
                        yield rating


class _Conversion:
    """Turns one block into events."""

    def __init__(
        self,
        file: EventFile,
        block: Block,
        order_cells: orders.OrderCells,
    ) -> None:
        self._file, self._block = file, block
        self._order_cells = order_cells
        self._findings = file.table.findings
        self._rows = BlockParser(block, file.table)
        self._no_id = pa.concat_arrays([_NO_ID, pa.array([block.format.no_id])])
        self._orders = (
            self._rows.text("order_id", _without_placeholders) if block.of("order_id") else None
        )

    def batch(self) -> EventBatch:
        items = self._items()
        users, times, quantities = self._users(), self._times(), self._numbers("quantity")
        types = self._types(quantities)
        status = self._status(types)
        # A quantity may be net of refunds. Such a line must still undo its earlier purchase.
        quantities = np.where((quantities == 0) & (status >= Status.CANCELLED), np.nan, quantities)
        if (quantities == 0).any():
            is_empty = (quantities == 0) & is_kind(types, "purchase")
            self._rows.leave_out(is_empty, "have a quantity of 0")
        values = self._values(types, quantities, status)
        columns = [
            pa.array(self._block.lines),
            users,
            items,
            types,
            times,
            self._rows.text("event_id", _without_placeholders),
            self._rows.text("recommendation_id").fill_null(""),
            values,
            self._contexts(),
        ]
        events = pa.record_batch(columns, names=SCHEMA.names)
        events, rows = orders.with_undoing(events, status)
        is_good = self._rows.is_good
        return EventBatch(events if is_good.all() else events.filter(is_good[rows]), self._rows.bad)

    def _items(self) -> pa.Array:
        """A placeholder may be a real item's id, which only the server knows."""
        written = [
            self._rows.parsed_text("item_id", column) for column in self._block.of("item_id")
        ]
        real = [_without(column, self._no_id) for column in written]
        items = self._rows.first(self._products(real) + real)
        if self._block.format.has_other_events:
            self._rows.leave_out(mask(items.is_null()), "name no item")
        elif items.null_count:
            empty = pa.array(["", "\\N", self._block.format.no_id])
            items = self._rows.first([items, *(_without(own, empty) for own in written)])
        self._rows.fail(mask(items.is_null()), lambda _: "item_id is empty")
        return items

    def _products(self, columns: list[pa.Array]) -> list[pa.Array]:
        """What these columns stand for in the product export, if there is one."""
        if (item_ids := self._file.item_ids) is None:
            if self._block.format.needs_catalogue:
                self._findings.remark(
                    "Orders may name a product by a variant's SKU, unlike the product export. "
                    "Pass that export as --items FILE, so that both get the same ids."
                )
            return []
        names = (name for name, _ in self._block.columns.get("item_id", ()))
        found = [
            self._rows.parsed(
                "item_id", column, partial(item_ids.find, "sku" in name.lower()), TEXT
            )
            for name, column in zip(names, columns, strict=True)
        ]
        unknown = self._rows.first(found).null_count - self._rows.first(columns).null_count
        self._findings.unknown_products += unknown
        return found

    def _users(self) -> pa.Array:
        form, named = self._block.format, self._block.columns.get("user_id", [])
        written = [self._rows.parsed_text("user_id", column) for _, column in named]
        users = self._rows.first(
            [
                self._order_cells.filled(name, _without(column, self._no_id), self._orders)
                for (name, _), column in zip(named, written, strict=True)
            ]
        )
        if users.null_count and self._orders is not None:
            guests = pc.binary_join_element_wise(form.guest_prefix, self._orders, "")
            users = pc.coalesce(users, guests)
            prefix = form.guest_prefix and f", after {form.guest_prefix!r}"
            self._findings.remark(f"A guest's user id is the order's number{prefix}.")

        def reason(row: int) -> str:
            if not written or (cell := written[0][row].as_py()) in (None, "", "\\N"):
                return "user_id is empty"
            return f"user_id is {cell!r}, which stands for a missing id"

        if self._rows.fail(mask(users.is_null()), reason) and len(named) == 1:
            other = next(filter(_ANONYMOUS_ID.search, self._findings.unused_columns), "OTHER")
            self._findings.remark(
                f"Some rows have no user. --column user_id={named[0][0]},{other} takes the first "
                "of those columns that has one."
            )
        return users

    def _times(self) -> pa.Array:
        conventions, columns = self._file.conventions, self._block.of("time")
        if (days := self._block.of("date")) and columns:
            columns = [[*map(cells.joined, *map(columnar.values, (days[0], columns[0])))]]

        def shortcut(column: pa.Array) -> pa.Array | None:
            times = columnar.times(column)
            conventions.has_read_a_time |= times is not None and times.null_count < len(times)
            return times

        parse = partial(conventions.time, "time")
        times = [self._rows.parsed("time", c, parse, NUMBER, shortcut) for c in columns or days]
        return self._order_cells.filled("time", self._rows.first(times, NUMBER), self._orders)

    def _types(self, quantities: Doubles) -> pa.Array:
        """The type column's word, else the rating's meaning, else the default."""
        block, default = self._block, self._file.dialect.default_type
        types = self._rows.column(
            "type", lambda cell: cells.text("type", cell).lower() or None, TEXT
        )
        if not (default or block.of("type")):
            if _has_order_lines(self._block):
                default = "purchase"
            elif block.of("price") or block.of("status"):
                self._findings.remark("Are these orders? If so, pass --default-type purchase.")
        if block.of("rating"):
            types = pc.coalesce(self._rated(types), types)
        types = types.fill_null((default or DEFAULT_TYPE).lower())
        if (quantities < 0).any():
            for kind, removal in (("purchase", "refund"), ("cart", "remove_from_cart")):
                types = where((quantities < 0) & is_kind(types, kind), removal, types)
        return types

    def _rated(self, types: pa.Array) -> pa.Array:
        """Beside a type such as `purchase`, a rating may be the product's average."""
        is_rating = satisfies(types, lambda name: bool(_RATED.search(name.replace("_", " "))))
        if self._block.of("type") or not _has_order_lines(self._block):
            is_rating |= mask(types.is_null())
        with self._rows.failing_only(is_rating):
            scores = self._numbers("rating")
        if not np.isnan(scores[~is_rating]).all():
            self._findings.remark(
                "A rating counts only where the type is empty or a word such as `rated`, and not "
                "in orders. If that column is money, name it with --column value=NAME."
            )

        def meaning(score: float | None) -> str | None:
            return None if score is None else self._file.rating_scale.event_type(score)

        return self._rows.parsed(
            "rating", pa.array(scores, mask=np.isnan(scores) | ~is_rating), meaning, TEXT
        )

    def _status(self, types: pa.Array) -> Ints:
        if not (self._block.of("status") or self._block.of("cancelled_at")):
            return np.zeros(len(types), np.int64)
        if not (is_purchase := is_kind(types, "purchase")).any():
            return np.zeros(len(types), np.int64)
        named = self._rows.column("status", orders.status, pa.int64())
        status = self._order_cells.filled("status", named, self._orders).fill_null(0).to_numpy()
        ended = self._rows.column(
            "cancelled_at", lambda cell: None if cells.is_blank(cell) else True, pa.bool_()
        )
        is_cancelled = mask(self._order_cells.filled("cancelled_at", ended, self._orders))
        status = np.maximum(status, is_cancelled * Status.CANCELLED) * is_purchase
        self._rows.leave_out(
            status == Status.NEVER_PLACED, "are of orders that failed or are drafts"
        )
        return status

    def _values(self, types: pa.Array, quantities: Doubles, status: Ints) -> pa.Array:
        """Like a purchase's, a refund's value is positive."""
        if not (self._block.of("value") or self._block.of("price")):
            return pa.nulls(len(types), NUMBER)
        values = self._numbers("value")
        values = np.where(quantities < 0, abs(values), values)
        if self._block.of("price"):
            one = np.where(is_kind(types, "purchase", "refund"), 1, np.nan)
            counts = np.where(np.isnan(quantities), one, abs(quantities))
            discounts = np.nan_to_num(abs(self._numbers("line_discount")))
            totals = np.round(counts * self._numbers("price") - discounts, 6)
            values = np.where(np.isnan(values), totals, values)
        return pa.array(values, mask=np.isnan(values) | (status == Status.CANCELLED))

    def _contexts(self) -> pa.Array:
        kind, separator = SCHEMA.field("context").type, self._file.dialect.tag_separator or "|"
        if not (named := self._block.columns.get("context")):
            return pa.nulls(len(self._block), kind)
        names, columns = zip(*named, strict=True)

        def parse(*own: Any) -> list[str] | None:
            return extras.context(zip(names, own, strict=True), separator) or None

        if len(columns) == 1:
            return self._rows.parsed("context", columns[0], parse, kind)
        rows = [*zip(*map(columnar.values, columns), strict=True)]
        return self._rows.parsed("context", rows, lambda row: parse(*row), kind)

    def _numbers(self, meaning: str) -> Doubles:
        """NaN where there is none."""

        def parse(cell: Any) -> float | None:
            number = self._file.conventions.number(meaning, cell)
            if number and not math.isfinite(number):
                raise ValueError(f"{meaning} must be finite")
            return number

        return self._rows.column(meaning, parse, NUMBER, columnar.numbers).to_numpy(False)


def _has_order_lines(block: Block) -> bool:
    return bool(block.of("order_id") or block.of("quantity"))


def _without_placeholders(ids: pa.Array) -> pa.Array:
    return _without(ids, _NO_ID)


def _without(ids: pa.Array, unwanted: pa.Array) -> pa.Array:
    return where(mask(pc.is_in(ids, unwanted)), None, ids)
