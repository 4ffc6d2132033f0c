"""What Redis does with a write and with a deletion, and how much room it has."""

import time

import redis

from .connection import Connection, IncompatibleStoreError


def describe(connection: Connection) -> str:
    try:
        configs = [node.config_get("append*") for node in connection.primaries()]
    except redis.ResponseError:  # Managed services tend to forbid CONFIG.
        return "unknown: this Redis does not show its configuration"
    if any(config["appendonly"] != "yes" for config in configs):
        return "no append-only file: a crash of Redis loses recent events"
    return "appendfsync " + ", ".join(sorted({config["appendfsync"] for config in configs}))


def check(connection: Connection, may_be_volatile: bool) -> None:
    for node in connection.primaries():
        facts = node.info("memory") | node.info("persistence")
        if (policy := facts.get("maxmemory_policy", "")).startswith("allkeys"):
            raise IncompatibleStoreError(
                f"Redis has maxmemory-policy {policy}, which would delete histories when it is "
                "full. Set it to noeviction."
            )
        if not facts.get("aof_enabled") and not may_be_volatile:
            raise IncompatibleStoreError(
                "Redis has no append-only file, so its crash would lose acknowledged events. Set "
                "appendonly yes, or accept that with --allow-volatile-redis."
            )


def rewrite_files(connection: Connection) -> bool:
    """Have Redis write its files anew, which drops what has been deleted. False if that failed."""
    node = connection.redis

    def wait() -> bool:
        while (facts := node.info("persistence"))["aof_rewrite_in_progress"] or facts[
            "aof_rewrite_scheduled"
        ]:
            time.sleep(0.1)
        return facts["aof_last_bgrewrite_status"] == "ok"

    wait()  # One that is under way may have begun before the deletion.
    node.bgrewriteaof()
    return wait()


def memory(connection: Connection) -> tuple[int, float]:
    """The bytes in use, and the greatest share of a server's limit; 0 where there is no limit."""
    facts = [node.info("memory") for node in connection.primaries()]
    shares = [f["used_memory"] / f["maxmemory"] for f in facts if f.get("maxmemory")]
    return sum(f["used_memory"] for f in facts), max(shares, default=0)
