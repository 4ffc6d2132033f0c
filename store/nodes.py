"""Connections to single Redis servers, and to whichever of them is the primary."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import hiredis
import redis
from redis.connection import parse_url

Command = tuple[Any, ...]

_CONNECT_SECONDS = 2
_READ_BYTES = 256 * 1024  # As much as a socket holds, so that a long reply takes few reads.
_OLDEST_VERSION = 7
_URL = re.compile(r"(rediss?://(?:[^/]*@)?)([^/?]*)(.*)")


class IncompatibleStoreError(Exception):
    """This release cannot use that Redis, or the keys in it. The message says why."""


class Greeting(NamedTuple):
    is_cluster: bool
    is_primary: bool


class Node:
    """One server. Pipelines go straight to the socket, at a fifth of the cost of redis-py's."""

    def __init__(self, connection_class: Any, options: dict[str, Any]) -> None:
        self.options = options
        self._connection_class = connection_class
        self._idle: list[Any] = []  # At most one connection for each thread.

    def at(self, host: str, port: int) -> "Node":
        """Another server, with the same credentials."""
        return Node(self._connection_class, self.options | {"host": host, "port": port})

    def send(self, commands: Sequence[Command]) -> list[Any]:
        """A command that is refused has its error in place of a reply."""
        try:
            line = self._idle.pop()
        except IndexError:
            return self._exchange(self._connection_class(**self.options), commands)
        try:
            return self._exchange(line, commands)
        except redis.ConnectionError:  # Perhaps closed while idle. All commands are safe to retry.
            self.hang_up()
            return self._exchange(self._connection_class(**self.options), commands)

    def call(self, *command: Any) -> Any:
        return checked(self.send([command]))[0]

    def greet(self) -> Greeting:
        """Uses HELLO, which no ACL can forbid."""
        (reply,) = self.send([("HELLO", 2)])
        facts = {} if isinstance(reply, Exception) else pairs(reply)
        version = facts.get(b"version", b"5 or older").decode()
        if int(re.split(r"\D", version)[0]) < _OLDEST_VERSION:
            raise IncompatibleStoreError(
                f"This Redis has version {version}, and Tiderank needs {_OLDEST_VERSION} or newer."
            )
        return Greeting(facts[b"mode"] == b"cluster", facts[b"role"] == b"master")

    def hang_up(self) -> None:
        """The next call reconnects, and so resolves the host name again."""
        self._idle = []

    def _exchange(self, line: Any, commands: Sequence[Command]) -> list[Any]:
        """After any failure the connection is dropped, since replies may still be on their way."""
        idle, replies = self._idle, []
        line.send_packed_command([b"".join(map(hiredis.pack_command, commands))], False)
        for _ in commands:
            try:
                replies.append(line.read_response())
            except redis.ResponseError as error:
                replies.append(error)
        idle.append(line)
        return replies


class Primary:
    """The one of these servers that takes writes. It is looked for again after a failover."""

    def __init__(self, candidates: Sequence[Node]) -> None:
        self._candidates = list(candidates)
        self._node: Node | None = None

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        had_one = self._node is not None
        try:
            return checked(self.primaries()[0].send(commands))
        except (redis.ReadOnlyError, redis.ConnectionError, redis.TimeoutError) as error:
            self._node = None
            if not had_one or isinstance(error, redis.TimeoutError):
                raise
        return checked(self.primaries()[0].send(commands))

    def primaries(self) -> list[Node]:
        self._node = node = self._node or self._find()
        return [node]

    def _find(self) -> Node:
        failure = redis.ConnectionError("it is a read-only replica, and no primary is known")
        for node in self._candidates:
            node.hang_up()
            try:
                if node.greet().is_primary:
                    return node
            except (redis.ConnectionError, redis.TimeoutError) as error:
                failure = error
            self._candidates = sorted(self._candidates, key=lambda other: other is node)
        raise failure


def nodes_in(url: str, timeout_seconds: float) -> list[Node]:
    """The URL may name several servers, as in redis://:PASSWORD@one:6379,two:6379."""
    parts = _URL.fullmatch(url)
    urls = [parts[1] + host + parts[3] for host in parts[2].split(",")] if parts else [url]
    fixed = {
        "socket_timeout": timeout_seconds,
        "socket_connect_timeout": _CONNECT_SECONDS,
        "socket_read_size": _READ_BYTES,
        "protocol": 2,
    }
    parsed: list[Any] = [parse_url(own) for own in urls]
    return [Node(own.pop("connection_class", redis.Connection), own | fixed) for own in parsed]


def checked(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def pairs(reply: list[Any]) -> dict[bytes, Any]:
    """A flat reply of names and values, as a dict."""
    return dict(zip(reply[::2], reply[1::2], strict=True))
