"""Batches concurrent calls."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")

_PAUSE_SECONDS = 0.0002  # About what gRPC takes to hand over the next call.
_LARGE_GROUP, _FULL_GROUP = 12, 24
_PATIENT_TURNS = 8


class _Ticket(Generic[Question, Answer]):
    def __init__(self, question: Question) -> None:
        self.question = question
        self.outcome: Answer | BaseException | None = None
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
        if ticket.outcome is None:
            self._take_turn()
        if isinstance(outcome := ticket.outcome, BaseException):
            raise outcome
        assert outcome is not None
        return outcome

    def _take_turn(self) -> None:
        count = 0
        while self._patience > 0 and count < (count := len(self._waiting)) < _FULL_GROUP:
            time.sleep(_PAUSE_SECONDS)
        with self._lock:
            group, self._waiting = self._waiting, []
        self._patience = _PATIENT_TURNS if len(group) >= _LARGE_GROUP else self._patience - 1
        try:
            outcomes = self._answer_all([ticket.question for ticket in group])
        except BaseException as error:
            outcomes = [error] * len(group)
        for ticket, outcome in zip(group, outcomes, strict=True):
            ticket.outcome = outcome
            ticket.called.release()
        with self._lock:
            self._is_busy = bool(self._waiting)
            if self._waiting:
                self._waiting[0].called.release()
