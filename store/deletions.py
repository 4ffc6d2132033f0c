"""Deleting users and events, and expiring impressions."""

import json
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..core.arrays import Mask
from .connection import partition_of
from .merges import Merges
from .models import Models
from .steps import DELETED, IMPRESSED, RECORDS_PER_STEP, VISITORS, Steps
from .tallies import Tallies
from .timelines import Key, Timelines
from .type_registry import TypeRegistry
from .walks import Place, Span, Walks

_EXPIRED_AT_ONCE, _VISITORS_AT_ONCE, _TOKENS_AT_ONCE = 20, 500, 1000
_SLACK = 1.1  # Expiring a little late drops a busy user's impressions in few, large batches.


class Selection(NamedTuple):
    """The events that meet every condition."""

    span: Span = Span()
    item: int | None = None
    type: int | None = None


class Deletions:
    def __init__(
        self,
        steps: Steps,
        timelines: Timelines,
        merges: Merges,
        walks: Walks,
        types: TypeRegistry,
        models: Models,
        tallies: Tallies,
    ) -> None:
        self._steps = steps
        self._connection = steps.connection
        self._timelines = timelines
        self._merges = merges
        self._walks = walks
        self._types = types
        self._models = models
        self._tallies = tallies

    def delete_user(self, any_id: str) -> None:
        """The given id is deleted last, so that a retry still finds the user's other ids."""
        user, visitors, has_history = self._steps.one("look", any_id)
        if (user_id := user.decode()) == any_id and not (visitors or has_history):
            # They may have had lists, or this is a retry of a call that died half-way.
            key = self._connection.key(partition_of(user_id), DELETED)
            if self._tallies.forget([user_id]) or self._connection.call("EXISTS", key):
                self._models.count("users_deleted")
            return
        self._models.count("users_deleted")  # Beforehand too, as in `_delete`.
        key = self._steps.key(VISITORS, user_id)
        while others := {*self._connection.call("HRANDFIELD", key, _VISITORS_AT_ONCE)} - {
            any_id.encode()
        }:
            self._steps.run("cancel", entries := [(user_id, visitor) for visitor in others])
            self._forget(others, user_id)
            self._steps.run("unlist", entries)
            self._forget(others, user_id)  # Again, as a merge may have begun in between.
        if (visitors := self._steps.one("delete", user_id)) is None:
            return self.delete_user(any_id)
        self._forget({*visitors, any_id.encode()}, user_id)
        self._models.count("users_deleted")

    def deleted_tokens(self) -> list[int]:
        """Those of the deleted users whom the trainer has yet to forget."""
        tokens = chain(*self._connection.on_each_partition("SMEMBERS", DELETED))
        return np.frombuffer(b"".join(tokens), "<i8").tolist()

    def drop_tokens(self, tokens: Sequence[int]) -> None:
        stored = np.array(tokens, "<i8").view("V8").tolist()
        for start in range(0, len(stored), _TOKENS_AT_ONCE):
            self._connection.on_each_partition("SREM", DELETED, *stored[start:][:_TOKENS_AT_ONCE])

    def delete_page(
        self, place: Place, selection: Selection, dry_run: bool = False
    ) -> tuple[int, Place | None]:
        """Delete the selected events of some users. Returns how many, and where to go on."""
        owned, following = self._walks.page(place, selection.span)
        chosen = [(user_id, own[self._selected(own, selection)]) for user_id, own, _ in owned]
        return self._delete(chosen, dry_run), following

    def delete_of_user(self, any_id: str, selection: Selection, dry_run: bool = False) -> int:
        self._merges.finish_all()
        user_id, count = self._merges.resolve(any_id), 0
        (head,) = self._timelines.heads([user_id])
        for records, rest in self._timelines.parts(head, Key(selection.span.start_us)):
            count += self._delete([(user_id, records[self._selected(records, selection)])], dry_run)
            if rest and rest.time_us >= selection.span.end_us:
                break
        if self._merges.resolve(user_id) == user_id:
            return count
        return count * (not dry_run) + self.delete_of_user(user_id, selection, dry_run)

    def expire_impressions(self, seconds: float) -> int:
        """Expire the impressions of one batch of users, and return how many users it had."""
        now = time.time()
        limits = 0, now - seconds * _SLACK, "BYSCORE", "LIMIT", 0, _EXPIRED_AT_ONCE
        due = [
            u.decode()
            for us in self._connection.on_each_partition("ZRANGE", IMPRESSED, *limits)
            for u in us
        ]
        heads, expired, notes = self._timelines.heads(due), [], []
        are_impressions = self._types.current().are_impressions if due else np.zeros(0, np.bool_)
        kinds = json.dumps(np.flatnonzero(are_impressions).tolist())
        for head in heads:
            oldest = now
            for records, _ in self._timelines.parts(head, types=are_impressions):
                shown = records[are_impressions[records["type"]]]
                is_old = shown["time_us"] < (now - seconds) * 1e6
                expired.append((head.user_id, shown[is_old]))
                if not is_old.all():
                    oldest = shown["time_us"][~is_old][0] / 1e6
                    break
            notes.append((head.user_id, int(oldest), kinds))
        self._remove(expired)
        self._steps.run("note_impressions", notes)
        return len(due)

    def _selected(self, records: np.ndarray, selection: Selection) -> Mask:
        is_selected = records["time_us"] < selection.span.end_us
        if selection.item is not None:
            is_selected &= records["item"] == selection.item
        if selection.type is not None:
            is_selected &= records["type"] == selection.type
        return is_selected

    def _delete(self, chosen: list[tuple[str, np.ndarray]], dry_run: bool) -> int:
        if dry_run or not any(len(records) for _, records in chosen):
            return sum(len(records) for _, records in chosen)
        # Tell the trainer beforehand too: after a crash, the retry may find nothing to delete.
        self._models.count("erasures")
        count = self._remove(chosen)
        self._models.count("erasures")
        return count

    def _remove(self, chosen: list[tuple[str, np.ndarray]]) -> int:
        """Follows the events of a visitor who has been merged since they were read."""
        groups = [
            (user_id, records[start : start + RECORDS_PER_STEP])
            for user_id, records in chosen
            for start in range(0, len(records), RECORDS_PER_STEP)
        ]
        replies = self._steps.run("remove", [(u, records.tobytes()) for u, records in groups])
        count = 0
        for (visitor_id, records), reply in zip(groups, replies, strict=True):
            if isinstance(reply, bytes):
                self._merges.finish(*(merged := (visitor_id, reply.decode())))
                (moved := records.copy())["arrival"] = self._merges.arrivals([merged])[0]
                reply = self._remove([(merged[1], moved)])
            count += reply
        return count

    def _forget(self, visitors: Iterable[bytes], user_id: str) -> None:
        ids = [visitor.decode() for visitor in visitors]
        self._tallies.forget([*{*ids, user_id}])
        self._steps.run("forget", [(visitor_id, user_id) for visitor_id in ids])
