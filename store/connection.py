"""The connection to Redis or to a Redis Cluster, the names of its keys, and their format."""

import hashlib
import secrets
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import redis

from .cluster import Cluster
from .nodes import Command, Greeting, IncompatibleStoreError, Node, Primary, nodes_in

FORMAT_VERSION = 2
PARTITIONS = 16  # Part of the format: a user's partition never changes.

StoreError = redis.RedisError
StoreFullError = redis.OutOfMemoryError
StoreLoadingError = redis.BusyLoadingError  # Redis is up, and still reading its files.
StoreTimeoutError = redis.TimeoutError


class StoreReplacedError(Exception):
    """Redis lost data that this process had read, so all that the process remembers is suspect."""


def reason(error: BaseException) -> str:
    return str(error)[:300]


def partition_of(user_id: str) -> int:
    return hashlib.blake2b(user_id.encode(), digest_size=8).digest()[0] % PARTITIONS


class Script:
    """Lua files, joined. Sent by EVAL, since a restarted or new node has no cached scripts.

    With `flags`, "allow-oom" lets it run in a full Redis, and "no-writes" on a replica too.
    """

    def __init__(self, *names: str, flags: str = "") -> None:
        folder = files(__name__.rpartition(".")[0])
        self._source = f"#!lua flags={flags}\n" + "".join((folder / n).read_text() for n in names)

    def __call__(self, keys: Sequence[str], arguments: Sequence[Any] = ()) -> Command:
        return "EVAL", self._source, len(keys), *keys, *arguments


class Connection:
    def __init__(self, url: str, prefix: str, timeout_seconds: float = 10) -> None:
        seeds = nodes_in(url, timeout_seconds)
        self.is_cluster = _first_greeting(seeds).is_cluster
        self._servers = Cluster(seeds) if self.is_cluster else Primary(seeds)
        self.prefix = prefix
        self.state_key = self.key("catalogue", "state")
        self.identity = self._open()

    def key(self, tag: str | int, name: str) -> str:
        """Keys with one tag share a cluster slot, so that one script may use them together."""
        return f"{self.prefix}:{{{tag}}}:{name}"

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        """Pipelined, so that their writes share one fsync. Only a script may have several keys."""
        return self._servers.execute(commands) if commands else []

    def call(self, *command: Any) -> Any:
        return self._servers.execute([command])[0]

    def on_each_partition(self, verb: str, name: str, *arguments: Any) -> list[Any]:
        return self.execute([(verb, self.key(p, name), *arguments) for p in range(PARTITIONS)])

    def primaries(self) -> list[Node]:
        return self._servers.primaries()

    def follow_failover(self) -> None:
        """A demoted primary still answers reads but refuses this script, which makes us switch."""
        self.call(*_NEEDS_PRIMARY([self.state_key]))

    def _open(self) -> str:
        """Claim the prefix if it is new, and return the random name of its contents."""
        version, identity = self.call(
            *_OPEN([self.state_key], [FORMAT_VERSION, secrets.token_hex(8)])
        )
        if int(version) > FORMAT_VERSION:
            raise IncompatibleStoreError(
                f"The stored data has format {int(version)}, and this release reads up to format "
                f"{FORMAT_VERSION}. Upgrade Tiderank."
            )
        return identity.decode()


_OPEN, _NEEDS_PRIMARY = Script("open.lua", flags="allow-oom"), Script(flags="allow-oom")


def _first_greeting(seeds: Sequence[Node]) -> Greeting:
    try:
        return seeds[0].greet()
    except (redis.ConnectionError, redis.TimeoutError):
        if len(seeds) == 1:
            raise
        return _first_greeting(seeds[1:])
