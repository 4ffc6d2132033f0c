"""The ways to make a generation: from a checkpoint, by a fit, or from the present one."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ...core.arrays import NO_ITEMS, Ints, Tensors
from ...core.events import Events
from ...core.progress import OnProgress
from ...store.connection import PARTITIONS
from ...store.store import Store
from ..backend import Backend
from ..cascade import Cascade
from ..data.past import OnDrop, Past, Window
from ..learner import StepReport, dimensions_of
from ..memory import event_capacity
from ..ranks import ALONE, Ranks
from ..settings import TrainingSettings
from . import metrics
from .generation import Generation
from .meter import FitMeter
from .publisher import patiently
from .reading import read_histories
from .refits import Refits
from .successor import Successor

_LOSS_SECONDS = 1  # Reading the loss waits for the device.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Builders:
    """The `start_` methods return at once, and need a present generation that is not publishing."""

    store: Store
    settings: TrainingSettings
    backend: Backend
    ranks: Ranks = ALONE

    def empty(
        self,
        checkpoint: Tensors | None = None,
        retired: Ints = NO_ITEMS,
        check: Callable[[], None] = lambda: None,
    ) -> Generation:
        """With the checkpoint's weights, and no items or events. `check` runs after each step."""
        settings, loss_read_at = self.settings, 0.0
        if checkpoint and not settings.dimensions:
            settings = settings.model_copy(update={"dimensions": dimensions_of(checkpoint)})
        backend = replace(self.backend, fused=self.backend.fused and settings.can_fuse)
        if backend.device.type == "cuda":  # Each thread has a current device of its own.
            torch.cuda.set_device(backend.device.index or 0)

        def on_step(report: StepReport) -> None:
            nonlocal loss_read_at
            check()
            metrics.EXAMPLES.inc(report.examples)
            if time.monotonic() > loss_read_at + _LOSS_SECONDS:
                metrics.LOSS.set(float(report.loss))
                loss_read_at = time.monotonic()

        generation = Generation(
            self.store, Cascade(settings, backend, on_step, retired, ranks=self.ranks)
        )
        if checkpoint:
            generation.load(checkpoint)
        return generation

    def untrained(self) -> Generation:
        """It ranks by trend, and learns from the stream until the first fit is done."""
        generation = self.empty()
        generation.positions = heads = self.store.streams.heads()
        generation.remember(past := self.scan(heads, heads))
        generation.refits = Refits(streamed=past.positives, is_due=past.positives > 0)
        return generation

    def fit(self, generation: Generation, heads: Ints, note: OnProgress) -> None:
        """Each rank reads its own partitions, and then all train on the same events."""
        cascade, types = generation.cascade, self.store.types
        generation.describe_items()

        def warm_up(events: Events) -> None:
            excess = self.store.totals().by_type.total() - cascade.capacity
            cascade.warm_up(events, types.current(), excess, note)

        # Ranks must stay alike, so none may train on what only it has read.
        past = self.scan(heads, heads, note, on_drop=warm_up if self.ranks.count == 1 else None)
        if self.ranks.count > 1:
            window, parts = Window(cascade.capacity, warm_up), self.ranks.gather(past)
            while parts:
                window.add(parts.pop())
            past = window.take()
        generation.describe_items()
        generation.positions, generation.refits = heads, Refits(fitted=past.positives)
        cascade.fit(past, types.current(), note)

    def scan(
        self,
        positions: Ints,
        heads: Ints,
        note: OnProgress = lambda *_: None,
        on_later: Callable[[Past], None] = lambda _: None,
        on_drop: OnDrop | None = None,
    ) -> Past:
        """The stored events up to `positions`. `on_later` gets those from there to `heads`."""
        ranks = self.ranks
        first, end = (PARTITIONS * rank // ranks.count for rank in (ranks.index, ranks.index + 1))
        start = ranks.share(self.store.walks.start())._replace(partition=first)
        window, read = Window(self._capacity, on_drop), 0
        stored = self.store.totals().by_type.total() / ranks.count
        for count, learned, later in read_histories(self.store, start, end, positions, heads):
            window.add(learned)
            on_later(later)
            note("reading", (read := read + count) / max(stored, 1))
        return window.take()

    def start_fit(self, present: Generation, is_ordered: bool) -> Successor:
        heads, retired = self.store.streams.heads(), _retired(present)
        known = 0 if is_ordered else present.refits.known

        def build(successor: Successor) -> Generation:
            started, generation = time.monotonic(), self.empty(None, retired, successor.check)
            with FitMeter(self.store.models, successor.check) as meter:
                self.fit(generation, heads, meter.note)
                events, seconds = generation.cascade.learner.buffer.size, time.monotonic() - started
                log.info("Fitted %d events in %.1f s on %s.", events, seconds, self.backend)
                generation.refits.fitted = max(generation.refits.fitted, known)
                successor.catch_up(generation, partial(meter.note, "catching up"))
            return generation

        return self._successor(heads).start(build)

    def start_adoption(self, present: Generation, offered: int) -> Successor:
        """Of the fit that ran outside the trainer."""
        read, retired = self.store.models.files.read, _retired(present)
        return self._start_from_histories(lambda: patiently(read, "fit", offered), retired, 0)

    def start_reload(self, present: Generation) -> Successor:
        """Keeps the model and reads the histories anew, which hold no deleted event and no gap."""
        checkpoint = [present.checkpoint()()]
        return self._start_from_histories(checkpoint.pop, _retired(present), present.number)

    def start_shrinking(self, present: Generation) -> Successor:
        """Keeps the model, and drops the oldest events and the retired items. It reads no event."""
        present.count()
        saved, retired = [present.cascade.past(), present.checkpoint()()], _retired(present)
        place = present.positions, present.skipped_from, present.number

        def build(successor: Successor) -> Generation:
            generation = self.empty(saved.pop(), retired, successor.check)
            generation.positions, generation.skipped_from, generation.number = place
            generation.remember(saved.pop())
            successor.catch_up(generation)
            return generation

        return self._successor(present.positions).start(build)

    def _start_from_histories(
        self, checkpoint: Callable[[], Tensors], retired: Ints, number: int
    ) -> Successor:
        heads = self.store.streams.heads()

        def build(successor: Successor) -> Generation:
            generation = self.empty(checkpoint(), retired, successor.check)
            generation.number, positions = number, generation.positions
            generation.remember(
                self.scan(positions, heads, lambda *_: successor.check(), successor.add_earlier)
            )
            successor.catch_up(generation)
            return generation

        return self._successor(heads).start(build)

    def _successor(self, positions: Ints) -> Successor:
        return Successor(self.store, positions, self._capacity)

    @property
    def _capacity(self) -> int:
        return event_capacity(self.settings, self.backend.device)


def _retired(present: Generation) -> Ints:
    return np.append(present.cascade.rows.retired(), present.cascade.retirable())
