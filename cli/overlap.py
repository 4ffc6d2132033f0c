"""Lets a command, the worker and Redis each work on another batch at the same time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from typing import Any, Self, TypeVar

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
    flying: deque[tuple[_Order, Future[Result], Entry]] = deque()
    with ThreadPoolExecutor(_IN_FLIGHT) as threads:
        for events, entry in batches:
            order = _Order(events)
            while len(flying) == _IN_FLIGHT or any(order.depends_on(own[0]) for own in flying):
                _, reply, earlier = flying.popleft()
                yield reply.result(), earlier
            flying.append((order, threads.submit(send, events), entry))
        yield from ((reply.result(), entry) for _, reply, entry in flying)


class _Order:
    def __init__(self, events: EventColumns) -> None:
        self._user_ids, self._columns = events.user_ids, (events.times_us, events.event_ids)
        self._keys = {*events.times_us, *events.event_ids}
        self._keys.discard("")

    def depends_on(self, other: Self) -> bool:
        """Few times and ids are in both, so only those are paired with their users."""
        shared = self._keys & other._keys
        return bool(shared) and not self._pairs(shared).isdisjoint(other._pairs(shared))

    def _pairs(self, keys: set[Any]) -> set[tuple[str, Any]]:
        return {
            pair
            for own in self._columns
            for pair in compress(zip(self._user_ids, own, strict=True), map(keys.__contains__, own))
        }
