"""Keeps experiments' sums equal to what the histories say.

A write that could change a user's tally only marks them as stale. Settling works the tally out
again from their history, so resends, late events, merges and deletions need no logic of their own.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..experiments.experiment import SECOND_US, Experiment
from ..experiments.tally import Exposure, Outcome, Sums, Tally, tally
from .connection import PARTITIONS, partition_of
from .nodes import pairs
from .participants import IDS_PER_SCRIPT, SUMS, Participants, Row, by_partition
from .scenarios import Scenarios
from .steps import ALIASES, COUNTS, STALE, VISITORS, Steps
from .timelines import END, Key, Timelines
from .type_registry import TypeRegistry

Cell = tuple[int, int]  # A variant and a period.

_compact = json.JSONEncoder(separators=(",", ":")).encode


class Tallies:
    def __init__(
        self,
        steps: Steps,
        timelines: Timelines,
        types: TypeRegistry,
        scenarios: Scenarios,
        participants: Participants,
    ) -> None:
        self._steps = steps
        self._connection = steps.connection
        self._timelines = timelines
        self._types = types
        self._scenarios = scenarios
        self._participants = participants

    def sums(self, experiment: Experiment) -> dict[Cell, Sums]:
        sums: defaultdict[Cell, Sums] = defaultdict(Sums)
        for stored in self._connection.on_each_partition("HGETALL", SUMS + experiment.key):
            for field, own in pairs(stored).items():
                if field.isdigit():
                    cell, step = (int(field), 0), Sums(lists=int(own))
                else:
                    cell, step = tuple(json.loads(field)), Sums(*json.loads(own))
                sums[cell] = sums[cell].plus(step)
        return dict(sums)

    def stale_counts(self) -> list[int]:
        return self._connection.on_each_partition("HLEN", STALE)

    def settling(self) -> Iterator[None]:
        """Settles about those who are stale now, and yields after each batch."""
        for _ in range(2):  # A merged visitor leaves their user stale.
            counts = self.stale_counts()
            for partition in random.sample(range(PARTITIONS), PARTITIONS):  # Workers rarely meet.
                key = self._connection.key(partition, STALE)
                for _ in range(0, counts[partition], IDS_PER_SCRIPT):
                    ids = self._connection.call("HRANDFIELD", key, IDS_PER_SCRIPT)
                    while ids and not self._settle(partition, [own.decode() for own in ids]):
                        yield
                    yield

    def forget(self, ids: Sequence[str]) -> bool:
        """Takes these ids out of every open experiment. Returns whether any was in one."""
        if not self._participants.forget(ids):
            return False
        self.settle(ids)
        return True

    def settle(self, ids: Iterable[str]) -> None:
        for partition, own in by_partition(ids):
            while not self._settle(partition, own):
                pass

    def _settle(self, partition: int, ids: Sequence[str]) -> bool:
        """Returns False if another caller got in between."""
        version, marks = self._connection.execute(
            [
                ("HGET", self._connection.key(partition, COUNTS), "settled"),
                ("HMGET", self._connection.key(partition, STALE), *ids),
            ]
        )
        stale = {any_id: mark.decode() for any_id, mark in zip(ids, marks, strict=True) if mark}
        if not stale:
            return True
        experiments = self._scenarios.open_experiments()  # Now, so that it has any that marked one.
        persons, aliases = self._persons(stale)
        rows = self._participants.rows(experiments, set(stale).union(*persons.values()))
        self._mark({user for visitor, user in aliases.items() if any(visitor in r for r in rows)})
        exposures = [_exposures(own, persons) for own in rows]
        outcomes = self._outcomes(exposures)
        changes = {}
        for experiment, own_rows, exposed in zip(experiments, rows, exposures, strict=True):
            old = {i: row.tally for i, row in own_rows.items() if i in stale}
            new = {i: tally(experiment, own, outcomes[i]) for i, own in exposed.items()}
            if change := self._change(partition, experiment, old, new):
                changes[experiment.key] = change
        arguments = int(version or 0), stale, [*changes.values()]
        command = self._participants.command(partition, "settle", [*changes], *arguments)
        return bool(self._connection.call(*command))

    def _persons(self, ids: Iterable[str]) -> tuple[dict[str, list[str]], dict[str, str]]:
        """All the ids of each of these that is a user, and the user of each that is a visitor."""
        aliases = self._aliases(ids)
        users = [any_id for any_id in ids if any_id not in aliases]
        listed = self._connection.execute([("HKEYS", self._steps.key(VISITORS, u)) for u in users])
        persons = {user: [user] for user in users}
        # A visitor is listed before the alias is set, and may then go to another user.
        for visitor, user in self._aliases({v.decode() for own in listed for v in own}).items():
            persons.get(user, []).append(visitor)
        return persons, aliases

    def _aliases(self, ids: Iterable[str]) -> dict[str, str]:
        groups = [*by_partition(ids)]
        commands = [("HMGET", self._connection.key(p, ALIASES), *own) for p, own in groups]
        return {
            any_id: alias.decode()
            for (_, own), found in zip(groups, self._connection.execute(commands), strict=True)
            for any_id, alias in zip(own, found, strict=True)
            if alias
        }

    def _mark(self, ids: Iterable[str]) -> None:
        keys = ((self._connection.key(partition_of(i), STALE), i) for i in ids)
        self._connection.execute([("HINCRBY", *key, 1) for key in keys])

    def _outcomes(
        self, exposures: Sequence[Mapping[str, Sequence[Exposure]]]
    ) -> dict[str, list[Outcome]]:
        """Each user's, from just before their first list in any of these experiments."""
        since: defaultdict[str, int] = defaultdict(lambda: END.time_us)
        for user, own in (entry for exposed in exposures for entry in exposed.items()):
            since[user] = min(max(min(own).first_us - SECOND_US, 0), since[user])
        heads, types = self._timelines.heads([*since]), self._types.current()
        found = [
            (head.user_id, records[types.are_outcomes[records["type"]]])
            for head in heads
            if head.token
            for records, _ in self._timelines.parts(
                head, Key(since[head.user_id]), types.are_outcomes
            )
            if len(records)
        ]
        outcomes: dict[str, list[Outcome]] = {user: [] for user in since}
        for (user, records), details in zip(found, self._timelines.details(found), strict=True):
            rows: np.ndarray = records[["item", "type", "time_us"]]
            for (item, kind, time_us), own in zip(rows.tolist(), details, strict=True):
                value = json.loads(own).get("value") if own else None
                outcomes[user].append(Outcome(time_us, types.kinds[kind], item, value))
        return outcomes

    def _change(
        self,
        partition: int,
        experiment: Experiment,
        old: Mapping[str, Tally | None],
        new: Mapping[str, Tally],
    ) -> tuple[dict[str, str], dict[str, str]] | None:
        """The tallies that differ, and the sums that they change, as they are stored."""
        changed = [
            any_id for any_id in old.keys() | new.keys() if old.get(any_id) != new.get(any_id)
        ]
        if not changed:
            return None
        gains: defaultdict[Cell, Sums] = defaultdict(Sums)
        for sign, tallies in ((-1, old), (1, new)):
            for own in filter(None, map(tallies.get, changed)):
                for period, step in own.steps():
                    gains[own.variant, period] = gains[own.variant, period].plus(step, sign)
        fields, key = (
            [*map(_compact, gains)],
            self._connection.key(partition, SUMS + experiment.key),
        )
        stored = self._connection.call("HMGET", key, *fields)
        sums = {
            field: _compact(gain.plus(Sums(*json.loads(had or "[]"))))
            for field, gain, had in zip(fields, gains.values(), stored, strict=True)
        }
        return {i: _compact(new[i]) if i in new else "" for i in changed}, sums


def _exposures(
    rows: Mapping[str, Row], persons: Mapping[str, Sequence[str]]
) -> dict[str, list[Exposure]]:
    """For each user who has any, their own and their visitors'."""
    exposed = {any_id: row.exposure for any_id, row in rows.items() if row.exposure}
    found = ((user, [exposed[i] for i in ids if i in exposed]) for user, ids in persons.items())
    return {user: own for user, own in found if own}
