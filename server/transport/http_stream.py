"""StreamEvents over HTTP: a body of any length with one event on each line, and one reply."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Executor

from grpc import StatusCode

from ...protos.v1 import recommender_pb2 as pb
from ..handlers.validation import MAX_BATCH, MAX_REQUEST_BYTES, InvalidError
from . import json_codec
from .calls import Call, CallError

MAX_REJECTED = 1000


async def stream_events(
    call: Call, body: AsyncIterator[bytes], threads: Executor
) -> pb.RecordEventsResponse:
    """Lines are stored as they arrive. A rejection's index is its line, from 0.

    A stream may be quiet for any time. TCP's keep-alive ends it if its peer is dead.
    """
    total, first = pb.RecordEventsResponse(), 0
    try:
        async for lines in _batches(body):
            await asyncio.wrap_future(threads.submit(_record, call, lines, first, total))
            first += len(lines)
    except asyncio.CancelledError:  # The drain is over.
        message = f"The server is stopping; send again all but the first {first:,} lines."
        raise call.refused(CallError(StatusCode.UNAVAILABLE, message)) from None
    return total


async def _batches(body: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    rest = b""
    async for chunk in body:
        *lines, rest = (rest + chunk).split(b"\n")
        for start in range(0, len(lines), MAX_BATCH):
            yield lines[start : start + MAX_BATCH]
        if len(rest) > MAX_REQUEST_BYTES:
            break
    if rest:
        yield [rest]


def _record(call: Call, lines: list[bytes], first: int, total: pb.RecordEventsResponse) -> None:
    numbers = [first + place for place, line in enumerate(lines) if line.strip()]
    unreadable: dict[int, str] = {}

    def parse() -> pb.RecordEventsRequest:
        stored = f"{total.accepted:,} events before that were stored"
        if len(lines[-1]) > MAX_REQUEST_BYTES:
            raise InvalidError(f"body has a line of over {MAX_REQUEST_BYTES:,} bytes; {stored}")
        if len(total.rejected) > MAX_REJECTED:
            example = f"line {total.rejected[0].index + 1}: {total.rejected[0].reason}"
            raise InvalidError(
                f"body has over {MAX_REJECTED:,} bad lines, such as {example}; {stored}"
            )
        request, filled = pb.RecordEventsRequest(), (lines[number - first] for number in numbers)
        unreadable.update(json_codec.fill_each(request.events, filled, json_codec.decoded))
        return request

    reply = call.run(parse)
    assert isinstance(reply, pb.RecordEventsResponse)
    total.accepted += reply.accepted
    total.duplicates += reply.duplicates
    for rejection in reply.rejected:
        reason = unreadable.get(rejection.index, rejection.reason)
        total.rejected.add(index=numbers[rejection.index], reason=reason)
