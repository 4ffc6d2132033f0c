"""Sending a file to the server, and accounting for every row."""

import re
import time
from collections.abc import Callable
from functools import cache
from itertools import islice
from pathlib import Path

from ..client import Client, Event, Item, Status, TiderankError, Written
from ..client.calls import BATCH
from ..client.replies import Rejection
from ..core.progress import describe_fit
from ..files.csv_records import BadRow
from ..files.readers import Entries, Entry
from ..files.rows import RowReader
from .output import messages, printable, progress_bar

_SHOWN_REJECTIONS = 100
_PARTICULARS = re.compile(r"'.*'|[0-9]")


class RowReport:
    """Tells the user of a file's bad rows, without flooding the terminal."""

    def __init__(self, path: Path) -> None:
        self.rejected = 0
        self._path = path
        self._shown = 0
        self._causes: set[str] = set()

    def reject(self, row: BadRow) -> None:
        """Many rows with one error must not hide the first row with another."""
        self.rejected += 1
        cause = _PARTICULARS.sub("", row.reason)
        if self._shown < _SHOWN_REJECTIONS * (1 if cause in self._causes else 2):
            self._shown += 1
            self._causes.add(cause)
            messages.print(printable(f"{self._path}, line {row.line}: {row.reason}"))

    def finish(self, table: RowReader) -> None:
        if self.rejected > self._shown:
            messages.print(f"… and {self.rejected - self._shown:,} more rejected rows")
        for meaning, (count, first) in table.ignored_cells.items():
            note = f"{count:,} of {meaning}, as on line {first.line}: {first.reason}"
            messages.print(printable(f"Cells not used: {note}"))
        if table.ignored_columns:
            messages.print(printable(f"Columns not used: {', '.join(table.ignored_columns)}"))


def import_entries(
    noun: str, entries: Entries[Entry], send: Callable[[list[Entry]], Written], is_dry: bool = False
) -> int:
    """Send the rows batch by batch, report on them, and return how many were rejected."""
    table, rows = entries.table, iter(entries)
    report, accepted, duplicates = RowReport(table.path), 0, 0
    with progress_bar() as progress:
        size = table.path.stat().st_size if table.path.is_file() else None
        task = progress.add_task(f"Importing {noun}", total=size)
        while batch := list(islice(rows, BATCH)):
            good = [row for row in batch if not isinstance(row, BadRow)]
            written = send([entry for _, entry in good])
            bad = [row for row in batch if isinstance(row, BadRow)]
            bad += [BadRow(good[r.index][0], r.reason) for r in written.rejected]
            for row in sorted(bad, key=lambda row: row.line):
                report.reject(row)
            accepted += written.accepted
            duplicates += written.duplicates
            progress.update(task, completed=table.bytes_read, description=f"{accepted:,} {noun}")
    report.finish(table)
    repeats = f"{duplicates:,} duplicates, " if noun == "events" else ""
    kept = f"{accepted:,} valid and not sent, " if is_dry else f"{accepted:,} accepted, {repeats}"
    print(f"{noun}: {kept}{report.rejected:,} rejected", flush=True)
    return report.rejected


def check_only(client: Client, entries: list[Event] | list[Item]) -> Written:
    """Runs the server's checks locally. Only item ids that look like placeholders need a call."""
    from ..server.handlers import validation

    @cache
    def is_upserted(item_id: str) -> bool:
        try:
            return not client.get_item(item_id).events_only
        except TiderankError:
            return False

    def check(entry: Event | Item) -> None:
        if isinstance(entry, Event):
            validation.check_event(entry.to_proto(), time.time(), is_upserted)
        else:
            validation.item_change(entry.to_proto())

    good, rejected = validation.sift("rows", entries, check)
    return Written(len(good), rejected=[Rejection(r.index, r.reason) for r in rejected])


def wait_until_learned(client: Client) -> Status:
    with progress_bar() as progress:
        task = progress.add_task("Training", total=None)

        def show(status: Status) -> None:
            state = f"Trainer {status.training_state}, {status.pending_events:,} events to learn"
            fit = describe_fit(status.fit_stage, status.fit_progress, status.fit_seconds_left)
            progress.update(task, description=f"Fit: {fit}" if fit else state)

        return client.wait_until_learned(on_status=show)
