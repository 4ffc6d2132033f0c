"""A worker's background jobs on the store. Any number of workers may run them at once."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..store import durability
from ..store.connection import StoreError
from ..store.deletions import Selection
from ..store.store import Store
from ..store.walks import Span
from .handlers.reports import finalise_due

_PERIOD_SECONDS = 10
_RETENTION_PERIOD_SECONDS = 3600
_PAUSE_SECONDS = 0.02  # Between the batches of a long job, to let requests through.
_FIRST_DATED_US = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Upkeep:
    store: Store
    stop: threading.Event
    impression_seconds: float
    retention_seconds: float  # 0 keeps events for ever.
    rewrite_seconds: float  # 0 if Redis's files are not ours to rewrite.

    def start(self) -> None:
        jobs: list[tuple[Callable[[], None], float]] = [
            (self.store.merges.finish_all, _PERIOD_SECONDS),
            (self._settle_experiments, _PERIOD_SECONDS),
            (self._expire_impressions, min(_PERIOD_SECONDS, self.impression_seconds)),
            (self._apply_retention, min(_RETENTION_PERIOD_SECONDS, self.retention_seconds / 4)),
            (self._rewrite_files, self.rewrite_seconds),
        ]
        for job in jobs:
            if job[1]:
                threading.Thread(target=self._repeat, args=job, daemon=True).start()

    def _repeat(self, job: Callable[[], None], period_seconds: float) -> None:
        while not self.stop.is_set():
            try:
                job()
            except StoreError as error:
                log.warning("Upkeep was left for later: %s", error)
                self.stop.wait(min(period_seconds, _PERIOD_SECONDS))
            else:
                self.stop.wait(period_seconds)

    def _settle_experiments(self) -> None:
        for _ in self.store.tallies.settling():
            if self.stop.wait(_PAUSE_SECONDS):
                return
        finalise_due(self.store)
        self.store.participants.sweep()

    def _expire_impressions(self) -> None:
        while self.store.deletions.expire_impressions(self.impression_seconds):
            if self.stop.wait(_PAUSE_SECONDS):
                return

    def _apply_retention(self) -> None:
        end_us = int((time.time() - self.retention_seconds) * 1e6)
        place, old = self.store.walks.start(), Selection(Span(_FIRST_DATED_US, end_us))
        while place and not self.stop.wait(_PAUSE_SECONDS):
            _, place = self.store.deletions.delete_page(place, old)

    def _rewrite_files(self) -> None:
        """After a deletion, and again once the trainer has trimmed the streams."""
        commands = self.store.models.commands()
        mark = commands.erasures + commands.erasures_purged
        mark += commands.users_deleted + commands.users_purged
        if mark > commands.erasures_rewritten:
            if durability.rewrite_files(self.store.connection):
                self.store.models.note(erasures_rewritten=mark)
            else:
                log.error("Redis could not rewrite its files, which still hold deleted events.")
