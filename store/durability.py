"""Redis's persistence and memory: checking its settings, and rewriting its append-only file."""

import time

import redis
from redis.exceptions import NoPermissionError

from .connection import Connection
from .nodes import IncompatibleStoreError, Node, pairs


def describe(connection: Connection) -> str:
    try:
        configs = [pairs(node.call("CONFIG", "GET", "append*")) for node in connection.primaries()]
    except redis.ResponseError:  # Managed services tend to forbid CONFIG.
        return "unknown: this Redis does not show its configuration"
    if any(config.get(b"appendonly") != b"yes" for config in configs):
        return "no append-only file: a crash of Redis loses recent events"
    return "appendfsync " + ", ".join(sorted({own[b"appendfsync"].decode() for own in configs}))


def check(connection: Connection, may_be_volatile: bool) -> None:
    for node in connection.primaries():
        try:
            facts = _info(node, "memory") | _info(node, "persistence")
        except NoPermissionError:
            raise IncompatibleStoreError(
                "This Redis user may not run INFO, which shows whether Redis keeps what it is "
                "given. Add +info to the user's access list."
            ) from None
        if (policy := facts.get("maxmemory_policy", "")).startswith("allkeys"):
            raise IncompatibleStoreError(
                f"Redis has maxmemory-policy {policy}, which would delete histories when it is "
                "full. Set it to noeviction."
            )
        if facts.get("aof_enabled") != "1" and not may_be_volatile:
            raise IncompatibleStoreError(
                "Redis has no append-only file, so its crash would lose acknowledged events. Set "
                "appendonly yes, or accept that with --allow-volatile-redis, as ElastiCache needs."
            )


def rewrite_files(connection: Connection) -> bool:
    """Have Redis write its files anew, which drops what has been deleted. False if that failed."""
    (node,) = connection.primaries()

    def wait() -> bool:
        while True:
            facts = _info(node, "persistence")
            if facts["aof_rewrite_in_progress"] == facts["aof_rewrite_scheduled"] == "0":
                return facts["aof_last_bgrewrite_status"] == "ok"
            time.sleep(0.1)

    wait()  # One that is under way may have begun before the deletion.
    node.call("BGREWRITEAOF")
    return wait()


def memory(connection: Connection) -> tuple[int, float]:
    """The bytes in use, and the greatest share of a server's limit; 0 where there is no limit."""
    facts = [_info(node, "memory") for node in connection.primaries()]
    sizes = [(int(own.get("used_memory", 0)), int(own.get("maxmemory", 0))) for own in facts]
    shares = [used / limit for used, limit in sizes if limit]
    return sum(used for used, _ in sizes), max(shares, default=0)


def _info(node: Node, section: str) -> dict[str, str]:
    lines = node.call("INFO", section).decode().splitlines()
    return dict(line.partition(":")[::2] for line in lines)
