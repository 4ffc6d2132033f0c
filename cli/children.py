"""The entry point of the supervisor's children: the one place where their objects are built.

Each role imports what it needs only once it runs, so no process loads both torch and faiss.
"""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable

from ..ranking.treatments import Treatments
from ..store.connection import (
    IncompatibleStoreError,
    StoreError,
    StoreLoadingError,
    StoreReplacedError,
)
from ..store.files import UnreadableFileError
from ..store.store import Store
from . import private_redis
from .output import UserError, start_logging
from .settings import Settings

_REDIS_WAIT_SECONDS = 5
_BUILDER_POLL_SECONDS = 0.5
_BACKGROUND_NICENESS = 10

log = logging.getLogger("tiderank")

Ready = Callable[[], None]


def worker(settings: Settings, store: Store, ready: Ready, stop: threading.Event) -> None:
    from ..server.worker import serve

    grpc_address = settings.address(settings.grpc_port)
    serve(
        store,
        settings.search_device,
        settings.impression_days * 86_400,
        settings.host,
        grpc_address,
        settings.http_port,
        ready,
        stop,
    )


def exporter(settings: Settings, store: Store, ready: Ready, stop: threading.Event) -> None:
    """Serves the metrics of a machine that has no worker to do it."""
    from prometheus_client import CollectorRegistry, multiprocess, start_http_server

    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    start_http_server(settings.http_port, settings.host, registry)
    ready()
    stop.wait()


def trainer(settings: Settings, store: Store, ready: Ready, stop: threading.Event) -> None:
    os.nice(_BACKGROUND_NICENESS)
    from ..training.lease import Lease

    # The folder's lock makes this name unique, and a restart gets its own lease back at once.
    with Lease(store.models, f"{socket.gethostname()}:{settings.data_dir}") as lease:
        if lease.acquire(stop):
            from ..training.trainer import Trainer

            Trainer(store, settings, lease, stop).run()


def builder(settings: Settings, store: Store, ready: Ready, stop: threading.Event) -> None:
    os.nice(_BACKGROUND_NICENESS)
    from ..index.builder import Builder
    from ..index.checks import gpu_for_building
    from ..index.search import fill_on_cpu

    gpu, problem = gpu_for_building(settings.device)
    store.models.report_index_gpu(problem)
    index_builder = Builder(
        settings.index_seconds,
        lambda count: [
            store.types.past(records).history for records in store.histories.sample(count)
        ],
        store.models.publish_index,
        gpu.fill if gpu else fill_on_cpu,
    )
    model = None
    while not stop.wait(_BUILDER_POLL_SECONDS):
        store.items.version(0)  # Raises if Redis has lost its data.
        head = store.models.head()
        with contextlib.suppress(UnreadableFileError):  # The worker reports it.
            while newer := store.models.advance(model, head):
                model = newer
        if model:
            index_builder.keep_up_with(model)


def open_store(settings: Settings, stop: threading.Event) -> Store:
    give_up = time.monotonic() + _REDIS_WAIT_SECONDS
    while not stop.is_set():
        try:
            url = settings.redis_url or private_redis.URL
            return Store(
                url, settings.key_prefix, settings.models_url, Treatments(settings.event_weights)
            )
        except StoreLoadingError:
            give_up = time.monotonic() + _REDIS_WAIT_SECONDS
        except (IncompatibleStoreError, ValueError, ImportError) as error:
            raise UserError(f"Cannot open the store: {error}") from error
        except StoreError as error:
            if time.monotonic() > give_up:
                raise UserError(f"Cannot use Redis: {error}") from error
        stop.wait(0.05)
    sys.exit()


def exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main(role: str, report_to: int, log_level: int) -> None:
    start_logging(role, log_level)
    settings = Settings.model_validate_json(sys.stdin.readline())
    threading.Thread(target=exit_with_parent, daemon=True).start()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    os.set_blocking(report_to, False)  # Only the first report is read.

    def report(problem: str = "") -> None:
        with contextlib.suppress(OSError):
            os.write(report_to, f"{problem}\n".encode())

    run = {"worker": worker, "exporter": exporter, "trainer": trainer, "builder": builder}[role]
    try:
        run(settings, open_store(settings, stop), report, stop)
    except (UserError, StoreError, StoreReplacedError) as error:
        log.error("%s", error)
        report(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
