"""Users' histories, the source of truth for events: adding to them, and paging through one."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import orjson

from ..core.arrays import Ints, ragged
from ..core.events import RECORD
from .details import details_text
from .merges import Merges
from .steps import RECORDS_PER_STEP, Job, Steps
from .timelines import TOKEN_BYTES, Key, Timelines
from .type_registry import TypeRegistry

_HASHED_ID = re.compile("hash:(?!0{16})([0-9a-f]{16})")
_SENT_TIME = b"\xfe"  # As in steps.lua.
_NEW, _STORED, _MERGING = b"1+~"  # In the replies of steps.lua.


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
        if not (columns := [*zip(*events, strict=True)]):
            return []
        batch = _Batch(self._types, *columns[1:])
        is_new = np.zeros(len(batch.records), np.bool_)
        places, user_ids = np.arange(len(is_new)), columns[0]
        while len(places):  # A merged visitor's events go round again, under the id of their user.
            places, owners, bounds = batch.by_user(places, user_ids)
            replies = self._steps.run("record", batch.jobs(places, owners, bounds))
            outcomes, again, user_ids = [], [], []
            for sent_as, reply, (start, end) in zip(owners, replies, pairwise(bounds), strict=True):
                if reply[0] == _STORED:
                    outcomes.append(reply[1:])
                    continue
                if reply[0] == _MERGING:  # Merge first, or a duplicate would go undetected.
                    self._merges.finish(sent_as, reply[1:].decode())
                outcomes.append(bytes(end - start))
                again += range(start, end)
                user_ids += [reply[1:].decode()] * (end - start)
            is_new[places] = np.frombuffer(b"".join(outcomes), np.uint8) == _NEW
            places = places[again]
        return is_new.tolist()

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


class _Batch:
    """New events as records. A future time is clamped to now, or it would sort after later ones."""

    def __init__(
        self, types: TypeRegistry, items: Sequence[int], kinds: Sequence[int],
        times_us: Sequence[int | None], event_ids: Sequence[str],
        details: Sequence[Mapping[str, Any] | None],
    ) -> None:  # fmt: skip
        now_us, is_timed = time.time_ns() // 1000, None not in times_us
        self._sent_at = np.array(
            times_us if is_timed else [now_us if t is None else t for t in times_us]
        )
        self.records = records = np.zeros(len(items), RECORD)
        records["item"], records["type"] = items, kinds
        records["time_us"] = np.minimum(self._sent_at, now_us)
        if any(event_ids) or not is_timed or self._sent_at.max() > now_us:
            identities = map(_identity, event_ids, times_us, repeat(now_us))
            records["identity"] = np.frombuffer(b"".join(identities), "<u8")
        self._types = types.covering(records["type"])
        self._details = (
            [details_text(own) if own else "" for own in details] if any(details) else []
        )

    def by_user(self, places: Ints, user_ids: Sequence[str]) -> tuple[Ints, list[str], list[int]]:
        """The places, oldest first for each user, then each job's user, and the jobs' bounds."""
        numbers: dict[str, int] = {}
        users = np.array([numbers.setdefault(own, len(numbers)) for own in user_ids])
        order = np.lexsort([places, self._sent_at[places], users])
        owners, ranks = ragged(np.bincount(users))
        starts, names = np.flatnonzero(ranks % RECORDS_PER_STEP == 0), [*numbers]
        bounds = [*starts.tolist(), len(order)]
        return places[order], [names[own] for own in owners[starts].tolist()], bounds

    def jobs(self, places: Ints, owners: list[str], bounds: list[int]) -> list[Job]:
        records, spans, size = self.records[places], [*pairwise(bounds)], RECORD.itemsize
        packed, texts = records.tobytes(), [""] * len(spans)
        if self._details:
            own = [self._details[place] for place in places.tolist()]
            texts = [orjson.dumps(own[start:end]) for start, end in spans]
        flags = (
            np.logical_or.reduceat(mask[records["type"]], bounds[:-1]).astype(int).tolist()
            for mask in (self._types.are_impressions, self._types.are_outcomes)
        )
        tokens = np.frombuffer(secrets.token_bytes(TOKEN_BYTES * len(spans)), f"V{TOKEN_BYTES}")
        parts = [packed[size * start : size * end] for start, end in spans]
        return [*zip(owners, tokens.tolist(), parts, texts, *flags, strict=True)]


def event_id(identity: int) -> str:
    """An event id that maps back to this identity, so that a re-import is seen as a duplicate."""
    return f"hash:{identity.to_bytes(8, 'little').hex()}" if identity else ""


def _identity(own_id: str, time_us: int | None, now_us: int) -> bytes:
    if own_id:
        if own_id.startswith("hash:") and (hashed := _HASHED_ID.fullmatch(own_id)):
            return bytes.fromhex(hashed[1])
        return hashlib.blake2b(own_id.encode(), digest_size=8).digest()
    if time_us is None:  # Always new, yet a retried script must not store it twice.
        return secrets.token_bytes(8)
    return _SENT_TIME + time_us.to_bytes(7, "little") if time_us > now_us else bytes(8)
