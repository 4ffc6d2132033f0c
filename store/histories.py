"""Users' histories, the source of truth for events: adding to them, and paging through one."""

import hashlib
import json
import re
import secrets
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .details import details_text
from .merges import Merges
from .steps import RECORDS_PER_STEP, Job, Steps
from .timelines import TOKEN_BYTES, Key, Timelines
from .type_registry import TypeRegistry

_RECORD = struct.Struct("<8sIIq16x")
_HASHED_ID = re.compile("hash:(?!0{16})([0-9a-f]{16})")
_SENT_TIME = b"\xfe"  # As in steps.lua.
_NEW = ord("1")


class NewEvent(NamedTuple):
    user_id: str
    item: int
    type: int
    time_us: int | None  # None is the time of arrival, which cannot mark a duplicate.
    event_id: str = ""
    # Optional fields, such as `recommendation_id`. They are stored apart, as JSON.
    details: Mapping[str, Any] | None = None


class Owned(NamedTuple):
    """Some of a user's events, oldest first."""

    user_id: str
    records: np.ndarray
    details: list[bytes | None]


class Histories:
    def __init__(
        self, steps: Steps, timelines: Timelines, merges: Merges, types: TypeRegistry
    ) -> None:
        self._steps = steps
        self._timelines = timelines
        self._merges = merges
        self._types = types

    def record(self, events: Iterable[NewEvent]) -> list[bool]:
        """Store the events, skipping duplicates, and return for each whether it was new."""
        events, now_us = list(events), time.time_ns() // 1000
        sent_at = [now_us if event.time_us is None else event.time_us for event in events]
        packed, is_new = [_packed(event, now_us) for event in events], [False] * len(events)
        waiting = {place: event.user_id for place, event in enumerate(events)}
        while waiting:  # A merged visitor's events go round again, under the id of their user.
            by_user: defaultdict[str, list[int]] = defaultdict(list)
            for place in sorted(sorted(waiting), key=sent_at.__getitem__):
                by_user[waiting[place]].append(place)
            groups = [
                (user_id, places[start : start + RECORDS_PER_STEP])
                for user_id, places in by_user.items()
                for start in range(0, len(places), RECORDS_PER_STEP)
            ]
            replies, waiting = self._steps.run("record", self._jobs(groups, events, packed)), {}
            for (sent_as, places), reply in zip(groups, replies, strict=True):
                if reply.startswith(b"+"):
                    for place, outcome in zip(places, reply[1:], strict=True):
                        is_new[place] = outcome == _NEW
                    continue
                if reply.startswith(b"~"):  # Merge first, or a duplicate would go undetected.
                    self._merges.finish(sent_as, reply[1:].decode())
                waiting |= dict.fromkeys(places, reply[1:].decode())
        return is_new

    def newest(self, any_id: str, before: Key, count: int) -> tuple[Owned, bool, int]:
        """Up to `count` events, whether there are older ones, and the history's length."""
        (head,) = self._timelines.heads([any_id])
        records, rest = self._timelines.before(head, before)
        while rest and len(records) <= count:
            older, rest = self._timelines.before(head, rest)
            records = np.concatenate([older, records])
        (details,) = self._timelines.details([(any_id, records[-count:])])
        if (user_id := self._merges.resolve(any_id)) != any_id:  # Last, in case of a merge.
            return self.newest(user_id, before, count)
        return Owned(user_id, records[-count:], details), len(records) > count, head.size

    def _jobs(
        self, groups: list[tuple[str, list[int]]], events: list[NewEvent], packed: list[bytes]
    ) -> list[Job]:
        kinds = np.array([event.type for event in events])
        types = self._types.covering(kinds)
        is_impression = types.are_impressions[kinds].tolist()
        is_outcome = types.are_outcomes[kinds].tolist()
        texts = [details_text(event.details) if event.details else "" for event in events]
        tokens, has_details = secrets.token_bytes(TOKEN_BYTES * len(groups)), any(texts)
        return [
            (
                user_id,
                tokens[TOKEN_BYTES * number : TOKEN_BYTES * (number + 1)],  # If the user is new.
                b"".join([packed[place] for place in places]),
                json.dumps([texts[place] for place in places]) if has_details else "",
                int(any(map(is_impression.__getitem__, places))),
                int(any(map(is_outcome.__getitem__, places))),
            )
            for number, (user_id, places) in enumerate(groups)
        ]


def event_id(identity: int) -> str:
    """An event id that maps back to this identity, so that a re-import is seen as a duplicate."""
    return f"hash:{identity.to_bytes(8, 'little').hex()}" if identity else ""


def _packed(event: NewEvent, now_us: int) -> bytes:
    """A future time is clamped to now, or the event would sort after the user's next ones."""
    time_us = now_us if event.time_us is None else event.time_us
    if hashed := _HASHED_ID.fullmatch(event.event_id):
        identity = bytes.fromhex(hashed[1])
    elif event.event_id:
        identity = hashlib.blake2b(event.event_id.encode(), digest_size=8).digest()
    elif event.time_us is None:  # Always new, yet a retried script must not store it twice.
        identity = secrets.token_bytes(8)
    else:
        identity = _SENT_TIME + time_us.to_bytes(7, "little") if time_us > now_us else b""
    return _RECORD.pack(identity, event.item, event.type, min(time_us, now_us))
