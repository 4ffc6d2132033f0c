"""The channel to a server: its key and TLS, retries, and paging."""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import grpc

from ..protos.v1.recommender_pb2_grpc import RecommenderStub

_WORTH_RETRYING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_OVERLOADED = "Concurrent RPC limit"  # gRPC's message. Its status code also covers lasting faults.


class TiderankError(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "INVALID_ARGUMENT"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    def __init__(
        self,
        server: str = "127.0.0.1:50051",
        *,
        api_key: str = "",
        tls: bool | str | Path = False,
        timeout: float = 30,
        retry_seconds: float = 10,
    ) -> None:
        """`tls` is True to trust the usual authorities, or the PEM file of your own.

        `timeout` bounds one attempt; no attempt starts later than `retry_seconds`.
        """
        if not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("an API key is printable ASCII")
        self._metadata = [("authorization", f"Bearer {api_key}")] if api_key else []
        options = {
            "grpc.enable_http_proxy": 0,
            "grpc.use_local_subchannel_pool": 1,  # So that several clients reach several workers.
            "grpc.max_receive_message_length": -1,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
        }
        self._server = server
        if tls:
            trusted = grpc.ssl_channel_credentials(None if tls is True else Path(tls).read_bytes())
            self._channel = grpc.secure_channel(server, trusted, list(options.items()))
        else:
            self._channel = grpc.insecure_channel(server, list(options.items()))
        self._stub = RecommenderStub(self._channel)
        self._timeout = timeout
        self._retry_seconds = retry_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def _pages(self, method: Any, request: Any) -> Iterator[Any]:
        while True:
            yield (reply := self._call(method, request))
            if not reply.next_page_token:
                return
            request.page_token = reply.next_page_token

    def _call(self, method: Any, request: Any) -> Any:
        give_up, pause = time.monotonic() + self._retry_seconds, 0.05
        while True:
            try:
                return method(request, timeout=self._timeout, metadata=self._metadata)
            except grpc.RpcError as error:
                code, message = error.code(), error.details() or ""
                if code not in _WORTH_RETRYING and _OVERLOADED not in message:
                    raise TiderankError(code.name, message) from None
                if time.monotonic() >= give_up:
                    message = f"No answer from {self._server}. Is Tiderank running? ({message})"
                    raise TiderankError(code.name, message) from None
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 1)
