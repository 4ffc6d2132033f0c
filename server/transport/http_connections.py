"""Idle timeouts for HTTP connections, and a limit on their number."""

import asyncio
import contextlib
import resource
import socket
from typing import Literal

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Longer than a load balancer's idle timeout (AWS 60 s, Google 600 s), or it would send a request
# down a connection that is being closed, and answer 502.
KEEP_ALIVE_SECONDS = 620
HEADER_SECONDS = 30
MAX_CONNECTIONS = 4096
MAX_HEADER_BYTES = 65_536
_LINGER_SECONDS = 5  # For a refused caller to finish sending, and so get to read the refusal.
_PROBE_AFTER_SECONDS, _PROBE_EVERY_SECONDS, _PROBES = 60, 10, 3


def timed_protocol() -> type[HttpToolsProtocol]:
    """For one server. Uvicorn itself times only the pause between a reply and the next byte."""
    most = _connection_limit()
    idle: dict[HttpToolsProtocol, asyncio.TimerHandle] = {}  # The longest idle comes first.

    class TimedProtocol(HttpToolsProtocol):
        _timed: object = None
        _stage: Literal["head", "body", "between"] = "head"
        _head_bytes = 0

        def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore
            super().connection_made(transport)
            _probe_when_quiet(transport.get_extra_info("socket"))
            self._set_timer()
            if len(self.connections) > most:
                _drop(next(iter(idle)))

        def data_received(self, data: bytes) -> None:
            self._unset_keepalive_if_required()
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                return self._decline_upgrade(data[upgrade.args[0] :])
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            if self._stage == "head":  # The parser would keep a header of any length.
                if self._head_bytes > MAX_HEADER_BYTES:
                    return self.send_400_response("The header is too long.")
                self._head_bytes += len(data)
            self._set_timer()

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._stage, self._head_bytes = "head", 0

        def on_headers_complete(self) -> None:
            if not self.parser.should_upgrade():
                self._stage = "body"
                super().on_headers_complete()

        def on_message_complete(self) -> None:
            if self._stage == "body":
                self._stage = "between"
                super().on_message_complete()

        def _decline_upgrade(self, rest: bytes) -> None:
            """Java's client offers HTTP/2 with each call, and the parser then skips the body."""
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            if method == b"CONNECT":
                return self.send_400_response("This is no proxy.")
            headers = (b"%b: %b" % own for own in self.headers if own[0] != b"upgrade")
            head = b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *headers])
            self.parser = httptools.HttpRequestParser(self)
            self.data_received(head + b"\r\n\r\n" + rest)

        def on_response_complete(self) -> None:
            super().on_response_complete()
            self._set_timer()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            self._unset_keepalive_if_required()  # After a reset, uvicorn leaves it running.
            _stop_timer(self)

        def _set_timer(self) -> None:
            """A trickle of bytes does not restart the timer."""
            seconds = self._timeout()
            if self._timed != (seconds, self.cycle):
                self._timed = seconds, self.cycle
                _stop_timer(self)
                if seconds and self in self.connections:
                    idle[self] = self.loop.call_later(seconds, _drop, self)

        def _timeout(self) -> float | None:
            if self.cycle and not self.cycle.response_complete:
                return None
            if self._stage == "body":  # Uvicorn would discard it for ever.
                return _LINGER_SECONDS
            return KEEP_ALIVE_SECONDS if self._stage == "between" else HEADER_SECONDS

    def _stop_timer(connection: HttpToolsProtocol) -> None:
        if timer := idle.pop(connection, None):
            timer.cancel()

    def _drop(connection: HttpToolsProtocol) -> None:
        _stop_timer(connection)
        connection.transport.abort()  # Closing would wait for a peer that reads nothing.

    return TimedProtocol


def _connection_limit() -> int:
    """Leaves half of the process's file descriptors to gRPC, Redis and the model's files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed // 2


def _probe_when_quiet(connection: socket.socket) -> None:
    """TCP's keep-alive tells a dead peer from a quiet one, and keeps a NAT's entry fresh."""
    options = {
        "TCP_KEEPIDLE": _PROBE_AFTER_SECONDS,
        "TCP_KEEPALIVE": _PROBE_AFTER_SECONDS,  # Its name on macOS.
        "TCP_KEEPINTVL": _PROBE_EVERY_SECONDS,
        "TCP_KEEPCNT": _PROBES,
    }
    with contextlib.suppress(OSError):  # The peer may have reset it already.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
