"""The two clients. `Client` runs the very coroutines that `AsyncClient` awaits."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from ..protos.v1 import recommender_pb2 as pb
from .calls import Calls
from .connection import AsyncConnection, BlockingConnection, streaming
from .messages import Event
from .replies import Written, from_proto

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    call: Callable[Concatenate[Calls, Arguments], Awaitable[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(call)
    def method(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return _result(call(self._calls, *args, **kwargs))

    return method


def _iterating(
    call: Callable[Concatenate[Calls, Arguments], AsyncIterator[Result]],
) -> Callable[Concatenate["Client", Arguments], Iterator[Result]]:
    @wraps(call)
    def method(
        self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Result]:
        entries = call(self._calls, *args, **kwargs)
        while (entry := _result(anext(entries, None))) is not None:
            yield entry

    return method


def _result(awaitable: Awaitable[Result]) -> Result:
    """On a blocking connection nothing suspends, so the first step is also the last."""
    try:
        next(awaitable.__await__())
    except StopIteration as end:
        return end.value
    raise AssertionError("a blocking call was suspended")


class Client:
    """Safe to share between threads. Every call is idempotent, so a failed one is retried."""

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
        self._connection = BlockingConnection(server, api_key, tls, timeout, retry_seconds)
        self._calls = Calls(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.channel.close()

    def stream_events(self, batches: Iterable[Iterable[Event]]) -> Iterator[Written]:
        """Store batches of up to 1,000 over one open call, and yield each one's reply.

        A broken stream is not reopened. Send again every batch that has had no reply.
        """
        failures: list[Exception] = []

        def requests() -> Iterator[pb.RecordEventsRequest]:
            try:
                yield from map(_request, batches)
            except Exception as failure:
                failures.append(failure)

        with streaming(replies := self._connection.stream(requests()), failures):
            yield from (from_proto(Written, reply) for reply in replies)

    record_events = _blocking(Calls.record_events)
    record_columns = _blocking(Calls.record_columns)
    upsert_items = _blocking(Calls.upsert_items)
    end_feed = _blocking(Calls.end_feed)
    restore = _blocking(Calls.restore)
    list_events = _iterating(Calls.list_events)
    list_columns = _iterating(Calls.list_columns)
    delete_events = _blocking(Calls.delete_events)
    list_items = _iterating(Calls.list_items)
    get_item = _blocking(Calls.get_item)
    find_items = _blocking(Calls.find_items)
    delete_item = _blocking(Calls.delete_item)
    history = _blocking(Calls.history)
    merge_user = _blocking(Calls.merge_user)
    delete_user = _blocking(Calls.delete_user)
    list_aliases = _iterating(Calls.list_aliases)
    recommend = _blocking(Calls.recommend)
    batch_recommend = _blocking(Calls.batch_recommend)
    similar_items = _blocking(Calls.similar_items)
    bought_together = _blocking(Calls.bought_together)
    trending = _blocking(Calls.trending)
    rank_items = _blocking(Calls.rank_items)
    explain = _blocking(Calls.explain)
    put_scenario = _blocking(Calls.put_scenario)
    list_scenarios = _blocking(Calls.list_scenarios)
    delete_scenario = _blocking(Calls.delete_scenario)
    preview_scenario = _blocking(Calls.preview_scenario)
    get_report = _blocking(Calls.get_report)
    list_participants = _iterating(Calls.list_participants)
    status = _blocking(Calls.status)
    list_models = _blocking(Calls.list_models)
    roll_back_model = _blocking(Calls.roll_back_model)
    resume_training = _blocking(Calls.resume_training)
    refit_model = _blocking(Calls.refit_model)
    wait_until_learned = _blocking(Calls.wait_until_learned)


class AsyncClient(Calls):
    """The calls of `Client`, awaited. Those that page are async iterators."""

    def __init__(
        self,
        server: str = "127.0.0.1:50051",
        *,
        api_key: str = "",
        tls: bool | str | Path = False,
        timeout: float = 30,
        retry_seconds: float = 10,
    ) -> None:
        """As for `Client`. It may be made before the event loop runs."""
        self._connection = AsyncConnection(server, api_key, tls, timeout, retry_seconds)
        super().__init__(self._connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def stream_events(
        self, batches: Iterable[Iterable[Event]] | AsyncIterable[Iterable[Event]]
    ) -> AsyncIterator[Written]:
        """As in `Client`."""
        failures: list[Exception] = []

        async def requests() -> AsyncIterator[pb.RecordEventsRequest]:
            try:
                if isinstance(batches, AsyncIterable):
                    async for batch in batches:
                        yield _request(batch)
                else:
                    for batch in batches:
                        yield _request(batch)
            except Exception as failure:
                failures.append(failure)

        with streaming(replies := self._connection.stream(requests()), failures):
            async for reply in replies:
                yield from_proto(Written, reply)


def _request(events: Iterable[Event]) -> pb.RecordEventsRequest:
    return pb.RecordEventsRequest(events=[event.to_proto() for event in events])
