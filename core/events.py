"""Events as they are stored, and as a model takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import NO_ITEMS, Doubles, Floats, Ints, Mask

# The time of an event whose age is unknown. It sorts first in a history and never trends.
UNDATED = 0.0
WINDOW = 200  # The tower reads this many of a user's newest positive events,
DEPTH = 1000  # and the ranker this many.
MAX_FUTURE_SECONDS = 3600  # How far ahead of ours a sender's clock may run.
VISIT_GAP_SECONDS = 1800  # A longer pause ends a visit.

# The stages of a purchase funnel. Every positive event has one.
VIEWED, WANTED, BOUGHT = range(3)
Stages = NDArray[np.int8]

# A history is sorted by the last three fields.
RECORD = np.dtype(
    [
        ("identity", "<u8"),  # A hash of the event id; 0 if its time identifies it.
        ("item", "<u4"),
        ("type", "<u4"),
        ("time_us", "<i8"),
        ("arrival", "<i8"),  # The partition's clock when it was added, or merged, to this history.
        ("position", "<i8"),  # Its stream offset * PARTITIONS + the partition. Merges keep it.
    ]
)


class History(NamedTuple):
    """What a personal list is made from. The first three hold positive events, oldest first."""

    items: Ints
    times: Doubles
    stages: Stages = np.zeros(0, np.int8)  # Empty if all are views.
    disliked: Ints = NO_ITEMS
    shown: Ints = NO_ITEMS  # The item of each recent impression.
    context: Sequence[str] = ()
    now: float = UNDATED  # The time of the request.


NEWCOMER = History(NO_ITEMS, np.zeros(0))


@dataclass(frozen=True)
class Events:
    """Events of many users, as columns. A user is any 64-bit token."""

    users: Ints
    items: Ints
    times: Doubles
    # In these three, a single value is broadcast to all events.
    weights: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    types: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(1, np.uint32))
    contexts: np.ndarray = field(default_factory=lambda: np.full(1, None))  # Tuples of tags.

    def __post_init__(self) -> None:
        for name in ("weights", "types", "contexts"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), self.items.shape))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def positive(self) -> Self:
        is_positive = self.weights > 0
        return self if is_positive.all() else self[is_positive]

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = [cls.none(), *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
