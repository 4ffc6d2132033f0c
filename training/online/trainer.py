"""The background trainer: what to do next, given the streams, the operator and what has failed."""

import contextlib
import gc
import logging
import threading
import time

import torch

from ...core.arrays import Ints
from ...ranking.model import UnsoundModelError
from ...store.files import UnreadableFileError
from ...store.models import Head
from ...store.store import Store
from ...store.streams import StreamGapError
from ..backend import CPU
from ..checks import choose_backend
from ..learner import IncompatibleCheckpointError, Learner, StepReport
from ..settings import TrainingSettings
from . import metrics
from .generation import Generation
from .lease import Lease
from .publisher import Publisher, patiently
from .refits import Refits

_POLL_SECONDS = 0.25  # At 0.1, an idle server would use 2% of a core.
_ROUND_SECONDS = 0.4  # Under steady traffic, a delta is published at most this often.
_LOSS_SECONDS = 1  # Reading the loss waits for the device.
_IMPORT_WRITES_PER_SECOND = 1000
_IMPORT_WAIT_SECONDS = 60

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """Unwinds a long fit when the process is told to stop."""


class Trainer:
    """`purge_seconds` is the least time between two reloads that make it forget deleted events."""

    def __init__(
        self,
        store: Store,
        settings: TrainingSettings,
        lease: Lease,
        stop: threading.Event,
        purge_seconds: float = 0,
    ) -> None:
        self._store = store
        self._settings = settings
        self._lease = lease
        self._stop = stop
        self._purge_seconds = purge_seconds
        self._backend, problems = choose_backend(settings)
        self._report_backend("; ".join(f"{path} kernels: {p}" for path, p in problems.items() if p))
        self._publisher = Publisher(store, lease.term)
        self._begin_anew()
        self._held_at = 0
        self._has_resumed = self._is_behind = False
        self._purged_at = self._loss_read_at = -torch.inf

    def run(self) -> None:
        with contextlib.suppress(_StoppedError):
            while not self._stop.is_set():
                started = time.monotonic()
                pause = _ROUND_SECONDS if self.step() else _POLL_SECONDS
                if not self._is_behind:
                    self._stop.wait(started + pause - time.monotonic())
            if not self._generation.is_saved:
                self._generation.publish(with_checkpoint=True)
        self._publisher.wait()

    def step(self) -> bool:
        """Do the next piece of work. False if there was none, and all has been published."""
        try:
            return self._work()
        except UnsoundModelError as error:
            self._recover_from(error)
        except torch.OutOfMemoryError:
            if self._backend == CPU:
                raise
            log.error("The GPU is out of memory, so training goes on on the CPU.")
            self._backend, self._has_resumed = CPU, False
            self._report_backend("the GPU ran out of memory")
        return True

    def _work(self) -> bool:
        is_free = self._publisher.is_empty()  # Before the head is read, which is then up to date.
        head, heads = self._store.models.head(), self._store.streams.heads()
        may_purge = time.monotonic() > self._purged_at + self._purge_seconds
        self._is_behind = False
        if not self._has_resumed or head.held_at not in (0, self._held_at):
            self._resume(head)
        elif (
            is_free
            and head.unreadable_snapshot == head.snapshot
            and self._generation.positions.any()
        ):
            self._generation.publish(whole=True, compared=False)
        elif self._held_at and not head.held_at:
            self._release(head, heads)
        elif may_purge and head.erasures > head.erasures_purged:
            self._purge(head, heads)
        elif self._held_at:
            self._lease.report("held")
            return not is_free
        elif self._needs_fit(head, heads):
            self._refit(head)
        elif self._generation.has_news(heads):
            self._learn(head, heads)
        elif is_free and not self._publish_if_due():
            self._lease.report("idle")
            metrics.EVENTS_PER_SECOND.set(0)
            return False
        return True

    def _needs_fit(self, head: Head, heads: Ints) -> bool:
        is_imported = heads.sum() > 2 * self._generation.positions.sum()
        return (
            is_imported
            or head.refits_ordered > head.refits_done
            or self._generation.refits.is_due()
        )

    def _learn(self, head: Head, heads: Ints) -> None:
        self._lease.report("learning")
        started = time.monotonic()
        try:
            count = self._generation.learn_from_streams(heads)
        except StreamGapError:
            log.warning("The streams have moved on without the trainer, so it fits anew.")
            self._refit(head)
            return
        metrics.EVENTS_PER_SECOND.set(count / (time.monotonic() - started))
        self._is_behind = bool((heads > self._generation.positions).any())
        if self._publisher.is_empty():
            self._publish_if_due()

    def _publish_if_due(self) -> bool:
        generation, now = self._generation, time.monotonic()
        if (
            not generation.is_saved
            and now - generation.saved_at > self._settings.checkpoint_seconds
        ):
            # A snapshot carries the small moves that no delta had room for.
            generation.publish(whole=True, with_checkpoint=True)
        elif generation.unpublished_from is not None and (
            not self._is_behind or now - generation.published_at > _ROUND_SECONDS
        ):
            generation.publish()
        return not self._publisher.is_empty()

    def _refit(self, head: Head) -> None:
        self._lease.report("fitting")
        self._wait_for_lull()
        started, has_fallback = time.monotonic(), bool(self._generation.positions.any())
        self._begin_anew()
        self._generation.fit(self._store.streams.heads(), with_preview=not head.checkpoint)
        self._generation.publish(whole=True, with_checkpoint=True, compared=has_fallback)
        self._publisher.wait()
        self._store.models.update_head(
            self._lease.term,
            refits_done=head.refits_ordered,
            erasures_purged=head.erasures,
            last_refusal="",
        )
        metrics.FITS.inc()
        events, seconds = self._generation.learner.buffer.size, time.monotonic() - started
        log.info("Fitted %d events in %.1f s on %s.", events, seconds, self._backend)

    def _resume(self, head: Head) -> None:
        """Take up a checkpoint. Without one, the next step fits from the histories."""
        self._lease.report("starting")
        if version := self._restore(head.held_at or head.checkpoint, or_older=not head.held_at):
            self._generation.publish(whole=True, compared=False)
            self._publisher.wait()
            self._store.models.update_head(self._lease.term, checkpoint=version)
            log.info("Resumed from checkpoint %d on %s.", version, self._backend)
        elif head.held_at:
            self._refuse(
                f"model {head.held_at} is damaged or has other dimensions, so it is not held"
            )
            self._store.models.note(held_at=self._held_at if self._held_at != head.held_at else 0)
            self._has_resumed = False
            return
        self._has_resumed, self._held_at = True, head.held_at

    def _release(self, head: Head, heads: Ints) -> None:
        """The streams may hold what the operator has deleted since, so the histories are read."""
        self._held_at = 0
        if head.refits_ordered > head.refits_done:
            self._refit(head)
        else:
            self._reload(head, heads)

    def _purge(self, head: Head, heads: Ints) -> None:
        """Forget deleted events, by reading the replay buffer anew and trimming the streams."""
        self._purged_at = time.monotonic()
        if self._held_at:
            self._resume(head)
            self._store.streams.trim(heads)
            self._store.models.update_head(self._lease.term, erasures_purged=head.erasures)
        elif self._needs_fit(head, heads):
            self._refit(head)
        else:
            self._reload(head, heads)

    def _reload(self, head: Head, heads: Ints) -> None:
        self._lease.report("learning")
        self._publisher.wait()
        checkpoint = self._generation.checkpoint()()
        self._begin_anew()
        backlog = self._generation.restore_and_catch_up(checkpoint, heads)
        if self._generation.refits.is_due():
            self._refit(head)
            return
        self._generation.publish(whole=True, with_checkpoint=True, compared=backlog > 0)
        self._publisher.wait()
        self._store.models.update_head(self._lease.term, erasures_purged=head.erasures)

    def _recover_from(self, error: UnsoundModelError) -> None:
        """Go back to a checkpoint, and pass over the events since, which might do it again."""
        metrics.REFUSED_MODELS.inc()
        self._refuse(f"{error}, so the old one goes on")
        head, positions = self._store.models.head(), self._generation.positions
        if not self._restore(head.checkpoint, or_older=True, positions=positions):
            raise error
        self._generation.refits = Refits(fitted=self._generation.learner.buffer.size)
        self._generation.publish(whole=True, with_checkpoint=True, compared=False)
        self._publisher.wait()
        self._store.models.update_head(self._lease.term, refits_done=head.refits_ordered)

    def _refuse(self, why: str) -> None:
        log.error("Not published: %s.", why)
        now = time.strftime("%F %T UTC", time.gmtime())
        self._store.models.update_head(self._lease.term, last_refusal=f"{now}: {why}")

    def _restore(self, version: int, or_older: bool, positions: Ints | None = None) -> int:
        """Returns the version of the checkpoint that could be read, or 0."""
        kept = [entry.version for entry in reversed(self._store.models.checkpoints())]
        for candidate in (v for v in kept if v == version or (or_older and v < version)):
            try:
                checkpoint = patiently(self._store.models.files.read, "checkpoint", candidate)
                self._begin_anew()
                self._generation.restore(checkpoint, positions)
                return candidate
            except (UnreadableFileError, IncompatibleCheckpointError) as error:
                log.warning("Passing over a checkpoint: %s.", error)
        self._begin_anew()
        return 0

    def _begin_anew(self) -> None:
        learner = Learner(self._settings, self._backend, self._count_step)
        self._generation = Generation(self._store, learner, self._publisher)
        gc.collect()  # A learner refers to itself, and the last one's memory is needed now.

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

    def _report_backend(self, problem: str) -> None:
        self._store.models.update_head(
            self._lease.term, training_device=str(self._backend), training_gpu_problem=problem
        )

    def _count_step(self, report: StepReport) -> None:
        metrics.EXAMPLES.inc(report.examples)
        if time.monotonic() - self._loss_read_at > _LOSS_SECONDS:
            metrics.LOSS.set(float(report.loss))
            self._loss_read_at = time.monotonic()
        if report.fitting and self._stop.is_set():
            raise _StoppedError
