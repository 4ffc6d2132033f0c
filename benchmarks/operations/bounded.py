"""The trainer's peak memory and its restart, with ten times the events under one budget."""

import argparse
import contextlib
import re
import shutil
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import redis

from benchmarks.common import shops
from benchmarks.common.generated import USER_EVENTS, generated
from benchmarks.common.shops import Server, redis_server
from tiderank.client import Event
from tiderank.core.event_types import EventTypes
from tiderank.store.connection import Connection
from tiderank.store.histories import NewEvent
from tiderank.store.store import Store
from tiderank.training.memory import BYTES_PER_EVENT, OVERFLOW

ITEMS, RESTARTS = 100_000, 3
CASES = (2_000_000, 550), (2_000_000, 1100), (20_000_000, 1100)  # Stored events, and the budget.
_EVENTS_AT_ONCE = 20_000


def fill(url: str, count: int) -> None:
    """Through the store and user by user, which is faster than an import."""
    store = Store(Connection(url, "tiderank"), "memory://", EventTypes({}))
    log = generated(ITEMS, count // USER_EVENTS)
    store.items.upsert([{"item_id": own.item_id, "tags": [*own.tags]} for own in log.catalogue])
    events, view = log.events[np.argsort(log.events.users)], store.types.numbers(["view"])["view"]
    for start in range(0, count, _EVENTS_AT_ONCE):
        some = events[start : start + _EVENTS_AT_ONCE]
        rows = zip(some.users.tolist(), some.items.tolist(), some.times.tolist(), strict=True)
        store.histories.record(NewEvent(f"user-{u}", i, view, int(t * 1e6)) for u, i, t in rows)
    store.streams.trim(store.streams.heads())
    redis.from_url(url, socket_timeout=600).save()


@contextlib.contextmanager
def stored(folder: Path, scratch: Path, count: int) -> Iterator[str]:
    """A Redis with that many events, started from a copy."""
    if not (saved := folder / str(count) / "dump.rdb").exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        with redis_server(saved.parent, "--appendonly", "no") as url:
            fill(url, count)
    shutil.copy(saved, scratch)
    with redis_server(scratch, "--appendonly", "no") as url:
        yield url


def peak_mb(server: Server) -> float:
    status = Path(f"/proc/{server.child('trainer').pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def overflow(server: Server, budget_mb: float) -> None:
    """Enough traffic for the trainer to drop its oldest events, while a refit is under way."""
    count = int(1.1 * (OVERFLOW - 1) * budget_mb * 2**20 / BYTES_PER_EVENT)
    events = generated(ITEMS, count // USER_EVENTS).events
    pairs = zip(events.users.tolist(), events.items.tolist(), strict=True)
    server.client.refit_model()
    server.client.record_events(Event(f"new-{user}", f"item-{item}") for user, item in pairs)


def restart_seconds(server: Server) -> float:
    """From the kill until a new event is learned and served."""
    started = time.perf_counter()
    server.child("trainer").kill()
    server.client.record_events([Event(uuid.uuid4().hex, "item-0")])
    shops.poll(lambda: not server.client.status().pending_events, "it learns again")
    return time.perf_counter() - started


def measure(url: str, scratch: Path, budget_mb: float) -> tuple[float, float]:
    def rest() -> None:
        shops.poll(lambda: server.client.status().training_state == "idle", "it rests")

    flags = "--redis-url", url, "--allow-volatile-redis", "--event-memory-mb", budget_mb
    with Server(scratch, *flags, "--max-passes", 1) as server:
        shops.poll(lambda: server.client.list_models().current, "it has fitted")
        overflow(server, budget_mb)
        server.client.wait_until_learned()
        rest()
        peak = peak_mb(server)
        return peak, statistics.median(restart_seconds(server) for _ in range(RESTARTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the stored events for the next run")
    parser.add_argument("--cases", nargs="+", type=int, default=range(len(CASES)))
    options, rows = parser.parse_args(), []
    for count, budget_mb in (CASES[case] for case in options.cases):
        with (
            tempfile.TemporaryDirectory() as scratch,
            stored(options.folder or Path(scratch), Path(scratch), count) as url,
        ):
            peak, seconds = measure(url, Path(scratch), budget_mb)
            rows.append(f"| {count:,} | {budget_mb} | {peak:,.0f} | {seconds:.1f} |")
    print("| stored events | event_memory_mb | the trainer's peak, MiB | restart, seconds |")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
