"""A server worker: both front ends on one replica."""

import logging
import threading
from collections.abc import Callable

import uvicorn

from ..store.store import Store
from . import scrape
from .calls import calls
from .grpc_front import GrpcFront
from .http_front import http_app, is_loopback
from .replica import Replica
from .upkeep import keep_up

log = logging.getLogger(__name__)


def serve(
    store: Store,
    search_device: str,
    impression_seconds: float,
    host: str,
    grpc_address: str,
    http_port: int,
    on_ready: Callable[[], None],
    stop: threading.Event,
) -> None:
    if not is_loopback(host):
        log.warning("Whoever can reach %s can read and write: there is no authentication.", host)
    replica = Replica(store, search_device)
    replica.refresh()  # Before the ports open, so that a restart never serves an empty model.
    table = calls(store, replica)
    app = http_app(table, scrape.registry(store, replica), replica.catch_up, host)
    config = uvicorn.Config(
        app, host, http_port, lifespan="off", log_level="error", timeout_graceful_shutdown=5
    )
    http = uvicorn.Server(config)
    http_thread = threading.Thread(target=http.run, daemon=True)
    grpc_front = GrpcFront(table, grpc_address)
    try:
        http_thread.start()
        while not http.started:
            http_thread.join(0.01)
            if not http_thread.is_alive():
                raise OSError(f"cannot listen on port {http_port}")
        upkeep = store.users, impression_seconds, stop
        threading.Thread(target=keep_up, args=upkeep, daemon=True).start()
        on_ready()
        replica.follow(stop)
    finally:
        http.should_exit = True
        grpc_front.stop()
        http_thread.join()
