"""Merging, deleting and expiring: work on users' histories that takes more than one script.

A visitor and their user lie in different partitions. So each job is a sequence of steps that may
all be repeated, in an order that leaves every event readable wherever it is cut short.
"""

import time
from typing import Any

from .connection import PARTITIONS, Connection, partition_of
from .histories import Histories, Place
from .models import Models

_EXPIRED_AT_ONCE = 100
_SLACK = 1.1  # Waiting a little longer drops a busy user's impressions in few, large steps.


class MergeRefusedError(Exception):
    """The merge would hand one user's events to another."""


class Users:
    def __init__(
        self, connection: Connection, histories: Histories, models: Models, impression: int
    ) -> None:
        self._connection = connection
        self._histories = histories
        self._models = models
        self._impression = impression
        self._steps = connection.script("history.lua", "user_steps.lua")

    def merge(self, visitor_id: str, user_id: str) -> None:
        """Aliases are one step deep: a user never becomes a visitor, so they form no cycle."""
        user_id, _ = self._look(user_id)
        stands_for, visitors = self._look(visitor_id)
        if visitor_id == user_id:
            return
        is_free = stands_for in (visitor_id, user_id) and not visitors
        if not (
            is_free
            and self._step("expect", user_id, visitor_id)
            and self._step("redirect", visitor_id, user_id)
        ):
            raise MergeRefusedError(
                "visitor_id belongs to another user, or is a user with visitors of their own; "
                "give the browser a new visitor id at each logout"
            )
        self._move(visitor_id, user_id)

    def delete(self, any_id: str) -> None:
        """The id that was asked for goes last, so that asking again still finds the rest."""
        user_id, _ = self._look(any_id)
        for visitor in self._connection.redis.smembers(self._histories.visitors_key(user_id)):
            forget = ["forget"] * (visitor.decode() != any_id)
            self._step("retire", visitor.decode(), user_id, *forget)
        for visitor in self._step("delete", user_id):  # Again, for merges that came in between.
            self._step("retire", visitor.decode(), user_id, "forget")
        self._step("retire", any_id, user_id, "forget")
        self._models.count("erasures")

    def delete_between(
        self, place: Place, start: float, end: float, dry_run: bool = False
    ) -> tuple[int, Place | None]:
        """Delete some users' events from `start` until before `end`, and say where to go on."""
        users, following = self._histories.walk("users", place)
        pipeline = self._connection.pipeline()
        for user_id in users.values():
            self._step(
                "delete_between",
                user_id,
                round(start * 1e6),
                round(end * 1e6),
                *["dry"] * dry_run,
                on=pipeline,
            )
        if (count := sum(pipeline.execute())) and not dry_run:
            self._models.count("erasures")
        return count, following

    def finish_merges(self) -> None:
        """Those whose caller died half-way."""
        pipeline = self._connection.pipeline()
        for partition in range(PARTITIONS):
            pipeline.smembers(self._connection.key(partition, "merging"))
        for visitor in set().union(*pipeline.execute()):
            visitor_id = visitor.decode()
            if (user_id := self._look(visitor_id)[0]) != visitor_id:
                self._move(visitor_id, user_id)

    def expire_impressions(self, seconds: float) -> int:
        """Do a bounded share of the work, and return for how many users."""
        now, pipeline = time.time(), self._connection.pipeline()
        for partition in range(PARTITIONS):
            key = self._connection.key(partition, "impressed")
            pipeline.zrangebyscore(key, 0, now - seconds * _SLACK, 0, _EXPIRED_AT_ONCE)
        due = [user.decode() for users in pipeline.execute() for user in users]
        for user_id in due:
            self._step("expire", user_id, self._impression, int((now - seconds) * 1e6), on=pipeline)
        pipeline.execute()
        return len(due)

    def _move(self, visitor_id: str, user_id: str) -> None:
        was_deleted = not self._histories.copy(visitor_id, user_id)
        self._step("retire", visitor_id, user_id, *["forget"] * was_deleted)

    def _look(self, any_id: str) -> tuple[str, int]:
        stands_for, visitors = self._step("look", any_id)
        return stands_for.decode(), visitors

    def _step(self, step: str, any_id: str, *arguments: str | int, on: Any = None) -> Any:
        histories = self._histories
        own_keys = histories.key(any_id), histories.visitors_key(any_id)
        keys = [*histories.partition_keys(partition_of(any_id)), *own_keys]
        return self._steps(keys, [step, any_id, *arguments], on)
