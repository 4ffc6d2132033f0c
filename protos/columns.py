"""Events as columns, which take a fraction of the time that as many messages do."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

from .v1 import recommender_pb2 as pb

MAX_COLUMN_EVENTS = 10_000

_BLANKS: dict[str, Any] = {
    "types": "",
    "times_us": None,
    "event_ids": "",
    "recommendation_ids": "",
    "values": None,
    "contexts": (),
}


@dataclass
class EventColumns:
    """Each column has an entry for each event. All but the first two may be left out whole."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    types: Sequence[str] = ()
    times_us: Sequence[int | None] = ()  # Epoch microseconds. Left out, the time of arrival.
    event_ids: Sequence[str] = ()
    recommendation_ids: Sequence[str] = ()
    values: Sequence[float | None] = ()
    contexts: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        count = len(self.user_ids)
        for name, column in vars(self).items():
            if not len(column) and name in _BLANKS:
                setattr(self, name, [_BLANKS[name]] * count)
            elif len(column) != count:
                raise ValueError(f"{name} has {len(column):,} entries, and user_ids {count:,}")

    def __len__(self) -> int:
        return len(self.user_ids)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def where(self, is_kept: Sequence[bool]) -> Self:
        return type(self)(*([*compress(column, is_kept)] for column in vars(self).values()))

    def filled(self) -> dict[str, Any]:
        """The columns that are not all blank."""
        return {
            name: own
            for name, own in vars(self).items()
            if name not in _BLANKS or own.count(_BLANKS[name]) < len(own)
        }

    def to_proto(self) -> pb.EventColumns:
        columns = self.filled()
        if "values" in columns:
            columns["values"] = [math.nan if own is None else own for own in self.values]
        if "contexts" in columns:
            columns["contexts"] = [{"tags": own} for own in self.contexts]
        return pb.EventColumns(**columns)

    @classmethod
    def from_proto(cls, message: pb.EventColumns) -> Self:
        plain = "user_ids", "item_ids", "types", "times_us", "event_ids", "recommendation_ids"
        return cls(
            *(getattr(message, name)[:] for name in plain),
            values=[own if own == own else None for own in message.values],
            contexts=[tuple(own.tags) for own in message.contexts],
        )

    def events(self) -> Iterator[pb.Event]:
        rows: Any = zip(*vars(self).values(), strict=True)
        for user_id, item_id, kind, time_us, event_id, quoted, value, context in rows:
            time = None if time_us is None else _timestamp(*divmod(time_us, 10**6))
            yield pb.Event(
                user_id=user_id, item_id=item_id, type=kind, time=time, event_id=event_id,
                recommendation_id=quoted, value=value, context=context or None,
            )  # fmt: skip

    @classmethod
    def from_events(cls, events: Sequence[pb.Event]) -> Self:
        """A time that is malformed becomes -1, and a value that is NaN stays so."""
        rows = [
            (
                own.user_id, own.item_id, own.type, _time_us(own), own.event_id,
                own.recommendation_id, own.value if own.HasField("value") else None,
                tuple(tags) if (tags := own.context) else (),
            )
            for own in events
        ]  # fmt: skip
        return cls(*zip(*rows, strict=True)) if rows else cls((), ())


def _timestamp(seconds: int, microseconds: int) -> dict[str, int]:
    return {"seconds": seconds, "nanos": 1000 * microseconds}


def _time_us(event: pb.Event) -> int | None:
    if not event.HasField("time"):
        return None
    nanos = (time := event.time).nanos
    return time.seconds * 10**6 + nanos // 1000 if 0 <= nanos < 10**9 else -1
