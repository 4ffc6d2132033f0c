"""What the client gets back. `recommender.proto` describes every field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar, get_args, get_origin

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
    made: Any = value
    if is_dataclass(kind):
        made = kind(**{f.name: from_proto(f.type, getattr(value, f.name)) for f in fields(kind)})  # pyright: ignore[reportArgumentType]
    elif isinstance(value, Timestamp):
        made = value.ToMicroseconds() / 1e6
    elif isinstance(value, Mapping):
        made = {key: from_proto(get_args(kind)[1], value[key]) for key in sorted(value)}
    elif get_origin(kind) is list:
        made = [from_proto(get_args(kind)[0], entry) for entry in value]
    return made
