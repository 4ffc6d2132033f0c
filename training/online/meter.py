"""Shows a fit's progress in the status and in the log."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Self

from ...core.progress import describe_fit
from ...store.connection import StoreError
from ...store.models import FitProgress, Models

_REPORT_SECONDS, _REPORTS_PER_LOG_LINE = 0.5, 20
_ESTIMATED_AFTER_SECONDS = 1

log = logging.getLogger(__name__)


class FitMeter:
    """Reports from a thread of its own, since some of a fit's steps are long."""

    def __init__(
        self, models: Models, check: Callable[[], None] = lambda: None, is_outside: bool = False
    ) -> None:
        """`check` runs with each note, and may raise to end the fit."""
        self._models = models
        self._check = check
        self._is_outside = is_outside
        self._progress, self._noted_at = FitProgress("reading"), time.monotonic()
        self._seconds: dict[str, float] = defaultdict(float)  # By stage. Some take turns.
        self._is_over = threading.Event()
        self._reporter = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        self._reporter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._reporter.join()

    def note(self, stage: str, share: float) -> None:
        self._check()
        now, share = time.monotonic(), min(share, 1)
        self._seconds[self._progress.stage] += now - self._noted_at
        self._noted_at, seconds = now, self._seconds[stage]
        can_tell = share and seconds > _ESTIMATED_AFTER_SECONDS
        self._progress = FitProgress(stage, share, seconds * (1 / share - 1) if can_tell else 0)

    def _report(self) -> None:
        reports = 0
        while not self._is_over.is_set():
            self._send(self._progress)
            if (reports := reports + 1) % _REPORTS_PER_LOG_LINE == 0:
                log.info("Fit: %s.", describe_fit(*self._progress))
            self._is_over.wait(_REPORT_SECONDS)
        self._send(FitProgress())

    def _send(self, progress: FitProgress) -> None:
        with contextlib.suppress(StoreError):
            self._models.report_fit(self._is_outside, progress)
