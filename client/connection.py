"""The channel to a server: its key and TLS, retries, and paging."""

import asyncio
import contextlib
import random
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import grpc

from ..protos.v1 import recommender_pb2 as pb

_SERVICE = pb.DESCRIPTOR.services_by_name["Recommender"]
_WORTH_RETRYING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_OVERLOADED = "Concurrent RPC limit"  # gRPC's message. Its status code also covers lasting faults.
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # So that several clients reach several workers.
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


class TiderankError(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "INVALID_ARGUMENT"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Connection(ABC):
    def __init__(
        self,
        server: str,
        api_key: str,
        tls: bool | str | Path,
        timeout: float,
        retry_seconds: float,
    ) -> None:
        if not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("an API key is printable ASCII")
        self._metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()
        self._server = server
        self._trusted = None
        if tls:
            roots = None if tls is True else Path(tls).read_bytes()
            self._trusted = grpc.ssl_channel_credentials(roots)
        self._timeout = timeout
        self._retry_seconds = retry_seconds

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def _attempt(self, name: str, request: Any) -> Any: ...

    async def call(self, name: str, request: Any) -> Any:
        give_up, pause = time.monotonic() + self._retry_seconds, 0.05
        while True:
            try:
                return await self._attempt(name, request)
            except grpc.RpcError as error:
                code, message = error.code(), error.details() or ""
                if code not in _WORTH_RETRYING and _OVERLOADED not in message:
                    raise TiderankError(code.name, message) from None
                if time.monotonic() >= give_up:
                    message = f"No answer from {self._server}. Is Tiderank running? ({message})"
                    raise TiderankError(code.name, message) from None
            await self.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 1)

    async def pages(self, name: str, request: Any) -> AsyncIterator[Any]:
        while True:
            yield (reply := await self.call(name, request))
            if not reply.next_page_token:
                return
            request.page_token = reply.next_page_token

    def _open(self, library: Any) -> tuple[Any, dict[str, Any]]:
        """A channel and its calls by name. A generated stub would demand the newest grpcio."""
        if self._trusted:
            channel = library.secure_channel(self._server, self._trusted, _OPTIONS)
        else:
            channel = library.insecure_channel(self._server, _OPTIONS)
        return channel, {
            own.name: (
                channel.stream_stream if own.name == "StreamEvents" else channel.unary_unary
            )(
                f"/{_SERVICE.full_name}/{own.name}",
                getattr(pb, own.input_type.name).SerializeToString,
                getattr(pb, own.output_type.name).FromString,
            )
            for own in _SERVICE.methods
        }


class BlockingConnection(Connection):
    """Its coroutines block and never suspend, so they need no event loop."""

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.channel, self._calls = self._open(grpc)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _attempt(self, name: str, request: Any) -> Any:
        return self._calls[name](request, timeout=self._timeout, metadata=self._metadata)

    def stream(self, requests: Any) -> Any:
        return self._calls["StreamEvents"](requests, metadata=self._metadata)


class AsyncConnection(Connection):
    """A channel belongs to one event loop, so it is opened by the first call in each."""

    _loop: asyncio.AbstractEventLoop | None = None

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _attempt(self, name: str, request: Any) -> Any:
        return await self._calls()[name](request, timeout=self._timeout, metadata=self._metadata)

    def stream(self, requests: Any) -> Any:
        return self._calls()["StreamEvents"](requests, metadata=self._metadata)

    async def close(self) -> None:
        if self._loop is asyncio.get_running_loop():
            await self._channel.close()
        self._loop = None

    def _calls(self) -> dict[str, Any]:
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, (self._channel, self._by_name) = loop, self._open(grpc.aio)
        return self._by_name


@contextlib.contextmanager
def streaming(replies: Any, failures: list[Exception]) -> Iterator[None]:
    """gRPC reads a stream's requests apart from the caller, and would swallow their failures."""
    try:
        yield
    except grpc.RpcError as error:
        raise TiderankError(error.code().name, error.details() or "") from None
    finally:
        replies.cancel()
    if failures:
        raise failures[0]
