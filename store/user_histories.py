"""Reads user histories for ranking: a short one whole, and of a long one only what a list needs."""

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Ints, Mask
from ..core.events import DEPTH, RECORD, WINDOW
from ..core.sets import ItemSet
from ..core.user_history import NumberedTypes, Seen, UnknownTypeError, UserHistory, items_of
from .connection import PARTITIONS, partition_of
from .details import context_of
from .items import STAMP_FIELDS
from .steps import ALIASES, HEAD, PAGES, USERS, Steps
from .timelines import (
    END,
    LANE_NAME_BYTES,
    HistoryHead,
    Key,
    Timelines,
    decoded,
    in_order,
    lane,
    rows_of,
)
from .type_registry import TypeRegistry

_HALF_PAGE_EVENTS, _MOST_PAGES = 32, 256
_BY_ITEM_BYTES = 24
_DEEPEST = 5 * DEPTH  # Events of each type. It bounds a list's work.


class Outline(NamedTuple):
    runs: list[np.ndarray]  # Arrays of records, each sorted.
    all_items: dict[int, Ints]  # By event type, every item that the user has such an event on.
    horizon: float = -1  # Up to this time, if any, events that the model reads may be missing.


class UserHistories:
    def __init__(self, steps: Steps, timelines: Timelines, types: TypeRegistry) -> None:
        self._steps = steps
        self._connection = connection = steps.connection
        self._timelines = timelines
        self._types = types
        self._prefixes = [connection.key(partition, HEAD) for partition in range(PARTITIONS)]
        self._alias_keys = [connection.key(partition, ALIASES) for partition in range(PARTITIONS)]

    def read(
        self, user_ids: Sequence[str], seen: Sequence[Sequence[Seen]], with_context: bool = False
    ) -> tuple[list[UserHistory], list[bytes | None]]:
        """Each user's history, with all that their seen rules need, and the catalogue's stamp.

        A merged visitor gets their user's history, plus any own events that are yet to be moved.
        """
        stored, stamp = self._fetch(user_ids)
        user_histories = {}
        for user_id, (head, alias) in stored.items():
            if alias or head.counts:
                rules = {*chain(*(s for u, s in zip(user_ids, seen, strict=True) if u == user_id))}
                user_histories[user_id] = self._joined(head, alias, rules)
                user_histories[user_id].alias = (alias or b"").decode()
            else:
                user_histories[user_id] = self._user_history(head.records)
        if with_context:
            self._add_contexts(user_histories)
        return [user_histories[user_id] for user_id in user_ids], stamp

    def sample(self, count: int) -> list[UserHistory]:
        """The histories of up to `count` random users."""
        drawn = [*chain(*self._connection.on_each_partition("ZRANDMEMBER", USERS, count))]
        user_ids = [user.decode() for user in random.sample(drawn, min(count, len(drawn)))]
        return self.read(user_ids, [()] * len(user_ids))[0]

    def _fetch(
        self, user_ids: Iterable[str]
    ) -> tuple[dict[str, tuple[HistoryHead, bytes | None]], list[bytes | None]]:
        """One pipeline of few commands, since the client's cost is mostly per command."""
        partitions: defaultdict[int, list[str]] = defaultdict(list)
        for user_id in dict.fromkeys(user_ids):
            partitions[partition_of(user_id)].append(user_id)
        keys = [self._prefixes[number] + u for number, own in partitions.items() for u in own]
        is_apart = self._connection.is_cluster or not keys
        histories = [("MGET", key) for key in keys] if is_apart else [("MGET", *keys)]
        aliases = [("HMGET", self._alias_keys[number], *own) for number, own in partitions.items()]
        *replies, stamp = self._connection.execute(
            [*histories, *aliases, ("HMGET", self._connection.state_key, *STAMP_FIELDS)]
        )
        columns = partitions.values(), replies[: len(histories)], replies[len(histories) :]
        rows = zip(*map(chain.from_iterable, columns), strict=True)
        return {u: (HistoryHead.parse(u, stored), alias) for u, stored, alias in rows}, stamp

    def _add_contexts(self, user_histories: dict[str, UserHistory]) -> None:
        """That of each one's last event. A visitor's may be under either id."""
        asked = [
            (own, (owner, own.last))
            for user_id, own in user_histories.items()
            for owner in filter(None, [user_id, own.alias])
        ]
        found = self._timelines.details([last for _, last in asked])
        for (own, _), details in zip(asked, found, strict=True):
            own.context = own.context or context_of(details[0] if details else None)

    def _user_history(
        self, records: np.ndarray, all_items: dict[int, Ints] | None = None
    ) -> UserHistory:
        try:
            return UserHistory(records, self._types.known, all_items)
        except UnknownTypeError:
            return UserHistory(records, self._types.covering(records["type"]), all_items)

    def _joined(
        self, head: HistoryHead, alias: bytes | None, rules: set[Seen], depth: int = DEPTH
    ) -> UserHistory:
        """Reads further back while dislikes and removals leave fewer than DEPTH positives."""
        runs, all_items, horizon = self._with_user(head, alias, rules, depth)
        user_history = self._user_history(in_order(runs), all_items)
        times = user_history.positives.times
        if horizon < 0 or depth >= _DEEPEST or (len(times) == DEPTH and times[0] >= horizon):
            return user_history
        return self._joined(head, alias, rules, 5 * depth)

    def _with_user(
        self, head: HistoryHead, alias: bytes | None, rules: set[Seen], depth: int
    ) -> Outline:
        """Reads the visitor before the user, so that a concurrent merge hides no event."""
        runs, all_items, horizon = outline = self._outline(head, rules, depth)
        if head.counts and not alias:  # Its merge may have ended while it was read.
            key = self._alias_keys[partition_of(head.user_id)]
            alias = self._connection.call("HGET", key, head.user_id)
        if not alias:
            return outline
        user = self._outline(self._timelines.heads([alias.decode()])[0], rules, depth)
        for kind, items in user.all_items.items():
            all_items[kind] = np.concatenate([all_items.get(kind, NO_ITEMS), items])
        records = in_order(runs + user.runs)  # Those that have been copied are in both.
        _, firsts = np.unique(records[["position", "time_us", "item", "type"]], return_index=True)
        return Outline([records[np.sort(firsts)]], all_items, max(horizon, user.horizon))

    def _outline(self, head: HistoryHead, rules: set[Seen], depth: int) -> Outline:
        if not head.counts:
            return Outline([head.records], {})
        types, user_id = self._types.covering(np.array([*head.counts])), head.user_id
        are_dislikes, spans = types.weights < 0, dict.fromkeys(head.counts, 0.0)
        are_wanted = are_dislikes | types.end_dislikes & are_dislikes[[*head.counts]].any()
        for name, seconds in rules:
            if seconds == np.inf:
                are_wanted = are_wanted | types.named(name)
            else:
                spans |= {k: max(spans[k], seconds) for k in spans if types.named(name)[k]}
        in_sets = [kind for kind in head.counts if are_wanted[kind]]
        are_for_model = (types.weights > 0) | (types.takes_back > 0)
        depths = np.where(are_for_model, depth, np.where(types.are_impressions, WINDOW, 1)).tolist()
        pages = self._steps.key(PAGES, user_id)
        starts = [b"[" + lane(b"s", kind) for kind in in_sets]
        replies = self._connection.execute(
            [
                *(self._timelines.pages_before(user_id, k, END, _pages(depths[k])) for k in spans),
                *(("ZRANGE", pages, start, start + b"\xff", "BYLEX") for start in starts),
            ]
        )
        all_items = dict(zip(in_sets, map(_members, replies[len(spans) :]), strict=True))
        runs = [
            self._back_to(user_id, kind, first, time.time() - spans[kind], depths[kind])
            for kind, first in zip(spans, replies, strict=False)
        ]
        horizons = [
            run["time_us"][0] / 1e6
            for kind, run in zip(spans, runs, strict=True)
            if are_for_model[kind] and 0 < len(run) < head.counts[kind]
        ]
        runs += self._verdicts(pages, types, all_items, runs)
        return Outline(runs, all_items, max(horizons, default=-1))

    def _back_to(
        self, user_id: str, kind: int, pages: list[bytes], since: float, depth: int
    ) -> np.ndarray:
        """A timeline's newest events: all since that time, and at least `depth` of them."""
        parts, asked = [decoded(kind, pages[::-1])], _pages(depth)
        while len(pages) == asked and (
            sum(map(len, parts)) < depth or parts[-1]["time_us"][0] > since * 1e6
        ):
            asked, key = min(4 * asked, _MOST_PAGES), Key.of(parts[-1][0])
            pages = self._connection.call(*self._timelines.pages_before(user_id, kind, key, asked))
            older = decoded(kind, pages[::-1])
            parts.append(older[~key.just_before().precedes(older)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts[::-1])

    def _verdicts(
        self, pages: str, types: NumberedTypes, all_items: dict[int, Ints], runs: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Each type's newest event on items with both a dislike and an event that could end it."""
        are_dislikes: Mask = types.weights < 0
        if not len(disliked := items_of(all_items, are_dislikes)):
            return []
        contested = np.intersect1d(disliked, items_of(all_items, types.end_dislikes))
        wanted = [
            (kind, item, lane(b"i", kind) + item.to_bytes(4))
            for kind, items in all_items.items()
            if are_dislikes[kind] or types.end_dislikes[kind]
            for item in np.intersect1d(items, contested).tolist()
        ]
        bounds = ((b"[" + at + b"\xff", b"[" + at[:LANE_NAME_BYTES]) for *_, at in wanted)
        found = self._connection.execute(
            [("ZRANGE", pages, *own, "BYLEX", "REV", "LIMIT", 0, 1) for own in bounds]
        )
        records = [
            (0, item, kind, *key)
            for (kind, item, _), page in zip(wanted, found, strict=True)
            if (key := _newest_on(item, rows_of(page)))
        ]
        read = {
            record[1:] for run in runs for record in run[np.isin(run["item"], contested)].tolist()
        }
        unread = (record for record in records if record[1:] not in read)
        return [np.array(sorted(unread, key=lambda record: record[3:]), RECORD)]


def _pages(events: int) -> int:
    return 2 + events // _HALF_PAGE_EVENTS


def _members(pages: list[bytes]) -> Ints:
    """The items in a sparse bitmap, whose rows are a word's index and its 32 bits."""
    places, bits = np.frombuffer(rows_of(pages), ">u4").reshape(-1, 2).T
    words = np.zeros(places[-1] // 2 + 1 if len(places) else 0, np.uint64)
    words.view(np.uint32)[places] = bits
    return ItemSet(words, int(np.bitwise_count(bits).sum())).members()


def _newest_on(item: int, rows: bytes) -> Key | None:
    for end in range(len(rows), 0, -_BY_ITEM_BYTES):
        row = rows[end - _BY_ITEM_BYTES : end]
        if int.from_bytes(row[:4]) == item:
            return Key(*map(int.from_bytes, (row[4:12], row[12:18], row[18:])))
    return None
