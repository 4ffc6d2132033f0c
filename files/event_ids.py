"""Ids for events that have none of their own, and would be taken for duplicates of each other."""

import uuid

import numpy as np
import pyarrow as pa

from ..core.arrays import Ints, Mask
from .columnar import mask, pc
from .occurrences import Occurrences
from .orders import is_kind


class EventIds:
    """A file's rows get the same ids in every import. A live line without a time is always new."""

    def __init__(self, is_live: bool) -> None:
        self._is_live = is_live
        self._occurrences = Occurrences()

    def of(self, events: pa.RecordBatch, are_order_lines: bool) -> pa.Array:
        """Null where the time is enough to identify the event."""
        ids, times = events["event_id"], events["time"]
        has_id, key = mask(ids.is_valid()), [events[n] for n in ("user_id", "item_id", "type")]
        if (is_bare := mask(times.is_null()) & ~has_id).any():
            if self._is_live:
                ids = _numbered(ids, is_bare, uuid.uuid4().hex, np.arange(len(ids)))
            else:
                ids = _numbered(ids, is_bare, "occurrence", self._number(key, is_bare))
        if not are_order_lines:
            return ids
        # Equal order lines are separate purchases, but a second message with one id is a repeat.
        message = pa.array(events["line"].to_numpy() * has_id)
        is_line = is_kind(events["type"], "purchase", "refund") & ~is_bare
        numbers = self._number([*key, times, message], is_line)
        if not (is_repeat := numbers > 1).any():
            return ids
        microseconds = pc.round(pc.multiply(times.filter(is_repeat), 1e6))
        moments = microseconds.cast(pa.int64(), safe=False).cast(pa.string())
        return _numbered(ids, is_repeat, pc.coalesce(ids.filter(is_repeat), moments), numbers)

    def _number(self, key: list[pa.Array], rows: Mask) -> Ints:
        numbers = np.zeros(len(rows), np.int64)
        if rows.any():
            numbers[rows] = self._occurrences.number([column.filter(rows) for column in key])
        return numbers


def _numbered(ids: pa.Array, rows: Mask, stems: str | pa.Array, numbers: Ints) -> pa.Array:
    own = pc.binary_join_element_wise(stems, pa.array(numbers[rows]).cast(pa.string()), "-")
    return pc.replace_with_mask(ids, pa.array(rows), own)
