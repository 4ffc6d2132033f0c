"""The HTTP front end: the same calls as JSON, the console, probes and metrics."""

import asyncio
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache, partial
from urllib.parse import urlsplit

from google.protobuf.message import Message
from grpc import StatusCode
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .. import console
from ..handlers.validation import MAX_REQUEST_BYTES
from ..turns import AbandonedError, next_turn, taking_turns
from . import access, http_segment, json_codec, openapi
from .access import Keys, is_loopback
from .batches import MAX_BATCHED_BYTES, Job, Outcome, run_together
from .calls import Call, CallError, explained
from .encoding import as_json
from .http_stream import stream_events
from .micro_batcher import MicroBatcher

_HTTP_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.UNIMPLEMENTED: 405,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
}
MAX_CALLS = 128  # At work, waiting for a thread or still arriving.
MAX_STREAMS = 128  # Beside the calls, since a stream may stay open for days.
# Batches whose key is in their body. Beside the calls too, or callers without one could fill those.
MAX_UNADMITTED = 32
_THREADS, _STREAM_THREADS = 40, 16
_BODY_SECONDS = 30


def http_app(calls: list[Call], registry: CollectorRegistry, host: str, keys: Keys) -> ASGIApp:
    rpcs, places = [call for call in calls if call.is_rpc], _Places()
    threads, stream_threads = _Threads(calls), ThreadPoolExecutor(_STREAM_THREADS)
    batcher = MicroBatcher(_answer_together)

    async def rpc(call: Call, request: Request) -> Response:
        if keys.are_needed:
            call.admit(keys, request.headers.get("authorization", ""))
        if call.method.client_streaming:
            with places.take("streams", call):
                reply = await stream_events(call, request.stream(), stream_threads)
                return _json(as_json(reply))
        with places.take("calls", call):
            body, outcome = await _body(request), None
            if call.batching and len(body) <= MAX_BATCHED_BYTES:
                answered = asyncio.get_running_loop().create_future()
                batcher.put((Job(call, body, time.perf_counter()), answered))
                outcome = await answered
            if isinstance(outcome, CallError):
                raise outcome
            return await threads.answer(call, request, body) if outcome is None else _json(outcome)

    async def segment_batch(call: Call, request: Request) -> Response:
        authorization = request.headers.get("authorization", "")
        if is_admitted := bool(authorization) or not keys.are_needed:
            call.admit(keys, http_segment.as_bearer(authorization))
        with places.take("calls" if is_admitted else "unadmitted", call):
            body, unchecked = await _body(request), None if is_admitted else keys
            return await threads.finish_in_turns(
                partial(http_segment.answer, call, body, unchecked)
            )

    def route(call: Call) -> Route:
        answer = rpc if call.is_rpc else segment_batch

        async def endpoint(request: Request) -> Response:
            try:
                return await answer(call, request)
            except CallError as error:
                return _error(error.code, str(error))
            except asyncio.CancelledError:  # The drain is over.
                return _error(StatusCode.UNAVAILABLE, "The server is stopping; try again.")
            except ClientDisconnect:
                return Response(status_code=400)

        return Route(call.http_path, endpoint, methods=[call.http_method])

    def scrape(request: Request) -> Response:
        try:
            keys.check(request.headers.get("authorization", ""), access.Scope.READ)
        except access.UnauthenticatedError as error:
            return _error(StatusCode.UNAUTHENTICATED, str(error))
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def probe(_: Request) -> Response:
        """It needs no thread and no Redis, so a replica stays ready through overload and outage."""
        return PlainTextResponse("ready\n")

    def no_such_call(_: Request, error: Exception) -> Response:
        wrong_method = isinstance(error, HTTPException) and error.status_code == 405
        code = StatusCode.UNIMPLEMENTED if wrong_method else StatusCode.NOT_FOUND
        return _error(code, "Use " + ", ".join(f"{c.http_method} {c.http_path}" for c in calls))

    api = {(call.http_method, call.http_path): route(call) for call in calls}
    routes = [
        *api.values(),
        *console.routes(),
        Route("/openapi.json", lambda _: JSONResponse(openapi.document(rpcs))),
        Route("/healthz", probe),
        Route("/readyz", probe),
        Route("/metrics", scrape),
    ]
    pages = Starlette(routes=routes, exception_handlers={HTTPException: no_such_call})
    on_loopback = is_loopback(host)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        headers, answer = dict(reversed(scope["headers"])), pages
        if _is_foreign(headers.get(b"host", b"localhost"), headers.get(b"origin"), on_loopback):
            message = "The Host or Origin header names another site. Call from your backend."
            answer = _error(StatusCode.PERMISSION_DENIED, message)
        elif found := api.get((scope["method"], scope["path"])):  # The router would try each.
            answer = await found.endpoint(Request(scope, receive))
        await answer(scope, receive, send)

    return app


class _Places:
    """Counts the requests at work, and refuses those past the limit of their kind."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()
        self._most = {"calls": MAX_CALLS, "streams": MAX_STREAMS, "unadmitted": MAX_UNADMITTED}

    @contextlib.contextmanager
    def take(self, kind: str, call: Call) -> Iterator[None]:
        if self._taken[kind] >= (most := self._most[kind]):
            is_stream = kind == "streams"
            full = f"{most} streams are open already" if is_stream else "The server is overloaded"
            raise call.refused(CallError(StatusCode.RESOURCE_EXHAUSTED, f"{full}; try again."))
        self._taken[kind] += 1
        try:
            yield
        finally:
            self._taken[kind] -= 1


class _Threads:
    """Answers calls off the event loop, and drops the work that nobody waits for any more."""

    def __init__(self, calls: list[Call]) -> None:
        self._free, self._pool = asyncio.Semaphore(_THREADS), ThreadPoolExecutor(_THREADS)
        self._turn_pool = ThreadPoolExecutor(MAX_CALLS)  # No other call queues behind these.
        if any(call.takes_turns for call in calls):
            # Start the threads now: under load, each start would block the event loop for some ms.
            started = threading.Barrier(MAX_CALLS)
            wait([self._turn_pool.submit(started.wait) for _ in range(MAX_CALLS)])

    async def answer(self, call: Call, request: Request, body: bytes) -> Response:
        try:
            if call.takes_turns:
                return await self._in_turns(call, request, body)
            was_queued = self._free.locked()
            async with self._free:
                # A caller may send a write and hang up at once, so only a queued call is dropped.
                if was_queued and await request.is_disconnected():
                    raise AbandonedError
                return await asyncio.wrap_future(self._pool.submit(_answer, call, request, body))
        except AbandonedError as error:
            raise call.refused(explained(error)) from None

    async def finish_in_turns(self, work: Callable[[], Response]) -> Response:
        """For a long write, which goes on even if its caller has hung up."""

        def answer() -> Response:
            with taking_turns(lambda: False):
                return work()

        return await asyncio.wrap_future(self._turn_pool.submit(answer))

    async def _in_turns(self, call: Call, request: Request, body: bytes) -> Response:
        abandoned = threading.Event()

        def answer() -> Response:
            with taking_turns(abandoned.is_set):
                return _answer(call, request, body)

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            abandoned.set()

        watcher = asyncio.create_task(watch())
        try:
            return await asyncio.wrap_future(self._turn_pool.submit(answer))
        finally:
            abandoned.set()
            watcher.cancel()


async def _body(request: Request) -> bytes:
    """Stops just past the limit."""
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_REQUEST_BYTES:
                    break
    except TimeoutError:
        raise CallError(
            StatusCode.INVALID_ARGUMENT, f"body took over {_BODY_SECONDS} s to arrive"
        ) from None
    return bytes(body)


def _answer_together(waiting: list[tuple[Job, asyncio.Future[Outcome]]]) -> None:
    jobs, futures = zip(*waiting, strict=True)
    outcomes = run_together(_parsed, as_json, jobs)

    def hand_over() -> None:
        for future, outcome in zip(futures, outcomes, strict=True):
            if not future.cancelled():
                future.set_result(outcome)

    with contextlib.suppress(RuntimeError):  # The loop has closed, at the end of the drain.
        futures[0].get_loop().call_soon_threadsafe(hand_over)


def _parsed(call: Call, body: bytes) -> Message:
    json_codec.parse_request(body, message := call.request_type())
    return message


def _answer(call: Call, request: Request, body: bytes) -> Response:
    unreadable: dict[int, str] = {}

    def parse() -> Message:
        message = call.request_type()
        json_codec.check_size(body)
        if call.http_method == "GET":
            json_codec.fill(message, dict(request.query_params))
        else:
            unreadable.update(json_codec.parse_request(body, message))
        return message

    reply = call.run(parse)
    next_turn()
    for rejection in reply.rejected if unreadable else ():
        rejection.reason = unreadable.get(rejection.index, rejection.reason)
    return _json(as_json(reply))


@lru_cache(256)
def _is_foreign(host: bytes, origin: bytes | None, on_loopback: bool) -> bool:
    """Blocks CSRF and DNS rebinding, by which any web page could reach a server on loopback."""
    try:
        rebound = on_loopback and not is_loopback((urlsplit(b"//" + host).hostname or b"").decode())
        return rebound or (origin is not None and urlsplit(origin).netloc != host)
    except ValueError:
        return True


def _json(content: bytes) -> Response:
    return Response(content, media_type="application/json")


def _error(code: StatusCode, message: str) -> Response:
    return JSONResponse({"code": code.name, "message": message}, _HTTP_STATUS[code])
