"""What the client sends and gets back. `recommender.proto` describes every field."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ..protos.v1 import recommender_pb2 as pb


@dataclass(frozen=True)
class Event:
    user_id: str
    item_id: str
    type: str = "view"
    time: datetime | float | None = None  # A number is epoch seconds; None, the time of arrival.
    event_id: str = ""

    def __post_init__(self) -> None:
        # Stamped once, here, so that this object counts once however often it is sent.
        if self.time is None and not self.event_id:
            object.__setattr__(self, "event_id", uuid.uuid4().hex)

    def to_proto(self) -> pb.Event:
        event = pb.Event(
            user_id=self.user_id, item_id=self.item_id, type=self.type, event_id=self.event_id
        )
        if self.time is not None:
            seconds = self.time.timestamp() if isinstance(self.time, datetime) else self.time
            event.time.seconds, microseconds = divmod(round(seconds * 10**6), 10**6)
            event.time.nanos = microseconds * 1000
        return event


@dataclass(frozen=True)
class Item:
    """A field that is None keeps its stored value."""

    item_id: str
    title: str | None = None
    tags: Sequence[str] | None = None
    hidden: bool | None = None

    def to_proto(self) -> pb.Item:
        tags = None if self.tags is None else listed("tags", self.tags)
        return pb.Item(
            item_id=self.item_id,
            title=self.title,
            tags=tags,
            clear_tags=tags == [],
            hidden=self.hidden,
        )


@dataclass(frozen=True)
class Filter:
    """An empty field sets no condition."""

    all_tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    no_tags: Sequence[str] = ()
    only_item_ids: Sequence[str] = ()
    exclude_item_ids: Sequence[str] = ()

    def to_proto(self) -> pb.Filter:
        return pb.Filter(**{name: listed(name, values) for name, values in vars(self).items()})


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


@dataclass(frozen=True)
class Recommendations:
    items: list[ScoredItem]
    model_version: int

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]


@dataclass(frozen=True)
class Status:
    events: int
    users: int
    items: int
    pending_events: int
    pending_items: int
    training_state: str
    training_error: str
    model_version: int
    index_version: int
    event_types: dict[str, int]
    durability: str
    mark: str
    live_ndcg: float
    trending_ndcg: float
    live_scored: int
    training_device: str
    gpu_problems: dict[str, str]


def listed(name: str, values: Sequence[str]) -> list[str]:
    if isinstance(values, str):  # It would pass as a sequence of letters.
        raise TypeError(f"{name} takes a list of strings, not one string")
    return list(values)
