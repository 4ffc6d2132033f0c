"""Sending a file or a stream to the server, and accounting for every row."""

import contextlib
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..client import Client, EventColumns, Status, TiderankError, Written
from ..core.arrays import Ints
from ..core.progress import describe_fit
from ..files.columnar import pc
from ..files.events import EventBatch, EventFile
from ..files.findings import BadRow, FileError
from ..files.items import ItemFile
from ..files.rows import RowReader
from ..protos.columns import MAX_COLUMN_EVENTS
from . import dry_run, overlap
from .file_report import FileReport
from .output import messages, printable, progress_bar

_ITEMS_AT_ONCE = 1000
_MOST_TYPES = 1000
_OUTAGE_SECONDS = 900  # How long a stream waits for the server.
_OUTAGES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED")


class _Sent(NamedTuple):
    written: Written
    lines: Ints
    bad: Sequence[BadRow]  # Rows that could not be read, and so were not sent.


def import_events(file: EventFile, client: Client, is_dry: bool = False) -> int:
    """Returns how many rows were rejected."""
    types: Counter[str] = Counter()

    def batches() -> Iterator[_Sent]:
        for written, (events, bad) in _results(file, client, is_dry):
            if len(types) < _MOST_TYPES:
                types.update(
                    {c["values"]: c["counts"] for c in pc.value_counts(events["type"]).to_pylist()}
                )
                types.subtract(events["type"][r.index].as_py() for r in written.rejected)
            yield _Sent(written, events["line"].to_numpy(), bad)

    def describe(report: FileReport) -> None:
        treatments = {}
        if types and not is_dry:
            with contextlib.suppress(TiderankError):  # The key may allow only writes.
                treatments = {
                    name: own.treatment for name, own in client.status().event_types.items()
                }
        report.list_types(+types, treatments)

    return _account("events", file.table, batches(), is_dry, describe)


def import_items(
    file: ItemFile, client: Client, is_dry: bool = False, is_whole: bool = False
) -> int:
    """Returns how many rows were rejected. A whole catalogue brings back missing items."""
    send = dry_run.check_items if is_dry else client.upsert_items
    unlisted = 0

    def batches() -> Iterator[_Sent]:
        nonlocal unlisted
        rows = iter(file)
        while batch := list(islice(rows, _ITEMS_AT_ONCE)):
            good = [row for row in batch if not isinstance(row, BadRow)]
            items = [replace(i, missing=bool(i.missing)) if is_whole else i for _, i in good]
            unlisted += sum(bool(item.missing) for item in items)
            bad = [row for row in batch if isinstance(row, BadRow)]
            yield _Sent(send(items), np.array([line for line, _ in good]), bad)

    def describe(_: FileReport) -> None:
        if unlisted:
            messages.print(f"Not listed, as sold out, unpublished or missing: {unlisted:,}")

    return _account("items", file.table, batches(), is_dry, describe)


def _results(file: EventFile, client: Client, is_dry: bool) -> Iterator[tuple[Written, EventBatch]]:
    batches = file.batches(needs_ids=not is_dry)
    if is_dry:
        return ((dry_run.check_events(client, own.events), own) for own in batches)
    if file.table.is_live:
        return ((_patiently(client, _columns(own.events)), own) for own in batches)
    parts = (part for batch in batches for part in batch.parts(MAX_COLUMN_EVENTS))
    return overlap.sent(((_columns(own.events), own) for own in parts), client.record_columns)


def _columns(events: pa.RecordBatch) -> EventColumns:
    columns = dict(zip(events.schema.names[1:], events.columns[1:], strict=True))
    columns["time"] = pc.round(pc.multiply(columns["time"], 1e6)).cast(pa.int64(), safe=False)
    fields = [own.to_pylist() if own.null_count < len(own) else [] for own in columns.values()]
    fields[-1] = [context or () for context in fields[-1]]
    return EventColumns(*fields)


def _patiently(client: Client, events: EventColumns) -> Written:
    """Waits out an outage, since a stream's lines cannot be read again."""
    give_up, has_told = time.monotonic() + _OUTAGE_SECONDS, False
    while True:
        try:
            return client.record_columns(events)
        except TiderankError as error:
            if error.code not in _OUTAGES or time.monotonic() > give_up:
                raise
            if not has_told:
                messages.print(printable(f"Waiting up to {_OUTAGE_SECONDS // 60} minutes. {error}"))
            has_told = True
            time.sleep(1)


def _account(
    noun: str,
    table: RowReader,
    batches: Iterable[_Sent],
    is_dry: bool,
    describe: Callable[[FileReport], None],
) -> int:
    report, last_line = FileReport(table), 0
    if table.is_live:  # A service manager's stop should also say how far it came.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress_bar() as progress:
            size = table.path.stat().st_size if table.can_reread else None
            task = progress.add_task(f"Importing {noun}", total=size)
            for written, lines, bad in batches:
                report.add(written, lines, bad)
                last_line = lines[-1] if len(lines) else last_line
                progress.update(
                    task, completed=table.bytes_read, description=f"{report.accepted:,} {noun}"
                )
    except (TiderankError, FileError, KeyboardInterrupt):
        if table.is_live:
            report.finish()
            report.print_totals(noun, is_dry)
            messages.print(f"Stopped. The lines from {last_line + 1} on may not be stored.")
        raise
    report.finish()
    describe(report)
    report.print_totals(noun, is_dry)
    return report.rejected


def wait_until_learned(client: Client) -> Status:
    with progress_bar() as progress:
        task = progress.add_task("Training", total=None)

        def show(status: Status) -> None:
            state = f"Trainer {status.training_state}, {status.pending_events:,} events to learn"
            fit = describe_fit(status.fit_stage, status.fit_progress, status.fit_seconds_left)
            progress.update(task, description=f"Fit: {fit}" if fit else state)

        return client.wait_until_learned(on_status=show)
