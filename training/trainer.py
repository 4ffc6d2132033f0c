"""The background trainer: streams in, deltas, snapshots and checkpoints out."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import astuple, replace

import numpy as np

from ..ranking.arrays import Ints, Tensors
from ..ranking.events import Events
from ..store.connection import PARTITIONS
from ..store.files import UnreadableFileError
from ..store.store import Store
from ..store.streams import StreamGapError
from . import metrics
from .checks import choose_backend
from .learner import EVENTS_PER_ROUND, IncompatibleCheckpointError, Learner, StepReport
from .lease import Lease
from .live import sample_cases
from .outbox import Outbox
from .publisher import Publisher
from .refits import Refits
from .settings import TrainingSettings

_POLL_SECONDS = 0.1
_ROUND_SECONDS = 0.4  # Under steady traffic, a delta is published at most this often.
_LOSS_SECONDS = 1  # Reading the loss waits for the device.
_IMPORT_WRITES_PER_SECOND = 1000
_IMPORT_WAIT_SECONDS = 60

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """Unwinds a long fit when the process is told to stop."""


class Trainer:
    def __init__(
        self, store: Store, settings: TrainingSettings, lease: Lease, stop: threading.Event
    ) -> None:
        self._store = store
        self._settings = settings
        self._lease = lease
        self._stop = stop
        self._backend, problems = choose_backend(settings)
        self._outbox = Outbox(store, lease.holder)
        self._rng = np.random.default_rng(settings.seed)
        self._is_behind = False
        self._published_at = self._loss_read_at = -np.inf
        self._report_backend(problems)
        self._begin_anew()

    def run(self) -> None:
        try:
            self.resume()
            while not self._stop.is_set():
                started = time.monotonic()
                pause = _ROUND_SECONDS if self.step() else _POLL_SECONDS
                if not self._is_behind:
                    self._stop.wait(started + pause - time.monotonic())
            if self._unsaved:
                self._publish(with_checkpoint=True)
        except _StoppedError:
            pass
        self._outbox.wait()

    def step(self) -> bool:
        """Do the next piece of work. False if there was none, and all has been published."""
        heads = self._store.streams.heads()
        backlog = int((heads - self._positions).sum())
        items_changed = self._store.items.version(self._catalogue_version) > self._catalogue_version
        if backlog > self._positions.sum() or self._refits.is_due():
            self._refit()
        elif backlog or items_changed:
            self._learn_from_streams(heads)
        self._is_behind = bool((heads > self._positions).any())
        if self._outbox.is_empty():
            self._publish_if_due()
        if backlog or items_changed or not self._outbox.is_empty():
            return True
        self._lease.report("idle")
        metrics.EVENTS_PER_SECOND.set(0)
        return False

    def resume(self) -> None:
        """Take up the last checkpoint. Without one, the next step fits from the histories."""
        version = self._store.models.head().checkpoint
        if not version:
            return
        try:
            checkpoint = self._store.models.files.read("checkpoint", version)
            self._learner.load_state(checkpoint)
        except (UnreadableFileError, IncompatibleCheckpointError) as error:
            log.warning("Fitting anew from the histories: %s", error)
            self._begin_anew()
            return
        self._positions = checkpoint["positions"]
        self._refits = Refits(*checkpoint["refits"].tolist())
        self._describe_items()
        self._learner.remember(self._positive(self._store.histories.scan(self._positions)))
        self._publish(whole=True)
        log.info("Resumed from checkpoint %d on %s.", version, self._backend)

    def _report_backend(self, problems: dict[str, str]) -> None:
        failures = [f"{path} kernels: {problem}" for path, problem in problems.items() if problem]
        self._store.models.update_head(
            self._lease.holder,
            training_device=str(self._backend),
            training_gpu_problem="; ".join(failures),
        )

    def _begin_anew(self) -> None:
        self._learner = Learner(self._settings, self._backend, self._count_step)
        self._start_lineage()
        self._refits = Refits()
        self._positions: Ints = np.zeros(PARTITIONS, np.int64)
        self._catalogue_version = 0
        self._unpublished_from: int | None = None  # A position in the memory.
        self._unsaved, self._saved_at = False, time.monotonic()

    def _start_lineage(self) -> None:
        self._outbox.wait()
        self._publisher = Publisher(self._learner, self._store.models.head().version)

    def _learn_from_streams(self, heads: Ints) -> None:
        self._lease.report("learning")
        try:
            streamed, positions = self._store.streams.read(self._positions, heads, EVENTS_PER_ROUND)
        except StreamGapError:
            log.warning("The streams have moved on without the trainer, so it fits anew.")
            self._refit()
            return
        started, events = time.monotonic(), self._positive(streamed)
        self._describe_items()  # After the read, so that it covers every item of these events.
        self._refits.note(events, self._learner.memory.clock)
        if self._refits.is_due():
            # Nothing more is published, so whoever waits for this import waits for the fit.
            self._unpublished_from, self._unsaved = None, False
            return
        if self._unpublished_from is None:
            self._unpublished_from = self._learner.memory.size
        self._learner.learn(events)
        self._positions, self._unsaved = positions, True
        metrics.EVENTS_PER_SECOND.set(len(streamed) / (time.monotonic() - started))

    def _refit(self) -> None:
        self._lease.report("fitting")
        self._wait_for_lull()
        heads = self._store.streams.heads()
        started, nothing_learned = time.monotonic(), not self._store.models.head().checkpoint
        self._begin_anew()
        self._describe_items()
        self._learner.remember(self._positive(self._store.histories.scan(heads)))
        if nothing_learned:
            self._publish(whole=True)  # Untrained, it ranks by trend, which is a fair start.
        self._learner.fit()
        self._positions, self._refits = heads, Refits(fitted=self._learner.memory.size)
        self._start_lineage()
        self._publish(whole=True, with_checkpoint=True)
        self._outbox.wait()
        seconds = time.monotonic() - started
        metrics.FITS.inc()
        log.info("Fitted %d events in %.1f s on %s.", heads.sum(), seconds, self._backend)

    def _wait_for_lull(self) -> None:
        """Let an import finish, so that it is fitted once and whole."""

        def writes() -> int:
            return int(self._store.streams.heads().sum()) + self._store.items.version(0)

        count, give_up = writes(), time.monotonic() + _IMPORT_WAIT_SECONDS
        while not self._stop.wait(0.5):
            before, count = count, writes()
            if count - before < _IMPORT_WRITES_PER_SECOND / 2 or time.monotonic() > give_up:
                return
        raise _StoppedError

    def _describe_items(self) -> None:
        changes = list(self._store.items.changes(self._catalogue_version))
        if changes:
            self._refits.mistaught += self._learner.describe([item for _, item in changes])
            self._catalogue_version = changes[-1][0]

    def _positive(self, streamed: np.ndarray) -> Events:
        events = self._store.types.events(streamed)
        # A sender whose clock runs fast must not age everybody else's trend.
        return replace(events, times=np.minimum(events.times, time.time()))

    def _publish_if_due(self) -> None:
        now = time.monotonic()
        if self._unsaved and now - self._saved_at > self._settings.checkpoint_seconds:
            # A snapshot carries the small moves that no delta had room for.
            self._publish(whole=True, with_checkpoint=True)
        elif self._unpublished_from is not None and (
            not self._is_behind or now - self._published_at > _ROUND_SECONDS
        ):
            self._publish()

    def _publish(self, whole: bool = False, with_checkpoint: bool = False) -> None:
        publisher, start = self._publisher, self._unpublished_from
        whole = whole or not publisher.has_snapshot or self._outbox.has_too_many_deltas()
        self._outbox.send(
            (publisher.snapshot if whole else publisher.delta)(
                self._positions, self._catalogue_version
            ),
            is_snapshot=whole,
            unlearned=() if start is None else sample_cases(self._learner.memory, start, self._rng),
            checkpoint=self._checkpoint() if with_checkpoint else None,
        )
        self._unpublished_from, self._published_at = None, time.monotonic()

    def _checkpoint(self) -> Callable[[], Tensors]:
        self._unsaved, self._saved_at = False, time.monotonic()
        refits = np.array(astuple(self._refits))
        fetch, progress = self._learner.state(), {"positions": self._positions, "refits": refits}
        return lambda: fetch() | progress

    def _count_step(self, report: StepReport) -> None:
        metrics.EXAMPLES.inc(report.examples)
        if time.monotonic() - self._loss_read_at > _LOSS_SECONDS:
            metrics.LOSS.set(float(report.loss))
            self._loss_read_at = time.monotonic()
        if report.fitting and self._stop.is_set():
            raise _StoppedError
