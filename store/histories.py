"""Users' histories: the source of truth for events.

A history is one string: the user's random token, then fixed-size records in event-time order.
"""

import hashlib
import random
import secrets
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..ranking.arrays import Ints
from .connection import PARTITIONS, Connection, partition_of
from .streams import STREAM_CAP_EVENTS, STREAMED

TOKEN_BYTES = 8
RECORD = np.dtype(
    [
        ("identity", "<u8"),  # A hash of the event id, or 0 without one.
        ("item", "<u4"),
        ("type", "<u2"),
        ("time_us", "<i8"),
        ("sequence", "<i8"),  # The event's position in its partition, from 1.
    ]
)
_EVENT = struct.Struct("<c8sIHq")
_USERS_PER_READ = 500


class NewEvent(NamedTuple):
    user_id: str
    item: int
    type: int
    time_us: int
    event_id: str = ""
    own_time: bool = True  # False if the server stamped it: such a time identifies nothing.


class Totals(NamedTuple):
    positions: Ints  # How many events each partition has accepted.
    users: int
    by_type: Counter[int]


class Histories:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._record = connection.script("record_events.lua")

    def record(self, events: Iterable[NewEvent]) -> int:
        """Store the events that are no duplicates, and return how many those were."""
        partitions: defaultdict[int, dict[str, list[bytes]]] = defaultdict(dict)
        for event in sorted(events, key=lambda event: event.time_us):
            users = partitions[partition_of(event.user_id)]
            users.setdefault(event.user_id, []).append(_packed(event))
        pipeline = self._connection.pipeline()
        for partition, users in partitions.items():
            keys = [self._connection.key(partition, name) for name in ("stream", "counts", "users")]
            arguments: list[int | str | bytes] = [STREAM_CAP_EVENTS]
            for user_id, packed in users.items():
                keys.append(self._key(user_id))
                arguments += [user_id, secrets.token_bytes(TOKEN_BYTES), b"".join(packed)]
            self._record(keys, arguments, pipeline)
        return sum(pipeline.execute())

    def read(self, user_id: str) -> tuple[np.ndarray, list[bytes | None]]:
        """The user's records and, in the same round trip, the stamp of the catalogue they need."""
        pipeline = self._connection.pipeline()
        pipeline.get(self._key(user_id))
        pipeline.hmget(self._connection.state_key, "identity", "version")
        history, stamp = pipeline.execute()
        return _records(history), stamp

    def totals(self) -> Totals:
        pipeline = self._connection.pipeline()
        for partition in range(PARTITIONS):
            pipeline.hgetall(self._connection.key(partition, "counts"))
            pipeline.hlen(self._connection.key(partition, "users"))
        replies = pipeline.execute()
        positions = np.array([int(counts.pop(b"events", 0)) for counts in replies[::2]])
        by_type: Counter[int] = Counter()
        for counts in replies[::2]:
            by_type.update({int(number): int(count) for number, count in counts.items()})
        return Totals(positions, sum(replies[1::2]), by_type)

    def sample(self, count: int) -> list[np.ndarray]:
        """The records of up to `count` users, taken at random."""
        pipeline = self._connection.pipeline()
        keys = [self._connection.key(partition, "users") for partition in range(PARTITIONS)]
        for key in keys:
            pipeline.hrandfield(key, count)
        drawn = [
            (key, token) for key, ts in zip(keys, pipeline.execute(), strict=True) for token in ts
        ]
        for key, token in random.sample(drawn, min(count, len(drawn))):
            pipeline.hget(key, token)
        for user_id in filter(None, pipeline.execute()):
            pipeline.get(self._key(user_id.decode()))
        return [_records(history) for history in pipeline.execute()]

    def scan(self, positions: Ints) -> np.ndarray:
        """Exactly the events up to these positions, in the streams' form, while writes go on."""
        pages = [np.zeros(0, STREAMED)]
        for partition, position in enumerate(positions):
            for histories in self._pages(partition):
                records = np.frombuffer(b"".join(h[TOKEN_BYTES:] for h in histories), RECORD)
                tokens = np.frombuffer(b"".join(h[:TOKEN_BYTES] for h in histories), "<i8")
                page = np.empty(len(records), STREAMED)
                page["user"] = np.repeat(tokens, [len(h) // RECORD.itemsize for h in histories])
                for field in ("item", "type", "time_us"):
                    page[field] = records[field]
                pages.append(page[records["sequence"] <= position])
        return np.concatenate(pages)

    def _pages(self, partition: int) -> Iterator[list[bytes]]:
        redis, users_key = self._connection.redis, self._connection.key(partition, "users")
        # A scan may repeat a user; the dict does not.
        user_ids = list(dict(redis.hscan_iter(users_key, count=_USERS_PER_READ)).values())
        for start in range(0, len(user_ids), _USERS_PER_READ):
            keys = [self._key(u.decode()) for u in user_ids[start : start + _USERS_PER_READ]]
            yield [history for history in redis.mget(keys) if history]

    def _key(self, user_id: str) -> str:
        return self._connection.key(partition_of(user_id), f"history:{user_id}")


def _packed(event: NewEvent) -> bytes:
    if event.event_id:
        match, identity = b"i", hashlib.blake2b(event.event_id.encode(), digest_size=8).digest()
    else:
        match, identity = b"t" if event.own_time else b"-", b""
    return _EVENT.pack(match, identity, event.item, event.type, event.time_us)


def _records(history: bytes | None) -> np.ndarray:
    return np.frombuffer(history, RECORD, offset=TOKEN_BYTES) if history else np.zeros(0, RECORD)
