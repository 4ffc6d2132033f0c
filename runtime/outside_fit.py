"""A fit in processes of its own, whose model the trainer then takes over."""

import contextlib
import logging
import os
import time

from .children import open_store
from .reporting import UserError, start_logging
from .settings import Settings

_TIMEOUT_SECONDS = 30

log = logging.getLogger("tiderank")


def fit_outside(settings: Settings) -> None:
    from ..training.checks import choose_backend
    from ..training.online.building import Builders
    from ..training.online.meter import FitMeter
    from ..training.ranks import joined

    settings = settings.with_absolute_paths()
    start_logging("fit", logging.INFO, settings.secrets())
    if not settings.redis_url:
        if not settings.data_dir.is_dir():
            raise UserError(
                "Name a running server's --data-dir, or its --redis-url and --models-url."
            )
        os.chdir(settings.data_dir)  # The private Redis's address is relative to it.
    store, started = open_store(settings, _TIMEOUT_SECONDS), time.monotonic()
    with joined(settings) as ranks, contextlib.ExitStack() as stack:
        builders = Builders(store, settings, choose_backend(settings).backend)
        generation, meter = builders.empty(), FitMeter(store.models, is_outside=True)
        if not ranks.own:
            stack.enter_context(meter)
        builders.fit(generation, ranks.share(store.streams.heads()), meter.note, ranks)
        if not ranks.own:
            store.models.offer_fit(generation.checkpoint()())
            events, seconds = generation.cascade.learner.buffer.size, time.monotonic() - started
            log.info("Fitted %d events in %.1f s. The trainer takes it from here.", events, seconds)
