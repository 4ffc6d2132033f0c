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
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.event_types import EventTypes
from ..store import durability
from ..store.connection import Connection, StoreError, StoreLoadingError, StoreReplacedError, reason
from ..store.files import FilesUnavailableError, UnreadableFileError
from ..store.models import LeaseHeldError
from ..store.nodes import IncompatibleStoreError
from ..store.store import Store
from . import private_redis
from .reporting import UserError, start_logging
from .settings import KEY_SETTINGS, REPLAY_FOLDER, SHARED_FOLDER, Settings

if TYPE_CHECKING:
    from ..server.worker import Listeners

_DAY_SECONDS = 86_400
_WORKER_TIMEOUT_SECONDS, _TIMEOUT_SECONDS = 2, 30  # For one reply from Redis.
_REDIS_WAIT_SECONDS = 5
_BUILDER_POLL_SECONDS = 0.5
_BACKGROUND_NICENESS = 10

log = logging.getLogger("tiderank")


@dataclass(frozen=True)
class Role:
    settings: Settings
    store: Store
    ready: Callable[[], None]
    stop: threading.Event
    redacted: Callable[[str], str]

    def worker(self) -> None:
        from ..server.upkeep import Upkeep
        from ..server.worker import serve

        settings = self.settings
        Upkeep(
            self.store,
            self.stop,
            impression_seconds=settings.impression_days * _DAY_SECONDS,
            retention_seconds=settings.retention_days * _DAY_SECONDS,
            rewrite_seconds=0 if settings.redis_url else settings.erasure_seconds / 2,
        ).start()
        serve(
            self.store,
            self._listeners(),
            settings.search_device,
            settings.events_only_items,
            self.ready,
            self.stop,
        )

    def exporter(self) -> None:
        """Serves the metrics of a machine that has no worker to do it."""
        from ..server.scrape import counters
        from ..server.worker import http_server

        with http_server([], counters(), self._listeners()):
            self.ready()
            self.stop.wait()

    def trainer(self) -> None:
        os.nice(_BACKGROUND_NICENESS)
        from ..training.online.lease import Lease
        from ..training.online.replay_file import ReplayFile

        settings = self.settings
        replay = ReplayFile(settings.data_dir / REPLAY_FOLDER, self.store)
        with Lease(
            self.store.models,
            self._name,
            lambda e: self.redacted(f"{type(e).__name__}: {reason(e)}"),
        ) as lease:
            # On a standby, that file would keep users who are deleted meanwhile.
            if lease.acquire(self.stop, on_standby=replay.clear):
                from ..training.online.trainer import Trainer

                purge_seconds = settings.erasure_seconds / 2
                Trainer(self.store, settings, lease, self.stop, replay, purge_seconds).run()

    def builder(self) -> None:
        os.nice(_BACKGROUND_NICENESS)
        from ..index.builder import Builder
        from ..index.checks import gpu_for_building
        from ..index.coding import nearest_on_cpu

        store, (gpu, problem) = self.store, gpu_for_building(self.settings.device)
        store.models.note(index_gpu_problem=problem)
        builder = Builder(
            self.settings.index_seconds,
            lambda count: [
                own.positives._replace(now=time.time())
                for own in store.user_histories.sample(count)
            ],
            store.models.publish_index,
            gpu.nearest if gpu else nearest_on_cpu,
        )
        model, complaints = None, 0
        while not self.stop.wait(_BUILDER_POLL_SECONDS):
            store.items.version(0)  # Raises if Redis has lost its data.
            manifest = store.models.manifest()
            if store.models.lease_holder() not in ("", self._name):  # On a standby machine.
                continue
            # The workers report these.
            with contextlib.suppress(UnreadableFileError, FilesUnavailableError):
                model = store.models.caught_up(model)
                if model:
                    builder.keep_up_with(model, is_wanted=manifest.unreadable_indexes > complaints)
                    complaints = manifest.unreadable_indexes

    @property
    def _name(self) -> str:
        """Names the lease's holder. Unique by the folder's lock, and stable across a restart."""
        return f"{socket.gethostname()}:{self.settings.data_dir}"

    def _listeners(self) -> "Listeners":
        from ..server.transport.access import Keys, Scope, Tls
        from ..server.worker import Listeners

        settings = self.settings
        keys = Keys(dict(zip(Scope, map(settings.keys_in, KEY_SETTINGS), strict=True)))
        tls = settings.tls_cert and settings.tls_key and Tls(settings.tls_cert, settings.tls_key)
        address, are_shared = settings.address(settings.grpc_port), settings.workers > 1
        return Listeners(settings.host, address, settings.http_port, keys, tls, are_shared)


def open_store(
    settings: Settings, timeout_seconds: float, shared_folder: Path | None = None
) -> Store:
    give_up = time.monotonic() + _REDIS_WAIT_SECONDS
    while True:
        try:
            connection = _connect(settings, timeout_seconds)
            return Store(
                connection, settings.models_url, EventTypes(settings.event_weights), shared_folder
            )
        except StoreLoadingError:
            give_up = time.monotonic() + _REDIS_WAIT_SECONDS
        except (IncompatibleStoreError, ValueError, ImportError) as error:
            raise UserError(f"Cannot open the store: {error}") from error
        except StoreError as error:
            if time.monotonic() > give_up:
                raise UserError(f"Cannot use Redis: {error}") from error
        time.sleep(0.05)


def _connect(settings: Settings, timeout_seconds: float) -> Connection:
    try:
        connection = Connection(
            settings.redis_url or private_redis.URL, settings.key_prefix, timeout_seconds
        )
    except (ValueError, TypeError):  # Their text may quote a part of the password.
        raise UserError(
            "redis_url cannot be read. Percent-encode any / ? # or @ in its password."
        ) from None
    durability.check(connection, settings.allow_volatile_redis)
    return connection


def exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main(role: str, report_to: int, log_level: int) -> None:
    settings = Settings.model_validate_json(sys.stdin.readline())
    redacted = start_logging(role, log_level, settings.secrets()).redacted
    threading.Thread(target=exit_with_parent, daemon=True).start()
    stop = threading.Event()
    os.set_blocking(report_to, False)  # Only the reports of the first start are read.

    def report(problem: str = "") -> None:
        with contextlib.suppress(OSError):
            os.write(report_to, f"{problem}\n".encode())

    try:
        timeout_seconds = _WORKER_TIMEOUT_SECONDS if role == "worker" else _TIMEOUT_SECONDS
        is_one_of_many = role == "worker" and settings.workers > 1
        shared_folder = settings.data_dir / SHARED_FOLDER if is_one_of_many else None
        store = open_store(settings, timeout_seconds, shared_folder)
        # Up to here SIGTERM may simply kill the process: even a migration is safe to interrupt.
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
        getattr(Role(settings, store, report, stop, redacted), role)()
    except (
        UserError,
        StoreError,
        StoreReplacedError,
        LeaseHeldError,
        FilesUnavailableError,
    ) as error:
        log.error("%s", reason(error))
        report(redacted(reason(error)))
        sys.exit(1)
    except Exception:
        log.exception("The %s failed.", role)
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
