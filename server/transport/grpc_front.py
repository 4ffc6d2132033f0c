"""The gRPC front end, with health and reflection."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from ..handlers.validation import MAX_REQUEST_BYTES, InvalidError
from ..turns import AbandonedError, taking_turns
from .access import Keys, Tls
from .batches import MAX_BATCHED_BYTES, Job, run_together
from .calls import SERVICE, Call, CallError, explained
from .encoding import as_wire
from .grpc_executor import Behaviour, Executor, Threadless, UnaryCall
from .micro_batcher import MicroBatcher

# Each open stream holds a thread, so streams have threads and limits of their own.
MAX_STREAMS, MAX_REFLECTION_STREAMS = 16, 16
MAX_CALLS = 128  # At work or waiting for a thread. gRPC itself refuses any more.
DRAIN_SECONDS = 5
_STREAM_THREADS = MAX_STREAMS + MAX_REFLECTION_STREAMS
_THREADS = 32 + _STREAM_THREADS
_PING_SECONDS, _PING_TIMEOUT_SECONDS = 60, 30


class GrpcFront:
    def __init__(
        self, calls: list[Call], address: str, keys: Keys, tls: Tls | None, is_shared: bool = False
    ) -> None:
        options = {
            "grpc.so_reuseport": int(is_shared),
            "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
            # Or a client that keeps a stream open and vanishes would hold its thread for hours.
            "grpc.keepalive_time_ms": int(1000 * _PING_SECONDS),
            "grpc.keepalive_timeout_ms": int(1000 * _PING_TIMEOUT_SECONDS),
            "grpc.http2.ping_timeout_ms": int(1000 * _PING_TIMEOUT_SECONDS),
        }
        self._server: Any = grpc.server(
            Executor(_THREADS),
            options=list(options.items()),
            maximum_concurrent_rpcs=MAX_CALLS + _STREAM_THREADS,
        )
        batcher = MicroBatcher(_answer_together)
        handlers = {call.name: _handler(call, keys, batcher) for call in calls if call.is_rpc}
        self._server.add_registered_method_handlers(SERVICE.full_name, handlers)
        self._health = health.HealthServicer()
        self._health.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(names), self._server)
        if tls:
            pair = tls.key.read_bytes(), tls.certificate.read_bytes()
            self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            self._server.add_insecure_port(address)
        self._server.start()

    def drain(self) -> threading.Event:
        """Refuse new calls, and give those at work some time."""
        self._health.enter_graceful_shutdown()
        return self._server.stop(DRAIN_SECONDS)

    def close(self) -> None:
        self.drain().wait()


class _Waiting(NamedTuple):
    job: Job
    rpc: UnaryCall
    alone: Behaviour


class _StreamLimit:
    def __init__(self, most: int) -> None:
        self._most, self._free = most, threading.Semaphore(most)

    def admit(self, context: grpc.ServicerContext) -> None:
        if not self._free.acquire(blocking=False):
            context.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED, f"{self._most} streams are open already"
            )
        if not context.add_callback(self._free.release):
            self._free.release()


class _Reflection(reflection.ReflectionServicer):
    """Tools keep this stream open, and need no key for it."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self._limit = _StreamLimit(MAX_REFLECTION_STREAMS)

    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Any:
        self._limit.admit(context)
        return super().ServerReflectionInfo(request_iterator, context)


def _parsed(call: Call, wire: bytes) -> Message:
    try:
        return call.request_type.FromString(wire)
    except DecodeError as error:
        raise InvalidError(f"request cannot be read: {error}") from error


def _answer_together(waiting: list[_Waiting]) -> None:
    outcomes = run_together(_parsed, as_wire, [own.job for own in waiting])
    for (_, rpc, alone), outcome in zip(waiting, outcomes, strict=True):
        if outcome is None:
            rpc.end_on_a_thread(alone)
        elif isinstance(outcome, CallError):
            rpc.refuse(outcome.code, str(outcome))
        else:
            rpc.reply(outcome)


def _handler(call: Call, keys: Keys, batcher: MicroBatcher[_Waiting]) -> grpc.RpcMethodHandler:
    def admit(context: grpc.ServicerContext) -> None:
        if keys.are_needed:
            metadata: Any = context.invocation_metadata()
            try:
                call.admit(keys, dict(metadata).get("authorization", ""))
            except CallError as error:
                context.abort(error.code, str(error))

    def answer(wire: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return as_wire(call.run(lambda: _parsed(call, wire)))
        except CallError as error:
            context.abort(error.code, str(error))

    def handle(wire: bytes, context: grpc.ServicerContext) -> bytes:
        admit(context)
        return answer(wire, context)

    def on_request(rpc: UnaryCall) -> None:
        try:
            if keys.are_needed:
                call.admit(keys, rpc.metadata.get("authorization", ""))
        except CallError as error:
            return rpc.refuse(error.code, str(error))
        if len(rpc.wire) > MAX_BATCHED_BYTES:
            return rpc.end_on_a_thread(answer)
        batcher.put(_Waiting(Job(call, rpc.wire, time.perf_counter()), rpc, answer))

    def handle_in_turns(wire: bytes, context: grpc.ServicerContext) -> bytes:
        admit(context)
        try:
            with taking_turns(lambda: not context.is_active()):
                return answer(wire, context)
        except AbandonedError as error:
            context.abort(call.refused(explained(error)).code, str(error))

    streams = _StreamLimit(MAX_STREAMS)

    def handle_each(wires: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        admit(context)
        streams.admit(context)
        return (answer(wire, context) for wire in wires)

    if call.method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(handle_each)
    if call.takes_turns:  # On threads of their own, so that no other call queues behind them.
        vars(handle_in_turns)["experimental_thread_pool"] = ThreadPoolExecutor(MAX_CALLS)
        return grpc.unary_unary_rpc_method_handler(handle_in_turns)
    behaviour: Any = Threadless(on_request) if call.batching else handle
    return grpc.unary_unary_rpc_method_handler(behaviour)
