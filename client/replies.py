"""What the client gets back. `recommender.proto` describes every field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Rejection:
    index: int
    reason: str


@dataclass
class Written:
    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)


@dataclass(frozen=True)
class ScoredItem:
    item_id: str
    score: float
    title: str
    reason: str
    tags: list[str]
    numbers: dict[str, float]


@dataclass(frozen=True)
class Recommendations:
    items: list[ScoredItem]
    model_version: int
    recommendation_id: str
    next_page_token: str
    degraded: bool
    variant: str = ""
    use_old_row: bool = False

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]


@dataclass(frozen=True)
class Influence:
    item_id: str
    title: str
    weight: float


@dataclass(frozen=True)
class Explanation:
    removed_by: str
    rank: int
    eligible: int
    score: float
    taste: float
    trend: float
    boost: float
    reason: str
    influences: list[Influence]
    model_version: int
    because: list[str] = field(default_factory=list)
    variant: str = ""


@dataclass(frozen=True)
class EventType:
    count: int
    weight: float
    treatment: str


@dataclass(frozen=True)
class Status:
    events: int
    users: int
    items: int
    pending_events: int
    pending_items: int
    training_state: str
    training_error: str
    last_refusal: str
    training_device: str
    gpu_problems: dict[str, str]
    model_version: int
    index_version: int
    event_types: dict[str, EventType]
    durability: str
    mark: str
    live_ndcg: float
    trending_ndcg: float
    live_scored: int
    has_feed: bool
    fit_stage: str
    fit_progress: float
    fit_seconds_left: float


@dataclass(frozen=True)
class Alias:
    visitor_id: str
    user_id: str


@dataclass(frozen=True)
class Model:
    version: int
    time: float
    events: int


@dataclass(frozen=True)
class Models:
    models: list[Model]
    current: int
    held: int


def from_proto(kind: type[Reply], value: Any) -> Reply:
    """A message as one of these classes, which have its fields' names."""
    return _converter(kind)(value)


@cache
def _converter(kind: Any) -> Callable[[Any], Any]:
    """Worked out once for each type, since a batch has thousands of values."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind):
        readers = [_reader(own.name, own.type) for own in fields(kind)]
        return lambda message: kind(*[read(message) for read in readers])
    if origin is dict:
        each = _converter(arguments[1])
        return lambda values: {key: each(values[key]) for key in sorted(values)}
    if origin in (list, Sequence):
        each, container = _converter(arguments[0]), list if origin is list else tuple
        return lambda values: container(map(each, values))
    return _seconds_or_itself


def _reader(name: str, kind: Any) -> Callable[[Any], Any]:
    if kind in (str, int, bool):
        return attrgetter(name)
    if NoneType in get_args(kind):
        convert = _converter(get_args(kind)[0])
        return lambda message: convert(getattr(message, name)) if message.HasField(name) else None
    convert = _converter(kind)
    return lambda message: convert(getattr(message, name))


def _seconds_or_itself(value: Any) -> Any:
    return value.ToMicroseconds() / 1e6 if isinstance(value, Timestamp | Duration) else value
