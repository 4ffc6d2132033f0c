"""The keys of a partition and of its users, and the runner of the Lua steps that change them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .connection import PARTITIONS, Connection, Script, partition_of

STREAM, COUNTS, USERS, ALIASES = "stream:2", "counts", "ids", "merged"
MERGING, IMPRESSED, DELETED = "merging", "impressed", "deleted"
EXPERIMENTS, STALE = "experiments", "stale"
HEAD, PAGES, DETAILS, VISITORS = "events:", "pages:", "details:", "visitors:"  # Then the user's id.

STREAM_CAP_EVENTS = 250_000  # Per partition. A trainer further behind reads the histories.
RECORDS_PER_STEP = 200

_PARTITION_KEYS = STREAM, COUNTS, USERS, ALIASES, MERGING, IMPRESSED, DELETED, EXPERIMENTS, STALE
_USER_KEYS = HEAD, PAGES, DETAILS, VISITORS
_JOBS_PER_SCRIPT = 200

Job = tuple[Any, ...]  # An id, and the step's own arguments.


def steps_script(name: str, flags: str = "") -> Script:
    return Script("lanes.lua", "history.lua", "partition.lua", name, "run_steps.lua", flags=flags)


_GROWING, _ALWAYS_ALLOWED = steps_script("steps.lua"), steps_script("steps.lua", "allow-oom")


class Steps:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._prefixes = [connection.key(partition, "") for partition in range(PARTITIONS)]

    def key(self, name: str, user_id: str) -> str:
        return self._prefixes[partition_of(user_id)] + name + user_id

    def one(self, step: str, *job: Any) -> Any:
        return self.run(step, [job])[0]

    def run(self, step: str, jobs: Sequence[Job]) -> list[Any]:
        """Run a step of steps.lua. A full Redis refuses only new events and new merges."""
        script = _GROWING if step in ("record", "expect") else _ALWAYS_ALLOWED
        return self.run_script(script, step, jobs)

    def run_script(
        self, script: Script, step: str, jobs: Sequence[Job], more_keys: Sequence[str] = ()
    ) -> list[Any]:
        """Each partition's jobs run in order. A script stops early rather than stall Redis."""
        replies: list[Any] = [None] * len(jobs)
        waiting: defaultdict[int, list[int]] = defaultdict(list)
        for place, job in enumerate(jobs):
            waiting[partition_of(job[0])].append(place)
        names = *_USER_KEYS, *more_keys
        while waiting:
            commands = []
            for partition, places in waiting.items():
                prefix = self._prefixes[partition]
                own = [jobs[p] for p in places[:_JOBS_PER_SCRIPT]]
                starts = [prefix + name for name in names]
                keys = [prefix + name for name in _PARTITION_KEYS]
                keys += [start + job[0] for job in own for start in starts]
                shared = step, partition, STREAM_CAP_EVENTS, len(names), len(own[0])
                commands.append(script(keys, [*shared, *(part for job in own for part in job)]))
            for partition, done in zip([*waiting], self.connection.execute(commands), strict=True):
                for place, reply in zip(waiting[partition], done, strict=False):
                    replies[place] = reply
                del waiting[partition][: len(done)]
                if not waiting[partition]:
                    del waiting[partition]
        return replies
