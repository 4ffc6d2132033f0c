"""What the lines of an order mean: purchases, returns and cancellations."""

from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Ints, Mask
from ..core.event_types import kind_of
from . import cells
from .columnar import mask, pc, satisfies, where
from .columns import plain


class Status(IntEnum):
    BOUGHT = 0
    NEVER_PLACED = 1
    CANCELLED = 2
    REFUNDED = 3


_WORDS = {
    Status.BOUGHT: """paid authorized authorised pending pending_payment partially_paid unpaid
        partially_refunded processing on_hold completed complete fulfilled unfulfilled shipped
        delivered invoiced approved confirmed open closed placed new success""",
    Status.NEVER_PLACED: "failed draft checkout_draft auto_draft trash abandoned declined",
    Status.CANCELLED: "cancelled canceled voided expired",
    Status.REFUNDED: "refunded returned",
}
_STATUSES = {plain(word): status for status, words in _WORDS.items() for word in words.split()}
_UNDOING_SECONDS = 0.001  # An export has no time for a refund, which must follow its purchase.


def status(cell: Any) -> Status | None:
    if not (word := cells.text("status", cell).removeprefix("wc-")):
        return None
    if plain(word) not in _STATUSES:
        raise ValueError(f"status {word[:40]!r} is none of paid, failed, cancelled and refunded")
    return _STATUSES[plain(word)]


def is_kind(types: pa.Array, *kinds: str) -> Mask:
    return satisfies(types, lambda name: kind_of(name) in kinds)


def with_undoing(events: pa.RecordBatch, status: Ints) -> tuple[pa.RecordBatch, Ints]:
    """Follows a refunded purchase with its refund, and makes a cancelled one a cancellation.

    Either undoes the purchase that an earlier export has brought. Also returns each event's row.
    """
    rows = np.arange(len(status))
    if not (status >= Status.CANCELLED).any():
        return events, rows
    rows = np.repeat(rows, 1 + (status == Status.REFUNDED))
    is_refund, is_cancelled = np.diff(rows, prepend=-1) == 0, status[rows] == Status.CANCELLED
    own = dict(zip(events.column_names, events.take(rows).columns, strict=True))
    own["type"] = where(is_refund, "refund", where(is_cancelled, "order_cancelled", own["type"]))
    own["time"] = pc.add(own["time"], (is_refund | is_cancelled) * _UNDOING_SECONDS)
    return pa.record_batch(own), rows


class OrderCells:
    """Fills in the cells that an export writes only on an order's first line."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[pa.Array, pa.Array]] = {}  # An order may span two blocks.

    def filled(self, name: str, column: pa.Array, orders: pa.Array | None) -> pa.Array:
        if orders is None or not len(column):
            return column
        if column.null_count:
            last_order, last_cell = self._last.get(name, (orders[:1], column[:1]))
            both = pa.concat_arrays([last_cell, column])
            goes_on = mask(pc.equal(orders, pa.concat_arrays([last_order, orders[:-1]])))
            own = np.where(goes_on & mask(column.is_null()), 0, np.arange(1, len(both)))
            column = both.take(np.maximum.accumulate(own))
        self._last[name] = orders[-1:], column[-1:]
        return column
