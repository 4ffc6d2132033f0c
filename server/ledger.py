"""Counts scenarios' lists and the events that quote them, and writes that out in the background."""

import logging
import secrets
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Self

from ..experiments.experiment import Experiment
from ..experiments.tally import Exposure, revenue_of
from ..store.connection import StoreError
from ..store.store import Store
from . import metrics

FLUSH_SECONDS = 0.5  # A worker that is killed loses what it counted in the last this long.
_MOST_WAITING = 100_000  # Users of one experiment, while Redis takes no writes.
_TOTALS = {"click": "clicks", "purchase": "purchases", "refund": "refunds"}

log = logging.getLogger(__name__)


@dataclass
class _Batch:
    name: str = field(default_factory=lambda: secrets.token_hex(4))
    totals: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    exposures: dict[str, dict[str, Exposure]] = field(default_factory=dict)
    dropped: int = 0


class Ledger:
    """Writes from the start of a `with` block, and once more at its end."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._batch = _Batch()
        self._unsent: _Batch | None = None
        self._counting, self._flushing = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._is_failing = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_flushing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.flush()

    def count_list(self, scenario: str) -> None:
        metrics.count_scenario_list(scenario)
        with self._counting:
            self._batch.totals[scenario, "lists"] += 1

    def count_exposure(self, experiment: Experiment, user_id: str, new: Exposure) -> None:
        with self._counting:
            waiting = self._batch.exposures.setdefault(experiment.key, {})
            if old := waiting.get(user_id):
                waiting[user_id] = min(old, new)._replace(lists=old.lists + new.lists)
            elif len(waiting) < _MOST_WAITING:
                waiting[user_id] = new
            else:
                self._batch.dropped += 1

    def count_outcome(self, scenario: str, kind: str, value: float) -> None:
        revenue = revenue_of(kind, value)
        metrics.count_scenario_outcome(scenario, kind, revenue)
        with self._counting:
            self._batch.totals[scenario, _TOTALS[kind]] += 1
            self._batch.totals[scenario, "revenue"] += revenue

    def flush(self) -> None:
        """A batch that fails is kept, and sent again as it is, so that it counts only once."""
        with self._flushing:
            try:
                self._send()
                with self._counting:
                    self._unsent, self._batch = self._batch, _Batch()
                self._send()
                self._is_failing = False
            except StoreError as error:
                if not self._is_failing:
                    log.warning("Scenarios' counts are kept until Redis takes them: %s", error)
                self._is_failing = True

    def _send(self) -> None:
        if (batch := self._unsent) and (batch.totals or batch.exposures):
            self._store.participants.enrol(batch.name, batch.exposures)
            self._store.scenarios.add_totals(batch.name, batch.totals)
            if batch.dropped:
                log.warning("%d lists found no room, and are in no experiment.", batch.dropped)
        self._unsent = None

    def _keep_flushing(self) -> None:
        while not self._closed.wait(FLUSH_SECONDS):
            self.flush()
