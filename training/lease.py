"""The trainer's lease, which keeps a second trainer out and shows in status that one is alive."""

import contextlib
import logging
import threading
from typing import Self

from ..store.connection import StoreError
from ..store.models import LEASE_SECONDS, LeaseHeldError, Models

_RENEW_SECONDS = LEASE_SECONDS / 3

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, models: Models, holder: str) -> None:
        self.holder = holder
        self._models = models
        self._state = ""
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self._renewer.is_alive():
            return
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(StoreError, LeaseHeldError):
            if error:
                self.report("failed", f"{type(error).__name__}: {error}"[:500])
            self._models.release(self.holder)

    def acquire(self, stop: threading.Event) -> bool:
        """Wait for the lease. False if told to stop first."""
        while not stop.is_set():
            try:
                self.report("starting")
            except LeaseHeldError:
                stop.wait(1)
            else:
                self._renewer.start()
                return True
        return False

    def report(self, state: str, error: str = "") -> None:
        if state != self._state:
            self._models.update_head(self.holder, training_state=state, training_error=error)
            self._state = state

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            try:
                self._models.update_head(self.holder)
            except (StoreError, LeaseHeldError) as error:
                log.warning("The lease was not renewed: %s", error)
