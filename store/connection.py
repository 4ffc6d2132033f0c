"""The connection to Redis or to a Redis Cluster, the names of its keys, and their format."""

import functools
import hashlib
import secrets
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

FORMAT_VERSION = 1
PARTITIONS = 16  # Part of the format: a user's partition never changes.

_READ_BYTES = 256 * 1024  # As much as a socket holds, so that a long history takes few reads.

StoreError = redis.RedisError
StoreLoadingError = redis.BusyLoadingError  # Redis is up, and still reading its files.
StoreTimeoutError = redis.TimeoutError


class IncompatibleStoreError(Exception):
    """This release cannot use that Redis, or the keys in it. The message says why."""


class StoreReplacedError(Exception):
    """Redis lost data that this process had read, so all that the process remembers is suspect."""


def reason(error: BaseException) -> str:
    """Without the command that a pipeline's error quotes, which names users."""
    return str(error).rpartition("caused error: ")[2][:300]


def partition_of(user_id: str) -> int:
    return hashlib.blake2b(user_id.encode(), digest_size=8).digest()[0] % PARTITIONS


class Script:
    """Sent whole each time, so that no restart or new node can have forgotten it."""

    def __init__(self, client: Any, source: str) -> None:
        self._client = client
        self._source = source

    def __call__(self, keys: Sequence[str], arguments: Sequence[Any], pipeline: Any = None) -> Any:
        client = self._client if pipeline is None else pipeline
        return client.execute_command("EVAL", self._source, len(keys), *keys, *arguments)


class Connection:
    def __init__(self, url: str, prefix: str, timeout_seconds: float = 10) -> None:
        limits = {
            "socket_timeout": timeout_seconds,
            "socket_connect_timeout": 2,
            "max_connections": 128,
        }
        # A client made from a pool resends nothing, so a failure reaches the caller at once.
        pool = redis.BlockingConnectionPool.from_url(url, timeout=timeout_seconds, **limits)
        self.redis: Any = redis.Redis(connection_pool=pool)  # Its stubs mix sync and async replies.
        self.is_cluster = bool(self.redis.info("cluster").get("cluster_enabled"))
        self._idle: list[Any] = []  # Connections for `read`, at most one for each thread.
        options = pool.connection_kwargs | {"socket_read_size": _READ_BYTES}
        self._connect = functools.partial(pool.connection_class, **options)
        if self.is_cluster:
            pool.disconnect()
            self.redis = _as_store_error(_Cluster.from_url)(
                url, retry=Retry(NoBackoff(), 1), **limits
            )
        self._prefix = prefix
        self.state_key = self.key("catalogue", "state")
        self.stamp_command = ("HMGET", self.state_key, "identity", "version")
        self.identity = self._open()

    def key(self, tag: str | int, name: str) -> str:
        """Keys with one tag share a cluster slot, so that one script may use them together."""
        return f"{self._prefix}:{{{tag}}}:{name}"

    def script(self, *names: str) -> Script:
        """These files, joined."""
        folder = files(__name__.rpartition(".")[0])
        return Script(self.redis, "\n".join((folder / name).read_text() for name in names))

    def pipeline(self) -> Any:
        """Commands sent together, whose writes share one fsync."""
        return self.redis.pipeline(transaction=False)

    def read(self, commands: Sequence[tuple[str | bytes, ...]]) -> list[Any]:
        """A pipeline of commands that change nothing, at a fifth of the cost of redis-py's."""
        if self.is_cluster:
            pipeline = self.pipeline()
            for command in commands:
                pipeline.execute_command(*command)
            return pipeline.execute()
        try:
            line = self._idle.pop()
        except IndexError:
            return self._exchange(self._connect(), commands)
        try:
            return self._exchange(line, commands)
        except redis.ConnectionError:  # Redis may have closed it while it was idle.
            return self._exchange(self._connect(), commands)

    def primaries(self) -> list[Any]:
        """A client for each server that takes writes."""
        if self.is_cluster:
            return [self.redis.get_redis_connection(node) for node in self.redis.get_primaries()]
        return [self.redis]

    def _exchange(self, line: Any, commands: Sequence[Any]) -> list[Any]:
        """After any failure the line is dropped, since replies may still be on their way."""
        line.send_packed_command([b"".join(map(hiredis.pack_command, commands))], False)
        replies = [line.read_response() for _ in commands]
        self._idle.append(line)
        return replies

    def _open(self) -> str:
        """Claim the prefix if it is new, and return the random name of its contents."""
        if not self.redis.hexists(self.state_key, "identity"):  # A full Redis takes no write.
            self.redis.hsetnx(self.state_key, "format", FORMAT_VERSION)
            self.redis.hsetnx(self.state_key, "identity", secrets.token_hex(8))
        stored_format, identity = self.redis.hmget(self.state_key, "format", "identity")
        if int(stored_format) != FORMAT_VERSION:
            raise IncompatibleStoreError(
                f"The stored data has format {int(stored_format)}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade Tiderank."
            )
        return identity.decode()


def _as_store_error(function: Callable[..., Any]) -> Callable[..., Any]:
    """The cluster client has a second family of errors."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except RedisClusterException as error:
            raise redis.ConnectionError(str(error)) from error

    return call


class _Cluster(redis.RedisCluster):
    """It resends once, to follow a slot that has moved. Every write here may be repeated."""

    execute_command = _as_store_error(redis.RedisCluster.execute_command)

    def pipeline(self, transaction: Any = None, shard_hint: Any = None) -> Any:
        pipeline: Any = super().pipeline(transaction, shard_hint)
        pipeline.execute = _as_store_error(pipeline.execute)
        return pipeline
