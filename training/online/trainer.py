"""The background trainer: it gathers the facts, and carries out the action that they call for."""

import contextlib
import gc
import logging
import threading
import time
from dataclasses import replace

import torch

from ...core.arrays import Ints, Tensors
from ...ranking.model import UnsoundModelError
from ...store.files import UnreadableFileError
from ...store.models import Commands
from ...store.store import Store
from ...store.streams import StreamGapError
from ..backend import CPU
from ..checks import choose_backend
from ..learner import IncompatibleCheckpointError, Learner, StepReport, dimensions_of
from ..ranker.learner import RankerLearner
from ..settings import TrainingSettings
from . import metrics
from .actions import Action, Facts, State, next_action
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
        self._state, self._holding = State.STARTING, 0
        self._is_behind = False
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
        self._is_behind = False
        try:
            facts = self._facts()
            action = next_action(self._state, facts)
            self._carry_out(action, facts.commands)
            return action is not Action.REST
        except UnsoundModelError as error:
            self._recover_from(error)
        except torch.OutOfMemoryError:
            if self._backend == CPU:
                raise
            log.error("The GPU is out of memory, so training goes on on the CPU.")
            self._backend, self._state = CPU, State.STARTING
            self._report_backend("the GPU ran out of memory")
        return True

    def _facts(self) -> Facts:
        generation, models = self._generation, self._store.models
        is_publishing = not self._publisher.is_empty()  # First, so that the manifest is current.
        manifest, heads = models.manifest(), self._store.streams.heads()
        is_unreadable = manifest.unreadable_snapshot == manifest.snapshot
        is_imported = heads.sum() > 2 * generation.positions.sum()
        return Facts(
            commands=models.commands(),
            holding=self._holding,
            may_purge=time.monotonic() > self._purged_at + self._purge_seconds,
            is_publishing=is_publishing,
            is_snapshot_unreadable=is_unreadable and bool(generation.positions.any()),
            is_fit_due=is_imported or generation.refits.is_due(),
            has_news=generation.has_news(heads),
            is_checkpoint_due=self._is_checkpoint_due(),
            has_unpublished=bool(generation.unpublished),
        )

    def _carry_out(self, action: Action, commands: Commands) -> None:
        match action:
            case Action.RESTORE:
                self._resume(commands.held_at)
            case Action.REPUBLISH:
                self._generation.publish(whole=True, compared=False)
            case Action.FIT:
                self._fit(commands)
            case Action.RELOAD:
                self._reload(commands)
            case Action.PURGE_HELD:
                self._purged_at, heads = time.monotonic(), self._store.streams.heads()
                self._resume(commands.held_at)
                self._store.streams.trim(heads)
                self._report(erasures_purged=commands.erasures)
            case Action.LEARN:
                self._learn(commands)
            case Action.CHECKPOINT | Action.PUBLISH:
                self._publish()
            case Action.WAIT:
                pass
            case Action.REST:
                self._lease.report("held" if self._state is State.HELD else "idle")
                metrics.EVENTS_PER_SECOND.set(0)

    def _learn(self, commands: Commands) -> None:
        self._lease.report("learning")
        generation, started, heads = self._generation, time.monotonic(), self._store.streams.heads()
        try:
            count = generation.learn_from_streams(heads)
        except StreamGapError:
            log.warning("The streams have moved on without the trainer, so it fits anew.")
            self._fit(commands)
            return
        metrics.EVENTS_PER_SECOND.set(count / (time.monotonic() - started))
        self._is_behind = bool((heads > generation.positions).any())
        is_early = self._is_behind and time.monotonic() < generation.published_at + _ROUND_SECONDS
        if self._publisher.is_empty() and not is_early:  # Steady traffic never leaves it idle.
            self._publish()

    def _is_checkpoint_due(self) -> bool:
        age = time.monotonic() - self._generation.saved_at
        return not self._generation.is_saved and age > self._settings.checkpoint_seconds

    def _publish(self) -> None:
        if self._is_checkpoint_due():  # Its snapshot has the small changes that deltas left out.
            self._generation.publish(whole=True, with_checkpoint=True)
        elif self._generation.unpublished:
            self._generation.publish()

    def _fit(self, commands: Commands) -> None:
        self._lease.report("fitting")
        self._wait_for_lull()
        started, has_fallback = time.monotonic(), bool(self._generation.positions.any())
        self._begin_anew()
        self._state, self._holding = State.TRAINING, 0
        is_first = not self._store.models.manifest().checkpoint
        self._generation.fit(self._store.streams.heads(), with_preview=is_first)
        self._generation.publish(whole=True, with_checkpoint=True, compared=has_fallback)
        self._report(
            refits_done=commands.refits_ordered, erasures_purged=commands.erasures, last_refusal=""
        )
        metrics.FITS.inc()
        events, seconds = self._generation.learner.buffer.size, time.monotonic() - started
        log.info("Fitted %d events in %.1f s on %s.", events, seconds, self._backend)

    def _resume(self, held_at: int) -> None:
        """Without a checkpoint, the next step fits from the histories."""
        self._lease.report("starting")
        wanted = held_at or self._store.models.manifest().checkpoint
        if version := self._restore(wanted, or_older=not held_at):
            self._generation.publish(whole=True, compared=False)
            self._report(checkpoint=version)
            log.info("Resumed from checkpoint %d on %s.", version, self._backend)
        elif held_at:
            self._refuse(f"model {held_at} is damaged or has other dimensions, so it is not held")
            self._store.models.note(held_at=self._holding if self._holding != held_at else 0)
            self._state = State.STARTING
            return
        self._state, self._holding = State.HELD if held_at else State.TRAINING, held_at

    def _reload(self, commands: Commands) -> None:
        self._lease.report("learning")
        self._publisher.wait()
        self._state, self._holding, self._purged_at = State.TRAINING, 0, time.monotonic()
        checkpoint = self._generation.checkpoint()()
        self._begin_anew(checkpoint)
        backlog = self._generation.restore_and_catch_up(checkpoint, self._store.streams.heads())
        if self._generation.refits.is_due():
            self._fit(commands)
            return
        self._generation.publish(whole=True, with_checkpoint=True, compared=backlog > 0)
        self._report(erasures_purged=commands.erasures)

    def _recover_from(self, error: UnsoundModelError) -> None:
        """Go back to a checkpoint, and skip the events since, which might break it again."""
        metrics.REFUSED_MODELS.inc()
        self._refuse(f"{error}, so the old one goes on")
        models, positions = self._store.models, self._generation.positions
        ordered = models.commands().refits_ordered
        if not self._restore(models.manifest().checkpoint, or_older=True, positions=positions):
            raise error
        self._generation.refits = Refits(fitted=self._generation.learner.buffer.size)
        self._generation.publish(whole=True, with_checkpoint=True, compared=False)
        self._report(refits_done=ordered)

    def _report(self, **fields: float | str) -> None:
        """Only once all that is being published has been written."""
        self._publisher.wait()
        self._store.models.update(self._lease.term, **fields)

    def _refuse(self, why: str) -> None:
        log.error("Not published: %s.", why)
        now = time.strftime("%F %T UTC", time.gmtime())
        self._store.models.update(self._lease.term, last_refusal=f"{now}: {why}")

    def _restore(self, version: int, or_older: bool, positions: Ints | None = None) -> int:
        """Returns the version of the checkpoint that could be read, or 0."""
        kept = [entry.version for entry in reversed(self._store.models.checkpoints())]
        for candidate in (v for v in kept if v == version or (or_older and v < version)):
            try:
                checkpoint = patiently(self._store.models.files.read, "checkpoint", candidate)
                self._begin_anew(checkpoint)
                self._generation.restore(checkpoint, positions)
                return candidate
            except (UnreadableFileError, IncompatibleCheckpointError) as error:
                log.warning("Passing over a checkpoint: %s.", error)
        self._begin_anew()
        return 0

    def _begin_anew(self, checkpoint: Tensors | None = None) -> None:
        settings = self._settings
        if checkpoint and not settings.dimensions:
            settings = settings.model_copy(update={"dimensions": dimensions_of(checkpoint)})
        backend = replace(self._backend, fused=self._backend.fused and settings.can_fuse)
        learner, ranker = Learner(settings, backend, self._count_step), RankerLearner(settings)
        self._generation = Generation(self._store, learner, ranker, self._publisher)
        gc.collect()  # A learner has reference cycles, and the old one's memory is needed now.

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
        self._store.models.update(
            self._lease.term, training_device=str(self._backend), training_gpu_problem=problem
        )

    def _count_step(self, report: StepReport) -> None:
        metrics.EXAMPLES.inc(report.examples)
        if time.monotonic() - self._loss_read_at > _LOSS_SECONDS:
            metrics.LOSS.set(float(report.loss))
            self._loss_read_at = time.monotonic()
        if report.fitting and self._stop.is_set():
            raise _StoppedError
