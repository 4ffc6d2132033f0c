"""Merging a visitor into a user.

The two usually lie in different partitions. So a merge is a sequence of idempotent steps, in an
order that leaves every event readable wherever it is interrupted.
"""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from .connection import partition_of
from .steps import ALIASES, MERGING, RECORDS_PER_STEP, VISITORS, Job, Steps
from .timelines import HistoryHead, Timelines
from .type_registry import TypeRegistry


class MergeRefusedError(Exception):
    """The merge would hand one user's events to another."""


class Merges:
    def __init__(self, steps: Steps, timelines: Timelines, types: TypeRegistry) -> None:
        self._steps = steps
        self._connection = steps.connection
        self._timelines = timelines
        self._types = types

    def merge(self, visitor_id: str, user_id: str) -> None:
        """Aliases are one step deep: a user never becomes a visitor, so they form no cycle."""
        (user, *_), (stands_for, visitors, _) = self._steps.run("look", [(user_id,), (visitor_id,)])
        if visitor_id == (user_id := user.decode()):
            return
        is_free = stands_for.decode() in (visitor_id, user_id) and not visitors
        if not (
            is_free
            and self._steps.one("expect", user_id, visitor_id)
            and self._steps.one("redirect", visitor_id, user_id)
        ):
            if self._steps.one("look", visitor_id)[0].decode() not in (visitor_id, user_id):
                self._steps.one("unlist", user_id, visitor_id)  # It lost a race to another user.
            raise MergeRefusedError(
                "visitor_id belongs to another user, or is a user with visitors of their own; "
                "give the browser a new visitor id at each logout"
            )
        self.finish(visitor_id, user_id)

    def finish(self, visitor_id: str, user_id: str) -> None:
        """Move the events of a visitor who stands for that user. Several may do so at once."""
        (visitor,) = self._timelines.heads([visitor_id])
        token = visitor.token
        for copy in self._copies(visitor) if token else ():
            if not (reply := self._steps.one("copy", user_id, visitor_id, *copy)):
                self._steps.one("forget", visitor_id, user_id)  # The user has been deleted.
                return
            token, is_complete = reply
            if is_complete:
                break
        self._steps.one("retire", visitor_id, user_id, token)

    def finish_all(self) -> None:
        """Finish the merges that are under way, and those whose caller died half-way."""
        for visitors in self._connection.on_each_partition("SMEMBERS", MERGING):
            for visitor in visitors:
                self.resolve(visitor.decode())

    def resolve(self, any_id: str) -> str:
        """The user that this id stands for. Any unfinished merge of the id is finished first."""
        key = self._connection.key(partition_of(any_id), ALIASES)
        if (alias := self._connection.call("HGET", key, any_id)) is None:
            return any_id
        self.finish(any_id, user_id := alias.decode())
        return user_id

    def arrivals(self, merged: Sequence[tuple[str, str]]) -> list[int]:
        """For each visitor and user, the `arrival` of the events that were moved, or 0."""
        commands = [("HGET", self._steps.key(VISITORS, user), visitor) for visitor, user in merged]
        return [abs(int(arrival or 0)) for arrival in self._connection.execute(commands)]

    def _copies(self, visitor: HistoryHead) -> Iterator[Job]:
        for records, rest in self._timelines.parts(visitor):
            (details,) = self._timelines.details([(visitor.user_id, records)])
            for start in range(0, len(records) or 1, RECORDS_PER_STEP):
                own = slice(start, start + RECORDS_PER_STEP)
                is_last = rest is None and own.stop >= len(records)
                texts = [(text or b"").decode() for text in details[own]]
                kinds: np.ndarray = records["type"][own]
                has_impression = self._types.covering(kinds).are_impressions[kinds].any()
                yield (
                    int(is_last),
                    visitor.token,  # A user without events takes it over.
                    records[own].tobytes(),
                    json.dumps(texts) if any(texts) else "",
                    int(has_impression),
                )
