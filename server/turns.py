"""Long calls take turns, and stop once their callers have gone.

Only one thread runs Python at a time, so more long calls at once would finish no sooner, and every
short call would wait behind each of them for the GIL.
"""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

_AT_ONCE = 2  # One works while the other waits for Redis, or is in a long step.
_TURN_SECONDS = 0.01
# A short call waits this long for the GIL after each of its reads and writes.
_SWITCH_SECONDS, _USUAL_SWITCH_SECONDS = 0.0005, sys.getswitchinterval()


class AbandonedError(Exception):
    def __init__(self) -> None:
        super().__init__("The caller has gone, or its deadline has passed.")


class _Turns:
    """A FIFO semaphore. With a plain one, a thread could release it and take it straight back."""

    def __init__(self) -> None:
        self._lock, self._taken = threading.Lock(), 0
        self._waiting: deque[threading.Event] = deque()

    def acquire(self) -> None:
        with self._lock:
            if self._taken < _AT_ONCE:
                self._taken += 1
                sys.setswitchinterval(_SWITCH_SECONDS)
                return
            self._waiting.append(called := threading.Event())
        called.wait()

    def release(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
                return
            self._taken -= 1
            if not self._taken:
                sys.setswitchinterval(_USUAL_SWITCH_SECONDS)


class _OwnTurn(threading.local):
    is_abandoned: Callable[[], bool] | None = None
    ends_at = 0.0


_turns, _own = _Turns(), _OwnTurn()


@contextlib.contextmanager
def taking_turns(is_abandoned: Callable[[], bool]) -> Iterator[None]:
    """Waits for this thread's first turn. Raises AbandonedError if the caller has gone by then."""
    try:
        _own.is_abandoned = is_abandoned
        _begin_turn(is_abandoned)
        yield
    finally:
        _own.is_abandoned = None
        _turns.release()


def next_turn() -> None:
    """If this thread's turn is over, waits for its next, or raises AbandonedError.

    Call it between steps, with no lock held. It does nothing outside `taking_turns`.
    """
    if _own.is_abandoned and time.monotonic() > _own.ends_at:
        _turns.release()
        _begin_turn(_own.is_abandoned)


def _begin_turn(is_abandoned: Callable[[], bool]) -> None:
    _turns.acquire()
    if is_abandoned():
        raise AbandonedError
    _own.ends_at = time.monotonic() + _TURN_SECONDS
