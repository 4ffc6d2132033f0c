"""Tells the user how a file was understood, and of its bad rows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from ..client import Written
from ..core.arrays import Ints
from ..core.event_types import EventTypes, kind_of
from ..files.findings import BadRow
from ..files.rows import RowReader
from .output import messages, printable

_SHOWN_REJECTIONS = 100
_SHOWN_TYPES = 50
_SHOWN_UNUSED = 12
_PARTICULARS = re.compile(r"'.*'|[0-9]")


class FileReport:
    def __init__(self, table: RowReader) -> None:
        self.accepted = self.rejected = self._duplicates = 0
        self._table = table
        self._shown = 0
        self._causes: set[str] = set()
        self._explained: set[str] = set()

    def add(self, written: Written, lines: Ints, bad: Iterable[BadRow]) -> None:
        """The server's reply to the rows on those lines, and the rows that could not be sent."""
        self.accepted += written.accepted
        self._duplicates += written.duplicates
        refused = [BadRow(int(lines[own.index]), own.reason) for own in written.rejected]
        for row in sorted([*bad, *refused], key=lambda row: row.line):
            self.reject(row)
        if self._table.is_live:
            self._explain()

    def reject(self, row: BadRow) -> None:
        """Many rows with one error must not hide the first row with another.

        A stream may never come to a summary, so each of its bad rows is shown.
        """
        self.rejected += 1
        if not self._table.is_live:
            cause = _PARTICULARS.sub("", row.reason)
            if self._shown >= _SHOWN_REJECTIONS * (1 if cause in self._causes else 2):
                return
            self._causes.add(cause)
        self._shown += 1
        _say(f"{self._table.name}, line {row.line}: {row.reason}")

    def finish(self) -> None:
        findings = self._table.findings
        if self.rejected > self._shown:
            _say(f"… and {self.rejected - self._shown:,} more rejected rows")
        self._explain()
        for meaning, (count, first) in findings.unused_cells.items():
            _say(f"Cells not used: {count:,} of {meaning}, as on line {first.line}: {first.reason}")
        for cause, count in findings.left_out.items():
            _say(f"Left out: {count:,} rows that {cause}")
        if count := findings.unknown_products:
            _say(f"Not found in --items, and kept under their own ids: {count:,} rows")

    def print_totals(self, noun: str, is_dry: bool) -> None:
        repeats = f"{self._duplicates:,} duplicates, " if noun == "events" else ""
        kept = "valid and not sent, " if is_dry else f"accepted, {repeats}"
        print(f"{noun}: {self.accepted:,} {kept}{self.rejected:,} rejected", flush=True)

    def list_types(self, counts: Counter[str], treatments: Mapping[str, str]) -> None:
        """`treatments` are the server's. Other types are described as by default."""
        listed = []
        for name, count in counts.most_common(_SHOWN_TYPES):
            treatment, kind = treatments.get(name) or EventTypes({}).describe(name), kind_of(name)
            alias = f"{kind}, " if kind and kind not in (name, treatment) else ""
            listed.append(f"{name} {count:,} ({alias}{treatment})")
        if len(counts) > _SHOWN_TYPES:
            listed.append(f"and {len(counts) - _SHOWN_TYPES:,} more")
        if listed:
            _say(f"Event types: {', '.join(listed)}")

    def _explain(self) -> None:
        """Says what it has not yet said of the columns."""
        findings = self._table.findings
        used = "; ".join(f"{m}={','.join(names)}" for m, names in findings.used_columns.items())
        form = f" as {findings.format_name}" if findings.format_name else ""
        names = [*findings.unused_columns]
        if findings.format_name and len(names) > _SHOWN_UNUSED:  # A shop's export has dozens.
            names[_SHOWN_UNUSED:] = [f"and {len(names) - _SHOWN_UNUSED} more"]
        unused = ", ".join(names)
        for text in (
            used and f"Read {self._table.name}{form}: {used}",
            unused and f"Columns not used: {unused}",
            *findings.remarks,
        ):
            if text and text not in self._explained:
                self._explained.add(text)
                _say(text)


def _say(text: str) -> None:
    messages.print(printable(text))
