"""Checks and writes what the trainer publishes, on a thread of its own so that training goes on."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np

from ...core.arrays import Tensors
from ...core.events import Events
from ...core.user_history import NumberedTypes
from ...ranking.model import Model, UnsoundModelError
from ...store.files import FilesUnavailableError, UnreadableFileError
from ...store.models import Term
from ...store.store import Store
from ..data.past import Past
from ..deltas import Draft
from ..ranker.learner import RankerLearner
from . import guard
from .live import LiveQuality, recent_cases, unlearned_cases
from .replay_file import ReplayFile

# A starting server must read every delta, and a running one must load each snapshot.
_SNAPSHOT_AFTER_BYTES, _SNAPSHOT_AFTER_ITS_SIZES = 64 * 2**20, 4
_OUTAGE_SECONDS, _RETRY_SECONDS = 60, 0.5

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


class PublishJob(NamedTuple):
    draft: Draft
    unfitted: int  # As in a `Delta`.
    is_snapshot: bool
    is_compared: bool  # Whether it must do about as well as the model in service.
    checkpoint: Callable[[], Tensors] | None
    past: Callable[[], Past] | None  # What the replay file should hold beside that checkpoint.
    # The ranker learns here, because it needs the model in service. That has not seen these events.
    ranker: RankerLearner
    events: Events
    types: NumberedTypes
    merges: Sequence[tuple[int, int]]


class Publisher:
    """Holds one job at a time. A failure is raised by the next call from the trainer."""

    def __init__(self, store: Store, term: Term, replay: ReplayFile) -> None:
        self._replay = replay
        self._store = store
        self._term = term
        self._thread = ThreadPoolExecutor(1, "publisher")
        self._sending: Future[None] | None = None
        self._served: Model | None = None
        self._live = LiveQuality()
        self._rng = np.random.default_rng(0)
        self._delta_bytes = self._snapshot_bytes = 0

    def is_empty(self) -> bool:
        if self._sending and self._sending.done():
            self.wait()
        return self._sending is None

    def wait(self) -> None:
        sending, self._sending = self._sending, None
        if sending:
            sending.result()

    def has_too_many_deltas(self) -> bool:
        return self._delta_bytes > max(
            _SNAPSHOT_AFTER_BYTES, _SNAPSHOT_AFTER_ITS_SIZES * self._snapshot_bytes
        )

    def send(self, job: PublishJob) -> None:
        self.wait()
        self._sending = self._thread.submit(self._send, job)

    def _send(self, job: PublishJob) -> None:
        models, ranker = self._store.models, job.ranker
        served, self._served = self._served, None  # A delta changes its rows, even if refused.
        if served is None and job.is_compared:
            with contextlib.suppress(UnreadableFileError, UnsoundModelError):
                served = patiently(models.caught_up, None)

        positions = ranker.log.add(job.events, job.types)
        ranker.log.merge_users(job.merges)
        if served and (cases := unlearned_cases(ranker.log, positions, served, self._rng)):
            scored, ndcg, trending = self._live.score(served, cases)
            models.update(self._term, live_scored=scored, live_ndcg=ndcg, trending_ndcg=trending)
        ranker.learn(positions, served)
        delta = ranker.added_to(replace(job.draft(), unfitted=job.unfitted), job.is_snapshot)

        recent = recent_cases(ranker.log, self._rng) if job.is_compared else ()
        regression = guard.RegressionCheck(served, recent)
        model = Model(delta, None if job.is_snapshot else served)  # Raises unless finite.
        regression.check(model)

        if job.is_snapshot:
            self._snapshot_bytes = patiently(models.publish_snapshot, self._term, delta)
            self._delta_bytes = 0
        else:
            self._delta_bytes += patiently(models.publish_delta, self._term, delta)
        self._served = model
        if job.checkpoint:
            checkpoint = job.checkpoint()
            if job.past:
                self._replay.write(delta.version, job.past())
            patiently(models.publish_checkpoint, self._term, delta.version, checkpoint)
            self._replay.clear(but=delta.version)
            self._store.streams.trim(checkpoint["positions"])


def patiently(
    call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Waits out a short outage of the model files. A long one fails the trainer, which shows."""
    give_up = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return call(*args, **kwargs)
        except FilesUnavailableError as error:
            if time.monotonic() > give_up:
                raise
            log.warning("Trying again: %s", error)
        time.sleep(_RETRY_SECONDS)
