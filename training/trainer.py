"""The background trainer: streams in, deltas, snapshots and checkpoints out."""

import logging
import threading
import time

import numpy as np

from ..ranking.arrays import Ints
from ..ranking.events import Events
from ..store.connection import PARTITIONS
from ..store.files import UnreadableFileError
from ..store.store import Store
from ..store.streams import StreamGapError
from . import metrics
from .learner import EVENTS_PER_ROUND, IncompatibleCheckpointError, Learner, StepReport
from .lease import Lease
from .live import LiveQuality
from .publisher import Publisher
from .refits import Refits
from .settings import TrainingSettings

_POLL_SECONDS = 0.1
_ROUND_SECONDS = 0.4  # Under steady traffic, a delta is published at most this often.
_SNAPSHOT_AFTER_BYTES = 64 * 2**20  # Of deltas, all of which a starting server must read.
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
        self._live = LiveQuality(np.random.default_rng(settings.seed))
        self._begin_anew()

    def run(self) -> None:
        try:
            self.resume()
            while not self._stop.is_set():
                started = time.monotonic()
                pause = _ROUND_SECONDS if self.step() else _POLL_SECONDS
                self._stop.wait(started + pause - time.monotonic())
        except _StoppedError:
            return
        if self._unsaved:
            self._save_checkpoint()

    def step(self) -> bool:
        """Do the next piece of work, if there is any."""
        heads = self._store.streams.heads()
        backlog = int((heads - self._positions).sum())
        items_changed = self._store.items.version(self._catalogue_version) > self._catalogue_version
        if self._refits.is_due(int(self._positions.sum()), backlog):
            self._refit()
        elif backlog or items_changed:
            self._learn_from_streams(heads)
        else:
            self._lease.report("idle")
            metrics.EVENTS_PER_SECOND.set(0)
        if self._unsaved and time.monotonic() - self._saved_at > self._settings.checkpoint_seconds:
            self._publish_snapshot()  # Carries the small moves that no delta had room for.
            self._save_checkpoint()
        return bool(backlog or items_changed)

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
        self._publish_snapshot()
        log.info("Resumed from checkpoint %d on %s.", version, self._learner.device)

    def _begin_anew(self) -> None:
        self._learner = Learner(self._settings, on_step=self._count_step)
        self._publisher = Publisher(self._learner, self._store.models.head().version)
        self._refits = Refits()
        self._positions: Ints = np.zeros(PARTITIONS, np.int64)
        self._catalogue_version = 0
        self._delta_bytes = self._snapshot_bytes = 0
        self._unsaved, self._saved_at = False, time.monotonic()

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
        if self._refits.is_due(int(self._positions.sum()), backlog=0):
            return  # Nothing is published, so whoever waits for this import waits for the fit.
        first_new = self._learner.memory.size
        self._learner.learn(events)
        self._score_served_model(first_new)  # Before it is given what was just learned.
        self._positions, self._unsaved = positions, True
        self._publish()
        metrics.EVENTS_PER_SECOND.set(len(streamed) / (time.monotonic() - started))

    def _score_served_model(self, first_new: int) -> None:
        if self._publisher.model and first_new < self._learner.memory.size:
            self._live.score(self._publisher.model, self._learner.memory, first_new)
            scored, ndcg, trending = self._live.quality()
            self._store.models.update_head(
                self._lease.holder, live_scored=scored, live_ndcg=ndcg, trending_ndcg=trending
            )

    def _refit(self) -> None:
        self._lease.report("fitting")
        self._wait_for_lull()
        heads = self._store.streams.heads()
        started, nothing_learned = time.monotonic(), not self._store.models.head().checkpoint
        self._begin_anew()
        self._describe_items()
        self._learner.remember(self._positive(self._store.histories.scan(heads)))
        if nothing_learned:
            self._publish_snapshot()  # Untrained, it ranks by trend, which is a fair start.
        self._learner.fit()
        self._positions, self._refits = heads, Refits(fitted=int(heads.sum()))
        self._publisher = Publisher(self._learner, self._store.models.head().version)
        self._publish_snapshot()
        self._save_checkpoint()
        seconds = time.monotonic() - started
        metrics.FITS.inc()
        log.info("Fitted %d events in %.1f s on %s.", heads.sum(), seconds, self._learner.device)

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
        return Events(events.users, events.items, np.minimum(events.times, time.time()))

    def _publish(self) -> None:
        too_many_deltas = self._delta_bytes > max(_SNAPSHOT_AFTER_BYTES, self._snapshot_bytes)
        if self._publisher.model is None or too_many_deltas:
            self._publish_snapshot()
        else:
            delta = self._publisher.delta(self._positions, self._catalogue_version)
            self._delta_bytes += self._store.models.publish_delta(self._lease.holder, delta)

    def _publish_snapshot(self) -> None:
        snapshot = self._publisher.snapshot(self._positions, self._catalogue_version)
        self._snapshot_bytes = self._store.models.publish_snapshot(self._lease.holder, snapshot)
        self._delta_bytes = 0

    def _save_checkpoint(self) -> None:
        checkpoint = self._learner.state() | {
            "positions": self._positions,
            "refits": np.array([self._refits.fitted, self._refits.mistaught]),
        }
        version = self._store.models.head().version
        self._store.models.publish_checkpoint(self._lease.holder, version, checkpoint)
        self._store.streams.trim(self._positions)
        self._unsaved, self._saved_at = False, time.monotonic()

    def _count_step(self, report: StepReport) -> None:
        metrics.LOSS.set(report.loss)
        metrics.EXAMPLES.inc(report.examples)
        if report.fitting and self._stop.is_set():
            raise _StoppedError
