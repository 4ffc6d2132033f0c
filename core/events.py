"""Events as they are stored, and the positive ones as a model takes them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from .arrays import Doubles, Floats, Ints, Mask

# The time of an event whose age is unknown. It sorts first in a history and never trends.
UNDATED = 0.0
WINDOW = 200  # The model reads this many of a user's newest events.
MAX_FUTURE_SECONDS = 3600  # How far ahead of ours a sender's clock may run.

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
    """One user's positive events, oldest first: item numbers, and times in epoch seconds."""

    items: Ints
    times: Doubles


@dataclass(frozen=True)
class Events:
    """Positive events of many users, as columns. A user is any 64-bit token."""

    users: Ints
    items: Ints
    times: Doubles
    # A single weight is broadcast to all events.
    weights: Floats = field(default_factory=lambda: np.ones(1, np.float32))

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", np.broadcast_to(self.weights, self.items.shape))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return type(self)(self.users[rows], self.items[rows], self.times[rows], self.weights[rows])

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
