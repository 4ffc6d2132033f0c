"""Who has had lists in which experiment. An id's row lies in the partition of its history."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from ..experiments.experiment import Experiment
from ..experiments.tally import Exposure, Tally
from .connection import PARTITIONS, Connection, Script, partition_of
from .nodes import Command, pairs
from .scenarios import Scenarios
from .steps import COUNTS, EXPERIMENTS, STALE

ROWS, SUMS = "rows:", "sums:"  # Then the experiment's key.
IDS_PER_SCRIPT = 200

_DEPARTED, _BATCHES, _REMEMBERED_SECONDS = "departed", "batches", 600
_IDS_PER_PAGE = 1000
_GROWING, _ALWAYS_ALLOWED = (
    Script("participants.lua"),
    Script("participants.lua", flags="allow-oom"),
)


class Row(NamedTuple):
    exposure: Exposure | None  # The lists that were for this very id.
    tally: Tally | None  # What the sums hold for it. A merged visitor counts in their user's.

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        exposure, _, tally = stored.partition(b"|")
        return cls(
            Exposure(*map(int, exposure.split())) if exposure else None,
            Tally(*json.loads(tally)) if tally else None,
        )

    @property
    def variant(self) -> int | None:
        """The one that the id has had, or else that which its first merged visitor had."""
        known = self.exposure or self.tally
        return known.variant if known else None


class Participants:
    def __init__(self, connection: Connection, scenarios: Scenarios) -> None:
        self._connection = connection
        self._scenarios = scenarios

    def enrol(self, batch: str, exposures: Mapping[str, Mapping[str, Exposure]]) -> None:
        """By experiment's key and id. The same batch counts once, and a backup's is empty."""
        self._connection.execute(
            [
                self.command(partition, "enrol", [key], batch, {i: own[i] for i in ids})
                for key, own in exposures.items()
                for partition, ids in by_partition(own)
            ]
        )

    def forget(self, ids: Iterable[str]) -> bool:
        """Returns whether any of them was in an experiment. Their tallies go when they settle."""
        keys = [experiment.key for experiment in self._scenarios.open_experiments()]
        now_us, groups = time.time_ns() // 1000, by_partition(ids if keys else ())
        commands = [self.command(p, "forget", keys, now_us, own) for p, own in groups]
        return any(self._connection.execute(commands))

    def rows(self, experiments: Sequence[Experiment], ids: Iterable[str]) -> list[dict[str, Row]]:
        """For each experiment, the rows of those of these ids that have one."""
        groups = [*by_partition(ids)]
        replies = iter(
            self._connection.execute(
                [
                    ("HMGET", self._connection.key(partition, ROWS + experiment.key), *own)
                    for experiment in experiments
                    for partition, own in groups
                ]
            )
        )
        return [
            {
                any_id: Row.parse(stored)
                for _, own in groups
                for any_id, stored in zip(own, next(replies), strict=True)
                if stored
            }
            for _ in experiments
        ]

    def page(
        self, experiment: Experiment, partition: int, cursor: int
    ) -> tuple[dict[str, Exposure], tuple[int, int] | None]:
        """Some ids with their exposures, and where to go on."""
        key = self._connection.key(partition, ROWS + experiment.key)
        cursor, entries = self._connection.call("HSCAN", key, cursor, "COUNT", _IDS_PER_PAGE)
        following = (partition, int(cursor)) if int(cursor) else (partition + 1, 0)
        found = {i.decode(): Row.parse(stored).exposure for i, stored in pairs(entries).items()}
        exposures = {any_id: exposure for any_id, exposure in found.items() if exposure}
        return exposures, following if following[0] < PARTITIONS else None

    def sweep(self) -> None:
        """Drops the rows of experiments that are final or deleted, even those written since."""
        stored = self._connection.on_each_partition("SMEMBERS", EXPERIMENTS)
        kept = {experiment.key for experiment in self._scenarios.open_experiments()}  # Second.
        dropped = [sorted({key.decode() for key in own} - kept) for own in stored]
        self._connection.execute([self.command(p, "drop", d) for p, d in enumerate(dropped) if d])
        before_us = int((time.time() - _REMEMBERED_SECONDS) * 1e6)
        for name in (_DEPARTED, _BATCHES):
            self._connection.on_each_partition("ZREMRANGEBYSCORE", name, 0, before_us)

    def command(self, partition: int, step: str, keys: Sequence[str], *arguments: Any) -> Command:
        """A step of participants.lua, on the experiments with these keys."""
        names = [EXPERIMENTS, STALE, _DEPARTED, _BATCHES, COUNTS]
        names += [kind + key for key in keys for kind in (ROWS, SUMS)]
        return (_GROWING if step == "enrol" else _ALWAYS_ALLOWED)(
            [self._connection.key(partition, name) for name in names],
            [step, json.dumps(keys), json.dumps(arguments)],
        )


def by_partition(ids: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """In groups that one script can take without stalling Redis."""
    partitions: defaultdict[int, list[str]] = defaultdict(list)
    for any_id in ids:
        partitions[partition_of(any_id)].append(any_id)
    for partition, own in partitions.items():
        for start in range(0, len(own), IDS_PER_SCRIPT):
            yield partition, own[start : start + IDS_PER_SCRIPT]
