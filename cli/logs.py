"""Files read into a log for evaluation, by the readers that `import` uses."""

import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..client import messages
from ..core.catalogue import Item
from ..core.events import MAX_FUTURE_SECONDS
from ..evaluation.log import Log, Row, build_log
from ..files.dialect import Dialect
from ..files.events import EventFile
from ..files.findings import BadRow
from ..files.readers import read_events, read_items
from ..protos.placeholders import PLACEHOLDERS
from .file_report import FileReport

Entry = TypeVar("Entry")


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
    products = items and read_items(items, items_dialect)
    catalogue = [*_good(products, FileReport(products.table))] if products else []
    variants = products if products and products.has_variants else None
    no_items = PLACEHOLDERS - {item.item_id for _, item in catalogue}
    return build_log(
        _rows(read_events(events, dialect, variants), no_items),
        (_item(item) for _, item in catalogue),
        _rows(read_events(test, dialect, variants), no_items) if test else (),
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


def _rows(file: EventFile, no_items: frozenset[str]) -> Iterator[Row]:
    report, latest = FileReport(file.table), time.time() + MAX_FUTURE_SECONDS
    for line, event in _good(file, report):
        seconds = event.time.timestamp() if isinstance(event.time, datetime) else event.time or 0
        if event.item_id in no_items:
            report.reject(BadRow(line, "item_id stands for a missing id"))
        elif 0 <= seconds <= latest:
            yield Row(event.user_id, event.item_id, event.type, seconds, tuple(event.context))
        else:
            report.reject(BadRow(line, "time is before 1970 or in the future"))


def _good(
    entries: Iterable[tuple[int, Entry] | BadRow], report: FileReport
) -> Iterator[tuple[int, Entry]]:
    for row in entries:
        if isinstance(row, BadRow):
            report.reject(row)
        else:
            yield row
    report.finish()
