"""The gRPC front end, with health and reflection."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from .calls import SERVICE, Call, CallError
from .validation import MAX_REQUEST_BYTES, InvalidError

MAX_STREAMS = 16  # Each holds a thread while it is open, so they have threads of their own.
_THREADS = 16 + MAX_STREAMS
_DRAIN_SECONDS = 5


class GrpcFront:
    def __init__(self, calls: list[Call], address: str) -> None:
        options = {
            "grpc.so_reuseport": 0,  # Or a second server would silently share the port.
            "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
        }
        self._server = grpc.server(ThreadPoolExecutor(_THREADS), options=list(options.items()))
        handlers = {call.name: _handler(call) for call in calls}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
        )
        self._health = health.HealthServicer()
        self._health.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        self._server.add_insecure_port(address)
        self._server.start()

    def stop(self) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(_DRAIN_SECONDS).wait()


def _handler(call: Call) -> grpc.RpcMethodHandler:
    def parse(wire: bytes) -> Message:
        try:
            return call.request_type.FromString(wire)
        except DecodeError as error:
            raise InvalidError(f"request cannot be read: {error}") from error

    def handle(wire: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return call.run(lambda: parse(wire)).SerializeToString()
        except CallError as error:
            context.abort(error.code, str(error))
            raise

    open_streams = threading.Semaphore(MAX_STREAMS)

    def handle_each(wires: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        if not open_streams.acquire(blocking=False):
            context.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED, f"{MAX_STREAMS} streams are open already"
            )
        if not context.add_callback(open_streams.release):
            open_streams.release()
        return (handle(wire, context) for wire in wires)

    if call.method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(handle_each)
    return grpc.unary_unary_rpc_method_handler(handle)
