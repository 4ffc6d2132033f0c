"""The trainer's lease, which keeps a second trainer out and shows in status that one is alive."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Self

from ...store.connection import StoreError
from ...store.models import LEASE_SECONDS, LeaseHeldError, Models, Term

_RENEW_SECONDS = LEASE_SECONDS / 3

log = logging.getLogger(__name__)


class Lease:
    """`explain` turns the error that ends a trainer into text that the status may show."""

    def __init__(
        self, models: Models, holder: str, explain: Callable[[BaseException], str] = repr
    ) -> None:
        self.term = Term(0, holder)
        self._models = models
        self._explain = explain
        self._state = ""
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self.term.number:
            return
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(StoreError, LeaseHeldError):
            if error:
                self.report("failed", self._explain(error)[:500])
            self._models.release(self.term)

    def acquire(self, stop: threading.Event, on_standby: Callable[[], None] = lambda: None) -> bool:
        """Wait for the lease. False if told to stop first."""
        while not stop.is_set():
            try:
                self.term = self._models.acquire(self.term.holder)
            except LeaseHeldError:
                on_standby()
                stop.wait(1)
            else:
                self._renewer.start()
                self.report("starting")
                return True
        return False

    def report(self, state: str, error: str = "") -> None:
        if state != self._state:
            self._models.update(self.term, training_state=state, training_error=error)
            self._state = state

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            try:
                self._models.update(self.term)
            except StoreError as error:
                log.warning("The lease was not renewed: %s", error)
            except LeaseHeldError:
                self._state = ""  # So that the next report finds out, even in an idle trainer.
