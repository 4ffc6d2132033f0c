"""Brings a store of format 1 to format 2, in place.

Every step is atomic and idempotent, so the migration may be killed at any point, and any
number of processes may work at it at once. None serves until it is done.
"""

import logging
import time

from .connection import PARTITIONS, Connection, Script
from .nodes import pairs
from .steps import ALIASES, STREAM, VISITORS, Steps, steps_script

_KEYS = Script("migrate_keys.lua", flags="allow-oom")
_HISTORY = steps_script("migrate_history.lua", "allow-oom")
_USERS_AT_ONCE = 500
_REPORT_SECONDS = 10

log = logging.getLogger(__name__)


def migrate(connection: Connection) -> None:
    def step(name: str, tag: str | int, *keys: str) -> int:
        return connection.call(*_KEYS([connection.key(tag, key) for key in keys], [name]))

    if not step("begin", "catalogue", "state"):
        return
    log.warning("Migrating the stored data to format 2. It is safe to interrupt.")
    step("revoke_lease", "model", "head", "lease")
    for partition in range(PARTITIONS):
        step("fence", partition, "aliases", ALIASES)
    for partition in range(PARTITIONS):
        while step("stream", partition, "stream", STREAM):
            pass
        _migrate_histories(connection, partition)
    for node in connection.primaries():
        cursor, pattern = None, connection.key("*", f"{VISITORS}*")
        while cursor != b"0":
            cursor, keys = node.call("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
            connection.execute([_KEYS([key.decode()], ["visitors"]) for key in keys])
    connection.call("HDEL", connection.state_key, "migrating")
    log.warning("The stored data has format 2.")


def _migrate_histories(connection: Connection, partition: int) -> None:
    steps, key = Steps(connection), connection.key(partition, "users")
    cursor, reported_at = None, time.monotonic()
    while cursor != b"0":
        cursor, entries = connection.call("HSCAN", key, cursor or 0, "COUNT", _USERS_AT_ONCE)
        jobs = [(user.decode(),) for user in entries[1::2]]
        while jobs:
            are_done = steps.run_script(_HISTORY, "migrate", jobs, more_keys=["history:"])
            jobs = [job for job, is_done in zip(jobs, are_done, strict=True) if not is_done]
        if entries:
            connection.call("HDEL", key, *pairs(entries))
        if time.monotonic() > reported_at + _REPORT_SECONDS:
            reported_at = time.monotonic()
            log.warning("Migrating part %d of %d.", partition + 1, PARTITIONS)
