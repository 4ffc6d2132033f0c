"""A server worker: both front ends on one replica."""

import contextlib
import gc
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import uvicorn
from prometheus_client import CollectorRegistry

from ..store.store import Store
from . import cores, scrape
from .ledger import Ledger
from .replica import EventsOnly, Replica
from .transport.access import Keys, Tls
from .transport.calls import Call, calls
from .transport.grpc_front import DRAIN_SECONDS, GrpcFront
from .transport.http_connections import KEEP_ALIVE_SECONDS, timed_protocol
from .transport.http_front import http_app

_OBJECTS_PER_COLLECTION = 50_000  # More than a batch of calls or events keeps alive.


@dataclass(frozen=True)
class Listeners:
    """Where a process listens, and whom it lets in."""

    host: str
    grpc_address: str
    http_port: int
    keys: Keys
    tls: Tls | None
    are_shared: bool = False  # SO_REUSEPORT, for several workers. Off, no second server can bind.


def serve(
    store: Store,
    listeners: Listeners,
    search_device: str,
    events_only: EventsOnly,
    on_ready: Callable[[], None],
    stop: threading.Event,
) -> None:
    replica = Replica(store, search_device, events_only)
    replica.refresh()  # Before the ports open, so that a restart never serves an empty model.
    table = calls(store, replica, ledger := Ledger(store))
    gc.collect()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.freeze()  # Or every full collection would stop all calls to go through the catalogue.
    with (
        ledger,  # It closes last, when no call is left to count.
        contextlib.closing(
            GrpcFront(
                table, listeners.grpc_address, listeners.keys, listeners.tls, listeners.are_shared
            )
        ) as grpc_front,
        http_server(table, scrape.registry(store, replica), listeners),
    ):
        cores.keep_together(stop)
        on_ready()
        replica.follow(stop)
        grpc_front.drain()  # Both fronts drain at once.


@contextlib.contextmanager
def http_server(
    table: list[Call], registry: CollectorRegistry, listeners: Listeners
) -> Iterator[int]:
    """Yields the port."""
    certificate, key = listeners.tls or (None, None)
    config = uvicorn.Config(
        http_app(table, registry, listeners.host, listeners.keys),
        http=timed_protocol(),
        lifespan="off",
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        loop="asyncio",
        log_level="error",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    server = uvicorn.Server(config)
    listener = socket.create_server(
        (listeners.host, listeners.http_port),
        family=socket.AF_INET6 if ":" in listeners.host else socket.AF_INET,
        reuse_port=listeners.are_shared,
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise OSError(f"cannot listen on port {listeners.http_port}")
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()
