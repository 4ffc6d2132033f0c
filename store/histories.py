"""Users' histories: the source of truth for events.

A history is one string: the user's random token, then fixed-size records in event-time order.
"""

import hashlib
import io
import random
import re
import secrets
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from ..ranking.arrays import Ints
from ..ranking.events import RECORD
from .connection import PARTITIONS, Connection, partition_of
from .streams import STREAM_CAP_EVENTS, STREAMED

TOKEN_BYTES = 8
_EVENT = struct.Struct("<c8sIHq")
_HASHED_ID = re.compile("hash:([0-9a-f]{16})")
_PARTITION_KEYS = ("stream", "counts", "users", "aliases", "merging", "impressed")
_NEW = ord("1")
_USERS_PER_READ = 500
_USERS_PER_PAGE = 100
_EVENTS_PER_COPY = 1000

Stored = tuple[str, bytes | None, bytes | None]  # A user's id, history and alias.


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


class Place(NamedTuple):
    """Where a walk over all histories has got to."""

    partition: int = 0
    cursor: int = 0


class Owned(NamedTuple):
    user_id: str
    records: np.ndarray


class Histories:
    def __init__(self, connection: Connection, impression: int) -> None:
        self._connection = connection
        self._impression = impression
        self._prefixes = [connection.key(partition, "history:") for partition in range(PARTITIONS)]
        self._alias_keys = [connection.key(partition, "aliases") for partition in range(PARTITIONS)]
        self._record = connection.script("history.lua", "record_events.lua")

    def record(self, events: Iterable[NewEvent]) -> list[bool]:
        """Store the events that are no duplicates, and return for each whether it was new."""
        events = list(events)
        waiting = sorted(range(len(events)), key=[event.time_us for event in events].__getitem__)
        by_user: defaultdict[str, list[int]] = defaultdict(list)
        for place in waiting:
            by_user[events[place].user_id].append(place)
        packed, is_new = list(map(_packed, events)), [False] * len(events)
        while by_user:  # A merged visitor's events go round again, under the id of their user.
            partitions: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
            for user_id, places in by_user.items():
                partitions[partition_of(user_id)][user_id] = places
            pipeline, by_user = self._connection.pipeline(), defaultdict(list)
            for users in partitions.values():
                self._add(
                    {u: b"".join([packed[p] for p in own]) for u, own in users.items()}, pipeline
                )
            for users, replies in zip(partitions.values(), pipeline.execute(), strict=True):
                for places, reply in zip(users.values(), replies, strict=True):
                    if reply.startswith(b">"):
                        by_user[reply[1:].decode()] += places
                    else:
                        for place, outcome in zip(places, reply[1:], strict=True):
                            is_new[place] = outcome == _NEW
            for places in by_user.values():
                places.sort(key=lambda place: (events[place].time_us, place))
        return is_new

    def copy(self, visitor_id: str, user_id: str) -> bool:
        """Add a visitor's events to their user's. False if that user has been deleted."""
        records = _records(self._connection.redis.get(self.key(visitor_id))).tolist()
        packed = [
            _EVENT.pack(b"i" if r[0] else b"t", r[0].to_bytes(8, "little"), *r[1:4])
            for r in records
        ]
        starts = range(0, len(packed) or 1, _EVENTS_PER_COPY)
        parts = (b"".join(packed[start : start + _EVENTS_PER_COPY]) for start in starts)
        return all(self._add({user_id: part}, None, visitor_id) for part in parts)

    def read(self, user_ids: Sequence[str]) -> tuple[list[Owned], list[bytes | None]]:
        """The users' records and, in the same round trip, the stamp of the catalogue they need.

        A merged visitor gets their user's, with any of their own that have yet to be moved.
        """
        stored, stamp = self._fetch(user_ids)
        found = {user_id: Owned(user_id, _records(history)) for user_id, history, _ in stored}
        merged = {user_id: alias.decode() for user_id, _, alias in stored if alias}
        if merged:
            of_users, stamp = self.read(list(merged.values()))
            for visitor_id, (user_id, records) in zip(merged, of_users, strict=True):
                both = np.concatenate([records, found[visitor_id].records])
                found[visitor_id] = Owned(user_id, both[np.argsort(both["time_us"], kind="stable")])
        return [found[user_id] for user_id in user_ids], stamp

    def page(self, place: Place) -> tuple[list[Owned], Place | None]:
        """Some users' whole histories, and where to go on. A walk may meet a user twice."""
        users, following = self.walk("users", place)
        return self.read(list(users.values()))[0], following

    def walk(
        self, name: Literal["users", "aliases"], place: Place
    ) -> tuple[dict[bytes, str], Place | None]:
        """A share of one of the partitions' hashes."""
        key = self._connection.key(place.partition, name)
        cursor, entries = self._connection.redis.hscan(key, place.cursor, count=_USERS_PER_PAGE)
        following = Place(place.partition, cursor) if cursor else Place(place.partition + 1)
        decoded = {field: value.decode() for field, value in entries.items()}
        return decoded, following if following.partition < PARTITIONS else None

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
        return Totals(positions, sum(replies[1::2]), +by_type)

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
            pipeline.get(self.key(user_id.decode()))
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

    def _fetch(self, user_ids: Sequence[str]) -> tuple[list[Stored], list[bytes | None]]:
        """In few commands, since each costs the client more than its reply does."""
        partitions: defaultdict[int, list[str]] = defaultdict(list)
        for user_id in user_ids:
            partitions[partition_of(user_id)].append(user_id)
        keys = [[self._prefixes[number] + u for u in own] for number, own in partitions.items()]
        if keys and not self._connection.is_cluster:  # A cluster's command keeps to one partition.
            keys = [[*chain(*keys)]]
        histories = [("MGET", *own) for own in keys]
        aliases = [("HMGET", self._alias_keys[number], *own) for number, own in partitions.items()]
        *replies, stamp = self._connection.read(
            [*histories, *aliases, self._connection.stamp_command]
        )
        columns = partitions.values(), replies[: len(keys)], replies[len(keys) :]
        return list(zip(*map(chain.from_iterable, columns), strict=True)), stamp

    def _pages(self, partition: int) -> Iterator[list[bytes]]:
        redis, users_key = self._connection.redis, self._connection.key(partition, "users")
        # A scan may repeat a user; the dict does not.
        user_ids = list(dict(redis.hscan_iter(users_key, count=_USERS_PER_READ)).values())
        for start in range(0, len(user_ids), _USERS_PER_READ):
            keys = [self.key(u.decode()) for u in user_ids[start : start + _USERS_PER_READ]]
            yield [history for history in redis.mget(keys) if history]

    def key(self, user_id: str) -> str:
        return self._prefixes[partition_of(user_id)] + user_id

    def visitors_key(self, user_id: str) -> str:
        return self._connection.key(partition_of(user_id), f"visitors:{user_id}")

    def partition_keys(self, partition: int) -> list[str]:
        return [self._connection.key(partition, name) for name in _PARTITION_KEYS]

    def _add(self, packed: dict[str, bytes], pipeline: Any, visitor_id: str = "") -> Any:
        """For users of one partition."""
        partition = partition_of(first := next(iter(packed)))
        prefix = self._prefixes[partition]
        keys = [
            *self.partition_keys(partition),
            *[prefix + user_id for user_id in packed],
            self.visitors_key(first),
        ]
        arguments: list[int | str | bytes] = [STREAM_CAP_EVENTS, self._impression, visitor_id]
        tokens = io.BytesIO(secrets.token_bytes(TOKEN_BYTES * len(packed)))
        for user_id, events in packed.items():
            arguments += user_id, tokens.read(TOKEN_BYTES), events
        return self._record(keys, arguments, pipeline)


def event_id(identity: int) -> str:
    """An id that gives this identity again."""
    return f"hash:{identity.to_bytes(8, 'little').hex()}" if identity else ""


def _packed(event: NewEvent) -> bytes:
    if hashed := _HASHED_ID.fullmatch(event.event_id):
        match, identity = b"i", bytes.fromhex(hashed[1])
    elif event.event_id:
        match, identity = b"i", hashlib.blake2b(event.event_id.encode(), digest_size=8).digest()
    elif event.own_time:
        match, identity = b"t", b""
    else:  # Always new, but a resent script, a merge or an export must tell it from its twins.
        match, identity = b"i", secrets.token_bytes(8)
    return _EVENT.pack(match, identity, event.item, event.type, event.time_us)


def _records(history: bytes | None) -> np.ndarray:
    return np.frombuffer(history or bytes(TOKEN_BYTES), RECORD, -1, TOKEN_BYTES)
