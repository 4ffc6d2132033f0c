"""A fit in processes of its own, whose model the trainer then takes over."""

import contextlib
import logging
import os
import time
from typing import TYPE_CHECKING

from ..store.connection import StoreError, reason
from ..store.files import FilesUnavailableError
from ..store.store import Store
from .children import open_store
from .reporting import UserError, start_logging
from .settings import Settings

if TYPE_CHECKING:
    from ..training.online.generation import Generation

_TIMEOUT_SECONDS = 30

log = logging.getLogger("tiderank")


def fit_outside(settings: Settings) -> None:
    from ..training.checks import choose_backend
    from ..training.online.building import Builders
    from ..training.online.meter import FitMeter
    from ..training.passes import UnlikeRanksError
    from ..training.ranks import joined

    settings = settings.with_absolute_paths()
    redacted = start_logging("fit", logging.INFO, settings.secrets()).redacted
    if not settings.redis_url:
        if not settings.data_dir.is_dir():
            raise UserError(
                "Name a running server's --data-dir, or its --redis-url and --models-url."
            )
        os.chdir(settings.data_dir)  # The private Redis's address is relative to it.
    store, started = open_store(settings, _TIMEOUT_SECONDS), time.monotonic()
    with joined(settings.device) as ranks, contextlib.ExitStack() as stack:
        settings = settings.model_copy(update={"device": ranks.device})
        builders = Builders(store, settings, choose_backend(settings).backend, ranks)
        generation, meter = builders.empty(), FitMeter(store.models, is_outside=True)
        if ranks.is_first:
            stack.enter_context(meter)
        try:
            builders.fit(generation, ranks.share(store.streams.heads()), meter.note)
            if ranks.is_first:
                _hand_over(generation, store, time.monotonic() - started)
        except (UnlikeRanksError, StoreError, FilesUnavailableError) as error:
            raise UserError(f"The fit has failed: {redacted(reason(error))}.") from error


def _hand_over(generation: "Generation", store: Store, seconds: float) -> None:
    if not (events := generation.cascade.learner.buffer.size):
        raise UserError("There are no events to fit. Is the key_prefix that of the server?")
    store.models.offer_fit(generation.checkpoint()())
    log.info("Fitted %d events in %.1f s. The trainer takes it from here.", events, seconds)
