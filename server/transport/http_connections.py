"""Idle timeouts for HTTP connections, and a limit on their number."""

import asyncio
import contextlib
import resource
import socket

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

# Longer than a load balancer's idle timeout (AWS 60 s, Google 600 s), or it would send a request
# down a connection that is being closed, and answer 502.
KEEP_ALIVE_SECONDS = 620
HEADER_SECONDS = 30
MAX_CONNECTIONS = 4096
_LINGER_SECONDS = 5  # For a refused caller to finish sending, and so get to read the refusal.
_PROBE_AFTER_SECONDS, _PROBE_EVERY_SECONDS, _PROBES = 60, 10, 3


def timed_protocol() -> type[H11Protocol]:
    """For one server. Uvicorn itself times only the pause between a reply and the next byte."""
    most = _connection_limit()
    idle: dict[H11Protocol, asyncio.TimerHandle] = {}  # The longest idle comes first.

    class TimedProtocol(H11Protocol):
        _timed: object = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore
            super().connection_made(transport)
            _probe_when_quiet(transport.get_extra_info("socket"))
            self._set_timer()
            if len(self.connections) > most:
                _drop(next(iter(idle)))

        def handle_events(self) -> None:
            super().handle_events()
            self._set_timer()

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
            if self.conn.their_state is h11.SEND_BODY:  # Uvicorn would discard it for ever.
                return _LINGER_SECONDS
            is_between_calls = self.cycle and not self.conn.trailing_data[0]
            return KEEP_ALIVE_SECONDS if is_between_calls else HEADER_SECONDS

    def _stop_timer(connection: H11Protocol) -> None:
        if timer := idle.pop(connection, None):
            timer.cancel()

    def _drop(connection: H11Protocol) -> None:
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
