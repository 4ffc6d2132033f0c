"""The next generation, built on a thread of its own while the present one goes on learning."""

import gc
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from ...core.arrays import Ints
from ...store.store import Store
from ..data.past import Past, Window
from ..learner import EVENTS_PER_ROUND
from .actions import Action
from .generation import Generation
from .reading import Update, read_streams

_EVENTS_PER_READ = 100_000
FITS = Action.ADOPT, Action.FIT
_BY_REACH = *FITS, Action.RELOAD, Action.SHRINK  # Each also does what the later ones do.

Done = dict[str, int]  # The fields of `Commands` to set once a successor is served.


class Successor:
    """The trainer's thread reads the streams for it, so that a long fit never falls off their end.

    What it reads waits in a window, which is bounded like the replay buffer.
    """

    def __init__(self, store: Store, positions: Ints, capacity: int) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._window = Window(capacity)
        self._waiting = Update(self._window.take(), positions)  # Its events are in the window.
        self._is_cancelled = False
        self._built: Future[Generation] = Future()

    def start(self, build: Callable[[Self], Generation]) -> Self:
        thread = ThreadPoolExecutor(1, "successor")
        self._built = thread.submit(build, self)
        thread.shutdown(wait=False)
        return self

    @property
    def is_ready(self) -> bool:
        return self._built.done()

    def cancel(self) -> None:
        """Returns at once. The thread ends at its next `check`."""
        self._is_cancelled = True

    def check(self) -> None:
        if self._is_cancelled:
            raise CancelledError

    def follow(self, heads: Ints) -> None:
        while (heads != self._waiting.positions).any():
            self.add(read_streams(self._store, self._waiting.positions, heads, _EVENTS_PER_READ))

    def add(self, update: Update) -> None:
        with self._lock:
            had, skipped_from = self._waiting, self._waiting.skipped_from
            self._window.add(update.past)
            self._waiting = Update(
                had.past,
                update.positions,
                [*had.merges, *update.merges],
                [*had.forgotten, *update.forgotten],
                update.skipped_from if skipped_from is None else skipped_from,
            )

    def add_earlier(self, past: Past) -> None:
        """Events from before the positions that it has followed from."""
        with self._lock:
            self._window.add(past)

    def catch_up(
        self, generation: Generation, on_progress: Callable[[float], None] = lambda _: None
    ) -> None:
        """Unless the backlog halves each time, events are only remembered, so that this ends."""
        backlog = np.inf
        while self._window.size > EVENTS_PER_ROUND:
            before, backlog = backlog, self._window.size
            self._learn_backlog(generation, backlog < before / 2, on_progress)

    def result(self) -> Generation:
        """Level with what it has followed. Raises what its thread raised."""
        self._learn_backlog(generation := self._built.result(), True, lambda _: None)
        return generation

    def _learn_backlog(
        self, generation: Generation, trains: bool, on_progress: Callable[[float], None]
    ) -> None:
        with self._lock:
            (events, earlier, _), rest = self._window.take(), self._waiting
            self._waiting = Update(rest.past, rest.positions)
        events, refits = events[np.argsort(events.times, kind="stable")], generation.refits
        start, step = 0, 8 * EVENTS_PER_ROUND
        while start + step < len(events):
            self.check()
            some = Past(events[start : (start := start + step)])
            generation.apply(
                Update(some, generation.positions), trains and not refits.is_due, False
            )
            on_progress(start / len(events))
        last = rest._replace(past=Past(events[start:], earlier))
        generation.apply(last, trains and not refits.is_due, with_replay=not start)
        generation.count()


class Successors(dict[Action, tuple[Successor, Done]]):
    """Those under way, by the action that started each. Shrinking goes on beside a long fit."""

    def __init__(self) -> None:
        self._cancelled: list[Successor] = []

    def add(self, action: Action, successor: Successor, done: Done) -> None:
        if action in FITS:
            self.cancel(*FITS)
        self[action] = successor, done

    def is_fitting(self) -> bool:
        return any(action in self for action in FITS)

    def ready(self) -> Action | None:
        return next((a for a in _BY_REACH if a in self and self[a][0].is_ready), None)

    def promised(self) -> Done:
        return {name: count for _, done in self.values() for name, count in done.items()}

    def follow(self, heads: Ints) -> None:
        for successor, _ in self.values():
            successor.follow(heads)

    def pass_on(self, update: Update) -> None:
        for successor, _ in self.values():
            successor.add(update)

    def swapped_in(self, action: Action) -> None:
        del self[action]  # It must not be cancelled, since its steps still `check`.
        self.cancel(*_BY_REACH[_BY_REACH.index(action) :])

    def cancel(self, *actions: Action) -> None:
        """By default all."""
        for action in self.keys() & (actions or _BY_REACH):
            self._cancelled.append(successor := self.pop(action)[0])
            successor.cancel()

    def free_cancelled(self) -> None:
        if any(successor.is_ready for successor in self._cancelled):
            self._cancelled = [own for own in self._cancelled if not own.is_ready]
            gc.collect()
