"""Files read into a log for evaluation, by the readers that `import` uses."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from ..client.files import Entries, Entry, read_events, read_items
from ..client.table import BadRow
from ..evaluation.log import Log, Row, build_log
from ..ranking.catalogue import Item
from ..ranking.events import MAX_FUTURE_SECONDS
from .importing import RowReport


def read_log(
    events: Path,
    items: Path | None = None,
    test: Path | None = None,
    *,
    predict: str | None = None,
    repeats: bool = False,
) -> Log:
    """Bad rows are reported and left out, as an import would leave them out."""
    catalogue = _good(read_items(items), RowReport(items)) if items else ()
    return build_log(
        _rows(events),
        (Item(0, item.item_id, item.title or "", _distinct(item.tags)) for _, item in catalogue),
        _rows(test) if test else (),
        predict=predict,
        repeats=repeats,
    )


def _distinct(tags: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(sorted(set(tags or ())))


def _rows(path: Path) -> Iterator[Row]:
    report, latest = RowReport(path), time.time() + MAX_FUTURE_SECONDS
    for line, event in _good(read_events(path), report):
        seconds = event.time.timestamp() if isinstance(event.time, datetime) else event.time or 0
        if 0 <= seconds <= latest:
            yield Row(event.user_id, event.item_id, event.type, seconds)
        else:
            report.reject(BadRow(line, "time is before 1970 or in the future"))


def _good(entries: Entries[Entry], report: RowReport) -> Iterator[tuple[int, Entry]]:
    for row in entries:
        if isinstance(row, BadRow):
            report.reject(row)
        else:
            yield row
    report.finish(entries.table)
