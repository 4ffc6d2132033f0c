"""What the client sends. `recommender.proto` describes every field."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Self, TypedDict

from ..protos.placeholders import PLACEHOLDERS
from ..protos.v1 import recommender_pb2 as pb

Time = datetime | float  # A number is epoch seconds.
Span = timedelta | float  # A number is seconds.

_TIMES_AND_SPANS = {"within", "half_life", "added_within"}
_TIMES_AND_SPANS |= {"time", "started_at", "ended_at", "first_list_at"}


@dataclass(frozen=True)
class Event:
    user_id: str
    item_id: str
    type: str = "view"
    time: Time | None = None  # None is the time of arrival.
    event_id: str = ""
    recommendation_id: str = ""
    value: float | None = None
    context: Sequence[str] = ()

    def __post_init__(self) -> None:
        if type(self.context) is not tuple:  # So that events can be compared and hashed.
            object.__setattr__(self, "context", tuple(listed("context", self.context)))
        # The id is made once, here, so that this object counts once however often it is sent.
        if self.time is None and (not self.event_id or self.event_id in PLACEHOLDERS):
            object.__setattr__(self, "event_id", uuid.uuid4().hex)

    def to_proto(self) -> pb.Event:
        converted = {"time": seconds_and_nanos(self.time), "context": self.context or None}
        fields: dict[str, Any] = vars(self) | converted
        return pb.Event(**fields)

    @classmethod
    def from_proto(cls, event: pb.Event) -> Self:
        return cls(
            event.user_id,
            event.item_id,
            event.type,
            event.time.ToMicroseconds() / 1e6,
            event.event_id,
            event.recommendation_id,
            event.value if event.HasField("value") else None,
            tuple(event.context),
        )


@dataclass(frozen=True)
class Item:
    """A field that is None keeps its stored value. A number that is None is removed."""

    item_id: str
    title: str | None = None
    tags: Sequence[str] | None = None
    hidden: bool | None = None
    numbers: Mapping[str, float | None] = field(default_factory=dict)
    available_from: Time | None = None  # 0 removes the limit.
    available_until: Time | None = None
    missing: bool | None = None
    deleted: bool = False
    events_only: bool = field(default=False, compare=False)
    embedding: Sequence[float] | None = None  # An empty one removes it.
    description: str | None = None
    added_at: Time | None = field(default=None, compare=False)  # 0 is unknown.

    def to_proto(self) -> pb.Item:
        tags = None if self.tags is None else listed("tags", self.tags)
        converted = {
            "tags": tags,
            "clear_tags": tags == [],
            "numbers": {name: value for name, value in self.numbers.items() if value is not None},
            "clear_numbers": [name for name, value in self.numbers.items() if value is None],
            "available_from": seconds_and_nanos(self.available_from),
            "available_until": seconds_and_nanos(self.available_until),
            "clear_embedding": self.embedding is not None and len(self.embedding) == 0,
            "added_at": seconds_and_nanos(self.added_at),
        }
        return pb.Item(**vars(self) | converted)

    @classmethod
    def from_proto(cls, item: pb.Item) -> Self:
        window = (t.ToMicroseconds() / 1e6 for t in (item.available_from, item.available_until))
        numbers = dict(sorted(item.numbers.items()))
        return cls(
            item.item_id,
            item.title,
            list(item.tags),
            item.hidden,
            numbers,
            *window,
            missing=item.missing,
            deleted=item.deleted,
            events_only=item.events_only,
            embedding=list(item.embedding) or None,
            description=item.description or None,
            added_at=item.added_at.ToMicroseconds() / 1e6,
        )


@dataclass(frozen=True)
class Range:
    name: str
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Filter:
    """An empty field sets no condition."""

    all_tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    no_tags: Sequence[str] = ()
    only_item_ids: Sequence[str] = ()
    exclude_item_ids: Sequence[str] = ()
    ranges: Sequence[Range] = ()
    added_within: Span | None = None


@dataclass(frozen=True)
class Seen:
    type: str = ""
    within: Span | None = None


@dataclass(frozen=True)
class Boost:
    amount: float
    tag: str = ""
    item_id: str = ""


@dataclass(frozen=True)
class Diversity:
    max_per_tag: int
    tag_prefix: str = ""


class Rules(TypedDict, total=False):
    scenario: str
    filter: Filter | None
    include_seen: bool
    seen: Sequence[Seen]
    boosts: Sequence[Boost]
    context: Sequence[str]


class ListOptions(Rules, total=False):
    diversity: Diversity | None
    explore_share: float
    page_token: str
    include_attributes: bool
    allow_degraded: bool


@dataclass(frozen=True)
class ListRules:
    """The rules of a scenario or a variant. A field that is None or empty is left as it is."""

    k: int | None = None
    filter: Filter | None = None
    include_seen: bool | None = None
    seen: Sequence[Seen] = ()
    only_seen: Sequence[Seen] = ()
    boosts: Sequence[Boost] = ()
    diversity: Diversity | None = None
    explore_share: float | None = None
    include_attributes: bool | None = None
    allow_degraded: bool | None = None
    context: Sequence[str] = ()
    half_life: Span | None = None


@dataclass(frozen=True)
class Variant:
    name: str
    share: float
    rules: ListRules | None = None
    list: Literal["tiderank", "trending", "none"] = "tiderank"


def request_fields(**fields: Any) -> dict[str, Any]:
    """These arguments in the form that a protobuf constructor takes."""
    return {name: _plain(name, value) for name, value in fields.items()}


def message_fields(value: Any) -> dict[str, Any]:
    """The same for a dataclass, or a dict of its fields."""
    return request_fields(**vars(value) if is_dataclass(value) else value)


def seconds_and_nanos(value: Time | Span | None) -> dict[str, int] | None:
    if value is None:
        return None
    if isinstance(value, datetime | timedelta):
        value = value.timestamp() if isinstance(value, datetime) else value.total_seconds()
    seconds, microseconds = divmod(round(value * 10**6), 10**6)
    return {"seconds": seconds, "nanos": microseconds * 1000}


def listed(name: str, values: Sequence[str]) -> list[str]:
    if isinstance(values, str):  # It would pass as a sequence of letters.
        raise TypeError(f"{name} takes a list of strings, not one string")
    return list(values)


def _plain(name: str, value: Any) -> Any:
    if name in _TIMES_AND_SPANS:
        return seconds_and_nanos(value)
    if name.endswith(("_ids", "_tags", "context")):
        return listed(name, value)
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return [_plain("", entry) for entry in value]
    return message_fields(value) if is_dataclass(value) or isinstance(value, Mapping) else value
