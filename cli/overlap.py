"""Lets a command, the worker and Redis each work on another batch at the same time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from typing import TypeVar

from ..client import EventColumns

Entry = TypeVar("Entry")
Result = TypeVar("Result")

_IN_FLIGHT = 3


def read_ahead(pages: Iterator[EventColumns]) -> Iterator[EventColumns]:
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, pages, None)
        while (page := coming.result()) is not None:
            coming = thread.submit(next, pages, None)
            yield page


def sent(
    batches: Iterable[tuple[EventColumns, Entry]], send: Callable[[EventColumns], Result]
) -> Iterator[tuple[Result, Entry]]:
    """Each batch's result, in order, with what came with it.

    Of a user's events with one time or one id, the order of arrival decides which comes first or
    which counts, so batches that share such events take turns.
    """
    flying: deque[tuple[set[object], Future[Result], Entry]] = deque()
    with ThreadPoolExecutor(_IN_FLIGHT) as threads:
        for events, entry in batches:
            keys = _order_keys(events)
            while len(flying) == _IN_FLIGHT or not all(keys.isdisjoint(own[0]) for own in flying):
                _, reply, earlier = flying.popleft()
                yield reply.result(), earlier
            flying.append((keys, threads.submit(send, events), entry))
        yield from ((reply.result(), entry) for _, reply, entry in flying)


def _order_keys(events: EventColumns) -> set[object]:
    ids = compress(zip(events.user_ids, events.event_ids, strict=True), events.event_ids)
    return {*zip(events.user_ids, events.times_us, strict=True), *ids}
