"""Walks over every stored event, exactly once each, while writes and merges go on.

A walk starts by noting each partition's clock: its cut. It then meets every event under the id
that had it at the cut. If that id has been merged since, the walk skips those events in the user's
history, where their `arrival` is after the cut, and fetches them when it comes to the visitor.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from ..core.events import RECORD
from .connection import PARTITIONS, partition_of
from .details import Context, Contexts, context_of
from .histories import Owned
from .merges import Merges
from .nodes import pairs
from .steps import ALIASES, COUNTS, USERS, Steps
from .streams import STREAMED
from .timelines import START, HistoryHead, Key, Part, Timelines

_IDS_PER_READ, _IDS_PER_PAGE = 200, 1000
_EVENTS_PER_PAGE, _EVENTS_PER_SCAN = 4000, 100_000
_DETAILS_BYTES_PER_PAGE = 1_000_000


class Place(NamedTuple):
    """A walk's cursor."""

    cut: tuple[int, ...]
    partition: int = 0
    user_id: str = ""  # The last one visited.
    rest: Key | None = None  # Where to go on with that id, if it is not done.
    is_moved: bool = False  # Whether `rest` is a place in the history that the id was merged into.


class Visit(NamedTuple):
    head: HistoryHead  # Of the history that now holds the events.
    records: np.ndarray
    details: list[bytes | None]
    following: Place


class Scanned(NamedTuple):
    events: np.ndarray
    positions: Ints  # As in a record.
    contexts: dict[int, Context]  # By row, for those that have one.


class Span(NamedTuple):
    """The end is exclusive."""

    start_us: int = 0
    end_us: int = 2**62


_ALL_TIME = Span()


class Walks:
    def __init__(self, steps: Steps, timelines: Timelines, merges: Merges) -> None:
        self._connection = steps.connection
        self._timelines = timelines
        self._merges = merges

    def start(self) -> Place:
        clocks = self._connection.on_each_partition("HGET", COUNTS, "clock")
        self._merges.finish_all()  # So that a merge from before the cut has moved all its events.
        return Place(tuple(int(clock or 0) for clock in clocks))

    def page(
        self, place: Place, span: Span = _ALL_TIME, with_details: bool = False
    ) -> tuple[list[Owned], Place | None]:
        """Some events, and where to go on. A long history takes several pages."""
        visits, following = self._page(place, span, with_details, _EVENTS_PER_PAGE)
        if with_details and (shortened := _shortened(visits)):
            visits, following = shortened, shortened[-1].following
        return [Owned(v.head.user_id, v.records, v.details) for v in visits], following

    def scan(self, start: Place, end: int = PARTITIONS) -> Iterator[Scanned]:
        """Pages of events in the streams' form, from the start's partition up to `end`."""
        has_contexts = any(self._connection.on_each_partition("HGET", COUNTS, "has_contexts"))
        place: Place | None = start
        while place:
            visits, place = self._page(place, _ALL_TIME, has_contexts, _EVENTS_PER_SCAN, end)
            if not visits:
                continue
            records = np.frombuffer(b"".join([v.records.tobytes() for v in visits]), RECORD)
            tokens = np.frombuffer(b"".join([visit.head.token for visit in visits]), "<i8")
            page, contexts = np.empty(len(records), STREAMED), Contexts()
            page["user"] = np.repeat(tokens, [len(visit.records) for visit in visits])
            for field in ("item", "type", "time_us"):
                page[field] = records[field]
            contexts.add(enumerate(context_of(own) for visit in visits for own in visit.details))
            yield Scanned(page, records["position"], contexts.by_row)

    def aliases(self, partition: int, cursor: int) -> tuple[dict[str, str], tuple[int, int] | None]:
        """Some visitors with their users, and where to go on."""
        key = self._connection.key(partition, ALIASES)
        cursor, entries = self._connection.call("HSCAN", key, cursor, "COUNT", _IDS_PER_PAGE)
        following = (partition, int(cursor)) if int(cursor) else (partition + 1, 0)
        found = {visitor.decode(): user.decode() for visitor, user in pairs(entries).items()}
        return found, following if following[0] < PARTITIONS else None

    def _page(
        self, place: Place, span: Span, with_details: bool, room: int, end: int = PARTITIONS
    ) -> tuple[list[Visit], Place | None]:
        visits: list[Visit] = []
        while place.partition < end and room > 0 and len(visits) < _IDS_PER_PAGE:
            key = self._connection.key(place.partition, USERS)
            first = ("[" if place.rest else "(") + place.user_id
            ids = self._connection.call(
                "ZRANGE", key, first, "+", "BYLEX", "LIMIT", 0, _IDS_PER_READ
            )
            if not ids:
                place = Place(place.cut, place.partition + 1)
                continue
            heads = self._timelines.heads([user.decode() for user in ids])
            for visit in self._visits(heads, place, span, with_details, room):
                visits.append(visit)
                place, room = visit.following, room - len(visit.records)
                if place.rest:
                    room = 0
                if room <= 0:
                    break
        with_events = [visit for visit in visits if len(visit.records)]
        return with_events, place if place.partition < end else None

    def _visits(
        self, heads: list[HistoryHead], place: Place, span: Span, with_details: bool, room: int
    ) -> Iterator[Visit]:
        """The aliases are read last, so that they show any merge that disturbed the reading."""
        parts: list[Part] = []
        for head in heads:
            parts.append(part := self._part(head, _start(head, place, span), span))
            if part.rest or (room := room - len(part.records)) <= 0:
                break
        heads, cut = heads[: len(parts)], place.cut[place.partition]
        owned = [
            (h.user_id, _arrived_by(cut, p.records)) for h, p in zip(heads, parts, strict=True)
        ]
        details = self._timelines.details(owned) if with_details else [[]] * len(owned)
        merged = self._merged(heads, place.partition)
        for head, part, (_, records), own in zip(heads, parts, owned, details, strict=True):
            following = Place(place.cut, place.partition, head.user_id)
            if head.user_id not in merged:
                yield Visit(head, records, own, following._replace(rest=part.rest))
                continue
            user_id, arrival = merged[head.user_id]
            if arrival <= place.cut[partition_of(user_id)]:
                yield Visit(head, records[:0], [], following)
                continue
            start = _start(head, place, span)
            if place.rest and head.user_id == place.user_id and not place.is_moved:
                start = start._replace(arrival=arrival)
            (user,) = self._timelines.heads([user_id])
            records, rest = self._part(user, start, span)
            records = records[records["arrival"] == arrival]
            (own,) = self._timelines.details([(user_id, records)]) if with_details else [[]]
            yield Visit(user, records, own, following._replace(rest=rest, is_moved=True))

    def _merged(self, heads: list[HistoryHead], partition: int) -> dict[str, tuple[str, int]]:
        """For each merged visitor, their user and the `arrival` of their events in its history."""
        key, merged = self._connection.key(partition, ALIASES), []
        aliases = self._connection.call("HMGET", key, *(head.user_id for head in heads))
        for head, alias in zip(heads, aliases, strict=True):
            if alias:
                merged.append((head.user_id, alias.decode()))
                if head.token:
                    self._merges.finish(*merged[-1])
        arrivals = zip(merged, self._merges.arrivals(merged), strict=True)
        return {visitor_id: (user_id, arrival) for (visitor_id, user_id), arrival in arrivals}

    def _part(self, head: HistoryHead, start: Key, span: Span) -> Part:
        records, rest = part = self._timelines.after(head, start)
        if span == _ALL_TIME:
            return part
        is_over = rest is None or rest.time_us >= span.end_us
        return Part(records[records["time_us"] < span.end_us], None if is_over else rest)


def is_up_to(positions: Ints, limits: Ints) -> np.ndarray:
    """Which of these records' positions lie at or before their stream's limit."""
    return positions // PARTITIONS <= limits[positions % PARTITIONS]


def _shortened(visits: list[Visit]) -> list[Visit] | None:
    """The first of these events, if the details of them all would make a reply too large."""
    room = _DETAILS_BYTES_PER_PAGE
    for place, (head, records, details, following) in enumerate(visits):
        for row, own in enumerate(details):
            if own and (room := room - len(own)) < 0:
                rest = following._replace(rest=Key.of(records[row]))
                return [*visits[:place], Visit(head, records[: row + 1], details[: row + 1], rest)]
    return None


def _start(head: HistoryHead, place: Place, span: Span) -> Key:
    if place.rest and head.user_id == place.user_id:
        return place.rest
    return Key(span.start_us) if span.start_us else START


def _arrived_by(cut: int, records: np.ndarray) -> np.ndarray:
    is_late = records["arrival"] > cut
    return records[~is_late] if is_late.any() else records
