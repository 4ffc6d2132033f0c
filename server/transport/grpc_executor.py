"""Runs gRPC's handlers, and lets a unary call be answered without a thread of its own.

grpcio wakes a call's thread once to ask for the request and again to read it, and the thread would
then sleep through its batch. That costs as much as ranking a list, and grpc.aio costs more still.
No public API avoids it, so this file alone uses grpcio's internals, and its version is pinned.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import grpc
from grpc import _server  # pyright: ignore[reportAttributeAccessIssue]
from grpc._cython import cygrpc  # pyright: ignore[reportAttributeAccessIssue]

from .. import cores

Behaviour = Callable[[bytes, grpc.ServicerContext], bytes]


class Threadless(NamedTuple):
    """In place of a behaviour. It is called on gRPC's polling thread, and so must never block."""

    on_request: Callable[["UnaryCall"], None]


class Executor(ThreadPoolExecutor):
    """Only gRPC's polling thread submits work."""

    _has_started = False

    def submit(self, run: Any, respond: Any, *arguments: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        if not self._has_started:
            self._has_started = True
            cores.never_preempt()
        event, state, behaviour, read, *_ = arguments
        if isinstance(behaviour, Threadless):
            return UnaryCall(super().submit, respond, event, state, behaviour, read)
        return super().submit(run, respond, *arguments)


class UnaryCall:
    """It is ended exactly once. To gRPC it is a future, by which the calls at work are counted."""

    def __init__(
        self, submit: Callable[..., object], respond: Callable[..., None], event: Any, state: Any,
        behaviour: Threadless, read: Callable[[], bytes | None],
    ) -> None:  # fmt: skip
        self._submit, self._respond, self._event, self._state = submit, respond, event, state
        self._on_request, self._read = behaviour.on_request, read
        event.call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), self._receive)
        state.due.add(_server._RECEIVE_MESSAGE_TOKEN)

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self._event.invocation_metadata)

    def add_done_callback(self, callback: Callable[[object], None]) -> None:
        """The polling thread calls this before it can receive the request."""
        self._on_done = callback

    def reply(self, wire: bytes) -> None:
        _server._status(self._event, self._state, wire)
        self._on_done(self)

    def refuse(self, code: grpc.StatusCode, message: str) -> None:
        self._end(lambda _, context: context.abort(code, message))

    def end_on_a_thread(self, behaviour: Behaviour) -> None:
        self._submit(self._end, behaviour)

    def _end(self, behaviour: Behaviour) -> None:
        self._respond(self._event, self._state, behaviour, self._read, None, None)
        self._on_done(self)

    def _receive(self, event: Any) -> Any:
        outcome = _server._receive_message(self._state, self._event.call, None)(event)
        if (wire := self._state.request) is None:  # gRPC's own reader then says what is wrong.
            self.end_on_a_thread(lambda *_: b"")
        else:
            self.wire, self._read = wire, lambda: wire
            self._on_request(self)
        return outcome
