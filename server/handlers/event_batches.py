"""Checks a batch of events as columns, and turns stored events into columns."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from ...core.arrays import Ints
from ...core.event_types import DEFAULT_TYPE
from ...core.events import RECORD
from ...protos.columns import MAX_COLUMN_EVENTS, EventColumns
from ...protos.limits import MAX_CONTEXT_TAGS
from ...protos.placeholders import PLACEHOLDERS
from ...protos.v1 import recommender_pb2 as pb
from ...store.histories import NewEvent, Owned, event_id
from ...store.type_registry import TypeRegistry
from .validation import MAX_BATCH, MAX_ID_BYTES, MAX_TYPE_BYTES, InvalidError, check_count, within

_MOST_BYTES_PER_LETTER = 4


def read(request: pb.RecordEventsRequest | pb.RestoreRequest) -> EventColumns:
    if not request.HasField("columns"):
        check_count("events", request.events, MAX_BATCH)
        return EventColumns.from_events(request.events)
    if request.events:
        raise InvalidError("columns cannot go with events; send one or the other")
    with within("columns"):
        for field, column in request.columns.ListFields():
            check_count(field.name, column, MAX_COLUMN_EVENTS)
        try:
            return EventColumns.from_proto(request.columns)
        except ValueError as error:
            raise InvalidError(str(error)) from None


def faults(
    request: pb.RecordEventsRequest | pb.RestoreRequest,
    events: EventColumns,
    now: float,
    check: Callable[[pb.Event], None],
) -> dict[int, str]:
    """By row. Only those that are not plainly sound go through the check, which is slow."""
    reasons = {}
    for row in sorted({*_doubtful(events, now)}):
        try:
            check(request.events[row] if request.events else next(events[row : row + 1].events()))
        except InvalidError as error:
            reasons[row] = str(error)
    return reasons


def type_names(events: EventColumns) -> dict[str, str]:
    """For each type as it was sent, the name that it is stored under."""
    return {sent: sent.lower() or DEFAULT_TYPE for sent in dict.fromkeys(events.types)}


def new_events(
    events: EventColumns, items: Sequence[int], types: Mapping[str, int]
) -> Iterator[NewEvent]:
    """An event id such as "null" is ignored, or all such events would count as duplicates."""
    own_ids = events.event_ids
    if not PLACEHOLDERS.isdisjoint(own_ids):
        own_ids = ["" if own in PLACEHOLDERS else own for own in own_ids]
    details = repeat(None)
    if events.filled().keys() & {"recommendation_ids", "values", "contexts"}:
        details = map(_details, events.recommendation_ids, events.values, events.contexts)
    kinds = map(types.__getitem__, events.types)
    return zip(events.user_ids, items, kinds, events.times_us, own_ids, details, strict=False)  # pyright: ignore[reportReturnType]


def stored(page: Sequence[Owned], item_ids: Sequence[str], types: TypeRegistry) -> EventColumns:
    records: Any = np.frombuffer(b"".join([own.records.tobytes() for own in page]), RECORD)
    names, extras = types.covering(records["type"]).names, []
    if any(details := [each for own in page for each in own.details]):
        extras = json.loads(b"[%b]" % b",".join([own or b"{}" for own in details]))
    return EventColumns(
        [*chain.from_iterable(repeat(own.user_id, len(own.records)) for own in page)],
        _named(records["item"], item_ids),
        _named(records["type"], names),
        records["time_us"].tolist(),
        [*map(event_id, records["identity"].tolist())] if records["identity"].any() else (),
        [own.get("recommendation_id", "") for own in extras],
        [own.get("value") for own in extras],
        [tuple(own.get("context", ())) for own in extras],
    )


def _named(numbers: Ints, names: Sequence[str]) -> list[str]:
    places: list[int] = numbers.tolist()
    return [names[place] for place in places]


def _details(quoted: str, value: float | None, context: Sequence[str]) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if quoted and quoted not in PLACEHOLDERS:
        details["recommendation_id"] = quoted
    if value is not None:
        details["value"] = value
    if context:
        details["context"] = context
    return details


def _doubtful(events: EventColumns, now: float) -> Iterator[int]:
    """Each distinct value of a column is looked at once, and its rows only if it is unusual."""
    letters, now_us = MAX_ID_BYTES // _MOST_BYTES_PER_LETTER, int(now * 1e6)

    def odd_ids(ids: set[str]) -> set[str]:
        return too_long(ids) | ids & PLACEHOLDERS | ids & {""}

    def too_long(texts: set[str], most: int = letters) -> set[str]:
        return {own for own in texts if len(own) > most}

    finders: list[tuple[Sequence[Any], Callable[[set[Any]], set[Any]]]] = [
        (events.user_ids, odd_ids),
        (events.item_ids, odd_ids),
        (events.types, lambda own: too_long(own, MAX_TYPE_BYTES // _MOST_BYTES_PER_LETTER)),
        (events.times_us, lambda own: {t for t in own if t and not 0 < t <= now_us}),
        (events.event_ids, too_long),
        (events.recommendation_ids, too_long),
        (events.values, lambda own: {v for v in own if v and not math.isfinite(v)}),
        (
            events.contexts,
            lambda own: {c for c in own if len(c) > MAX_CONTEXT_TAGS or odd_ids({*c})},
        ),
    ]
    for column, find in finders:
        if odd := find(set(column)):
            yield from (row for row, value in enumerate(column) if value in odd)
