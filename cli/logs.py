"""Files read into a log for evaluation, by the readers that `import` uses."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

import numpy as np

from ..client import messages
from ..core.catalogue import Item
from ..core.events import MAX_FUTURE_SECONDS
from ..evaluation.log import Log, Row, build_log
from ..files.csv_records import BadRow
from ..files.readers import Dialect, Entries, Entry, read_events, read_items
from ..protos.placeholders import PLACEHOLDERS
from .importing import RowReport


def read_log(
    events: Path,
    items: Path | None = None,
    test: Path | None = None,
    *,
    predict: str | None = None,
    repeats: bool = False,
    weights: Mapping[str, float] | None = None,
    dialect: Dialect | None = None,
    items_dialect: Dialect | None = None,
) -> Log:
    """Bad rows are reported and left out, as an import would leave them out."""
    catalogue = [*_good(read_items(items, items_dialect), RowReport(items))] if items else []
    no_items = PLACEHOLDERS - {item.item_id for _, item in catalogue}
    return build_log(
        _rows(events, dialect, no_items),
        (_item(item) for _, item in catalogue),
        _rows(test, dialect, no_items) if test else (),
        predict=predict,
        repeats=repeats,
        weights=weights,
    )


def _item(item: messages.Item) -> Item:
    return Item(
        0,
        item.item_id,
        item.title or "",
        tuple(sorted(set(item.tags or ()))),
        description=item.description or "",
        embedding=np.array(item.embedding or (), "<f4").tobytes(),
    )


def _rows(path: Path, dialect: Dialect | None, no_items: frozenset[str]) -> Iterator[Row]:
    report, latest = RowReport(path), time.time() + MAX_FUTURE_SECONDS
    for line, event in _good(read_events(path, dialect), report):
        seconds = event.time.timestamp() if isinstance(event.time, datetime) else event.time or 0
        if event.user_id in PLACEHOLDERS or event.item_id in no_items:
            report.reject(BadRow(line, "user_id or item_id stands for a missing id"))
        elif 0 <= seconds <= latest:
            yield Row(event.user_id, event.item_id, event.type, seconds, tuple(event.context))
        else:
            report.reject(BadRow(line, "time is before 1970 or in the future"))


def _good(entries: Entries[Entry], report: RowReport) -> Iterator[tuple[int, Entry]]:
    for row in entries:
        if isinstance(row, BadRow):
            report.reject(row)
        else:
            yield row
    report.finish(entries.table)
