"""The connection to Redis, the names of its keys, and the version of their format."""

import hashlib
import secrets
from importlib.resources import files
from typing import Any

import redis
from redis.commands.core import Script

FORMAT_VERSION = 1
PARTITIONS = 16  # Part of the format: a user's partition never changes.

StoreError = redis.RedisError
StoreLoadingError = redis.BusyLoadingError  # Redis is up, and still reading its files.


class IncompatibleStoreError(Exception):
    """The keys were written by a release whose format this one cannot read."""


class StoreReplacedError(Exception):
    """Redis lost data that this process had read, so all that the process remembers is suspect."""


def partition_of(user_id: str) -> int:
    return hashlib.blake2b(user_id.encode(), digest_size=8).digest()[0] % PARTITIONS


class Connection:
    def __init__(self, url: str, prefix: str) -> None:
        # A client made from a pool resends nothing, so no write runs twice unseen.
        pool = redis.BlockingConnectionPool.from_url(
            url, max_connections=64, timeout=5, socket_timeout=10, socket_connect_timeout=2
        )
        self.redis: Any = redis.Redis(connection_pool=pool)  # Its stubs mix sync and async replies.
        self._prefix = prefix
        self.state_key = self.key("catalogue", "state")
        self.identity = self._open()

    def key(self, tag: str | int, name: str) -> str:
        """Keys with one tag share a cluster slot, so that one script may use them together."""
        return f"{self._prefix}:{{{tag}}}:{name}"

    def script(self, *names: str) -> Script:
        """These files, joined."""
        folder = files(__name__.rpartition(".")[0])
        return self.redis.register_script("\n".join((folder / name).read_text() for name in names))

    def pipeline(self) -> Any:
        """Commands sent together, whose writes share one fsync."""
        return self.redis.pipeline(transaction=False)

    def durability(self) -> str:
        try:
            config = self.redis.config_get("append*")
        except redis.ResponseError:  # Managed services tend to forbid CONFIG.
            return "unknown: this Redis does not show its configuration"
        if config["appendonly"] != "yes":
            return "no append-only file: a crash of Redis loses recent events"
        return f"appendfsync {config['appendfsync']}"

    def _open(self) -> str:
        """Claim the prefix if it is new, and return the random name of its contents."""
        pipeline = self.pipeline()
        pipeline.hsetnx(self.state_key, "format", FORMAT_VERSION)
        pipeline.hsetnx(self.state_key, "identity", secrets.token_hex(8))
        pipeline.hmget(self.state_key, "format", "identity")
        stored_format, identity = pipeline.execute()[-1]
        if int(stored_format) != FORMAT_VERSION:
            raise IncompatibleStoreError(
                f"The stored data has format {int(stored_format)}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade Tiderank."
            )
        return identity.decode()
