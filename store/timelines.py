"""Reads stored histories, a long one a part at a time. history.lua writes them."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..core.arrays import Mask
from ..core.events import RECORD
from .connection import Script
from .nodes import Command
from .steps import DETAILS, HEAD, PAGES, Steps

TOKEN_BYTES, HEADER_BYTES = 8, 9
LANE_NAME_BYTES = 5
NO_RECORDS = np.zeros(0, RECORD)

_ORDER = ("time_us", "arrival", "position")
_ROW = np.dtype([*((field, ">i8") for field in _ORDER), ("item", ">u4"), ("identity", "<u8")])
_PAGES_PER_PART, _FEW_EVENTS = 48, 10
_READ_FORWARD = Script("read_timeline.lua", flags="no-writes")


class Key(NamedTuple):
    """A history's sort key."""

    time_us: int
    arrival: int = 0
    position: int = 0

    @classmethod
    def of(cls, record: np.void) -> "Key":
        return cls(*(int(record[field]) for field in _ORDER))

    def packed(self) -> bytes:
        return struct.pack(">qqq", *self)

    def precedes(self, records: np.ndarray) -> Mask:
        time_us, arrival, position = (records[field] for field in _ORDER)
        at_a_tie = (arrival > self.arrival) | (arrival == self.arrival) & (position > self.position)
        return (time_us > self.time_us) | (time_us == self.time_us) & at_a_tie

    def just_before(self) -> "Key":
        return self._replace(position=self.position - 1)


START, END = Key(0), Key(2**62)


class HistoryHead(NamedTuple):
    """A short history's records, or a long one's number of events of each type."""

    user_id: str
    token: bytes  # Empty if the id has no events.
    records: np.ndarray = NO_RECORDS
    counts: dict[int, int] | None = None

    @classmethod
    def parse(cls, user_id: str, stored: bytes | None) -> "HistoryHead":
        if not stored:
            return cls(user_id, b"")
        token = stored[:TOKEN_BYTES]
        if stored[TOKEN_BYTES:HEADER_BYTES] == b"S":
            return cls(user_id, token, np.frombuffer(stored, RECORD, -1, HEADER_BYTES))
        return cls(user_id, token, counts=dict(struct.iter_unpack("<II", stored[HEADER_BYTES:])))

    @property
    def size(self) -> int:
        return sum(self.counts.values()) if self.counts else len(self.records)


class Part(NamedTuple):
    records: np.ndarray  # Oldest first.
    rest: Key | None  # Where to go on, if there may be more.


class Timelines:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._connection = steps.connection

    def heads(self, user_ids: Sequence[str]) -> list[HistoryHead]:
        stored = self._connection.execute([("GET", self._steps.key(HEAD, u)) for u in user_ids])
        return list(map(HistoryHead.parse, user_ids, stored))

    def after(self, head: HistoryHead, key: Key, types: Mask | None = None) -> Part:
        """The next events. `types` is only a hint: a short history returns every type."""
        if not head.counts:
            records = head.records
            return Part(records if key == START else records[key.precedes(records)], None)
        kinds = [kind for kind in head.counts if types is None or types[kind]]
        pages, count = [self._steps.key(PAGES, head.user_id)], _pages_for_each(kinds)
        lanes = self._connection.execute(
            [_READ_FORWARD(pages, [lane(b"t", kind), key.packed(), count]) for kind in kinds]
        )
        parts = list(map(decoded, kinds, lanes))
        ends = (Key.of(p[-1]) for p, own in zip(parts, lanes, strict=True) if len(own) == count)
        rest, records = min(ends, default=None), in_order(parts)
        return Part(records[key.precedes(records) & ~(rest or END).precedes(records)], rest)

    def before(self, head: HistoryHead, key: Key) -> Part:
        if not head.counts:
            return Part(head.records[~key.just_before().precedes(head.records)], None)
        kinds, count = [*head.counts], _pages_for_each(head.counts)
        lanes = self._connection.execute(
            [self.pages_before(head.user_id, kind, key, count) for kind in kinds]
        )
        parts = [decoded(kind, own[::-1]) for kind, own in zip(kinds, lanes, strict=True)]
        starts = (Key.of(p[0]) for p, own in zip(parts, lanes, strict=True) if len(own) == count)
        rest, records = max(starts, default=None), in_order(parts)
        is_within = (rest or START).just_before().precedes(records)
        return Part(records[is_within & ~key.just_before().precedes(records)], rest)

    def parts(
        self, head: HistoryHead, start: Key = START, types: Mask | None = None
    ) -> Iterator[Part]:
        key: Key | None = start
        while key:
            yield (part := self.after(head, key, types))
            key = part.rest

    def pages_before(self, user_id: str, kind: int, key: Key, count: int) -> Command:
        """The command that reads them, newest first."""
        name, pages = lane(b"t", kind), self._steps.key(PAGES, user_id)
        bounds = b"(" + name + key.packed(), b"[" + name
        return "ZRANGE", pages, *bounds, "BYLEX", "REV", "LIMIT", 0, count

    def details(self, owned: Sequence[tuple[str, np.ndarray]]) -> list[list[bytes | None]]:
        """For each user, each record's optional fields as JSON, or None."""
        keys = [self._steps.key(DETAILS, user_id) for user_id, _ in owned]
        have_any = [len(records) for _, records in owned]
        if sum(have_any) > _FEW_EVENTS * len(owned):  # Then it pays to ask first.
            found = self._connection.execute([("EXISTS", key) for key in keys])
            have_any = [count and exists for count, exists in zip(have_any, found, strict=True)]
        commands = [
            ("HMGET", key, *records["position"].view("V8").tolist())
            for key, (_, records) in compress(zip(keys, owned, strict=True), have_any)
        ]
        replies = iter(self._connection.execute(commands))
        return [
            next(replies) if has_any else [None] * len(records)
            for has_any, (_, records) in zip(have_any, owned, strict=True)
        ]


def lane(letter: bytes, kind: int) -> bytes:
    return letter + kind.to_bytes(4)


def rows_of(pages: Iterable[bytes]) -> bytes:
    return b"".join([page[LANE_NAME_BYTES:] for page in pages])


def decoded(kind: int, pages: Iterable[bytes]) -> np.ndarray:
    """The records in a timeline's pages."""
    rows = np.frombuffer(rows_of(pages), _ROW)
    records = np.empty(len(rows), RECORD)
    records["type"] = kind
    for field in (*_ORDER, "item", "identity"):
        records[field] = rows[field]
    return records


def in_order(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Merge arrays of records that are each sorted."""
    if len(parts) == 1:
        return parts[0]
    records = np.frombuffer(b"".join([part.tobytes() for part in parts]), RECORD)
    return records[np.lexsort([records[field] for field in reversed(_ORDER)])]


def _pages_for_each(kinds: Sequence[int] | dict[int, int]) -> int:
    """At least three, since the first two may end at the key that the reading goes on from."""
    return max(_PAGES_PER_PART // max(len(kinds), 1), 3)
