"""The gRPC front end, with health and reflection."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ..protos.v1 import recommender_pb2 as pb
from .calls import Call, CallError
from .validation import MAX_REQUEST_BYTES, InvalidError

SERVICE = pb.DESCRIPTOR.services_by_name["Recommender"].full_name
_THREADS = 16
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
            [grpc.method_handlers_generic_handler(SERVICE, handlers)]
        )
        self._health = health.HealthServicer()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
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

    return grpc.unary_unary_rpc_method_handler(handle)
