"""Batches concurrent calls, whether they come on threads or on an event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")

_PAUSE_SECONDS = 0.0002  # About what gRPC takes to hand over the next call.
_LARGE_GROUP, _FULL_GROUP = 12, 24
_PATIENT_TURNS = 8
_MOST_AT_ONCE = 64


class _Ticket(Generic[Question, Answer]):
    def __init__(self, question: Question) -> None:
        self.question = question
        self.answers: list[Answer] = []  # Its own, once it has one.
        self.failure: BaseException | None = None
        self.called = threading.Lock()  # Released with the outcome, or to lead the next batch.
        self.called.acquire()


class MicroBatcher(Generic[Question, Answer]):
    """One caller's thread answers all waiting calls as a batch, then hands over to the next caller.

    Each stage then runs for the whole batch while its code and weights are in the CPU's cache.
    It waits for more calls only under load: if a recent batch was large, and while more arrive.
    """

    def __init__(self, answer_all: Callable[[list[Question]], list[Answer]]) -> None:
        self._answer_all = answer_all
        self._lock = threading.Lock()
        self._waiting: list[_Ticket[Question, Answer]] = []
        self._is_busy = False
        self._patience = 0

    def answer(self, question: Question) -> Answer:
        """A failure is raised in every call of the batch."""
        ticket: _Ticket[Question, Answer] = _Ticket(question)
        with self._lock:
            self._waiting.append(ticket)
            must_wait, self._is_busy = self._is_busy, True
        if must_wait:
            ticket.called.acquire()
        if not (ticket.answers or ticket.failure):
            self._take_turn()
        if ticket.failure:
            raise ticket.failure
        return ticket.answers[0]

    def _take_turn(self) -> None:
        count = 0
        while self._patience > 0 and count < (count := len(self._waiting)) < _FULL_GROUP:
            time.sleep(_PAUSE_SECONDS)
        with self._lock:
            group, self._waiting = self._waiting, []
        self._patience = _PATIENT_TURNS if len(group) >= _LARGE_GROUP else self._patience - 1
        try:
            answers, failure = self._answer_all([ticket.question for ticket in group]), None
        except BaseException as error:
            answers, failure = [], error
        for place, ticket in enumerate(group):
            ticket.answers, ticket.failure = answers[place : place + 1], failure
            ticket.called.release()
        with self._lock:
            self._is_busy = bool(self._waiting)
            if self._waiting:
                self._waiting[0].called.release()


class AsyncMicroBatcher(Generic[Question, Answer]):
    """Answers all waiting calls as a batch on one thread, while the loop gathers the next."""

    def __init__(self, answer_all: Callable[[list[Question]], list[Answer]]) -> None:
        self._answer_all = answer_all
        self._thread = ThreadPoolExecutor(1, "batcher")
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._working: asyncio.Task[None] | None = None

    def answer(self, question: Question) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        self._waiting.append((question, future := loop.create_future()))
        self._working = self._working or loop.create_task(self._work(loop))
        return future

    async def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
            done = loop.run_in_executor(self._thread, self._answer_all, [own for own, _ in group])
            await asyncio.wait([done])
            for place, (_, future) in enumerate(group):
                if future.cancelled():
                    continue
                if failure := done.exception():
                    future.set_exception(failure)
                else:
                    future.set_result(done.result()[place])
        self._working = None
