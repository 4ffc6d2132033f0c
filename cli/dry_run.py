"""`import --dry-run`: the server's checks, run locally."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ..client import Client, Item, TiderankError, Written
from ..client.replies import Rejection
from ..files.columnar import mask, pc
from ..files.events import as_events
from ..protos.placeholders import PLACEHOLDERS

_SURELY_SHORT_BYTES = 64  # No limit on an id or a type is lower.


def check_events(client: Client, events: pa.RecordBatch) -> Written:
    """The reader has checked the rest, so only unusual events go through the server's code."""
    times, now = events["time"].to_numpy(), time.time()
    is_unusual = (times < 0) | (times > now)
    is_unusual |= mask(pc.is_in(events["item_id"], pa.array(PLACEHOLDERS)))
    for column in events.columns:
        if pa.types.is_string(column.type):
            is_unusual |= pc.binary_length(column).to_numpy() > _SURELY_SHORT_BYTES
    if not len(rows := np.flatnonzero(is_unusual)):
        return Written(len(events))
    from ..server.handlers.validation import check_event

    @cache
    def is_upserted(item_id: str) -> bool:
        try:
            return not client.get_item(item_id).events_only
        except TiderankError:
            return False

    unusual = zip(rows.tolist(), as_events(events.take(rows)), strict=True)
    return _sifted(len(events), unusual, lambda event: check_event(event, now, is_upserted))


def check_items(items: list[Item]) -> Written:
    from ..server.handlers.validation import item_change

    return _sifted(len(items), enumerate(items), item_change)


def _sifted(count: int, entries: Iterable[tuple[int, Any]], check: Callable[[Any], Any]) -> Written:
    rejected = []
    for index, entry in entries:
        try:
            check(entry.to_proto())
        except ValueError as error:
            rejected.append(Rejection(index, str(error)))
    return Written(count - len(rejected), rejected=rejected)
