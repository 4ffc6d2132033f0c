"""A real server that has been sent a generated log and has learned it."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import datasets
from benchmarks.common.generated import USER_EVENTS, generated
from tiderank.client import Event, Item
from tiderank.core.event_types import EventTypes
from tiderank.evaluation.log import Log
from tiderank.store.connection import Connection
from tiderank.store.store import Store

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from harness import TIDERANK, Server, eventually
from harness import redis_server as redis_server

# Items and users.
SIZES = {"1k": (1000, 20_000), "100k": (100_000, 20_000), "1m": (1_000_000, 100_000)}
HEAVY_USERS, HEAVY_EVENTS = 10, 10_000
_PASSES = 2  # Each takes minutes at a million items.
_LONGEST_FIT_SECONDS = 7200


def log_of(name: str) -> Log:
    """In a generated one, the users with negative numbers each have the events of 200 others."""
    if name == "gowalla":
        return (log := datasets.load(name))[~log.held_out]
    (items, users), merged = SIZES[name], HEAVY_EVENTS // USER_EVENTS
    log = generated(items, users + HEAVY_USERS * merged)
    numbers = log.events.users
    numbers[:] = np.where(numbers < users, numbers, -1 - (numbers - users) // merged)
    return log


def send_items(server: Server, log: Log) -> None:
    """A tenth are on sale, and prices run from 0 to 199."""
    server.client.upsert_items(
        Item(own.item_id, tags=[*own.tags, *["sale"] * (n % 10 == 0)], numbers={"price": n % 200})
        for n, own in enumerate(log.catalogue)
    )


def send_events(server: Server, log: Log) -> None:
    columns = log.events.users.tolist(), log.events.items.tolist(), log.events.times.tolist()
    server.client.record_events(
        Event(f"user-{user}", log.item_ids[item], time=at)
        for user, item, at in zip(*columns, strict=True)
    )


@contextlib.contextmanager
def trained(name: str, folder: Path | None, *flags: object) -> Iterator[Server]:
    """A folder keeps the trained server for the next run."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server((folder or Path(scratch)) / name, "--max-passes", _PASSES, *flags) as server,
    ):
        if not server.client.status().events:
            with paused(server, "trainer"):
                send_items(server, log := log_of(name))
                send_events(server, log)
        settle(server)
        os.sync()  # Or Redis would have to wait for a folder that has just been copied.
        yield server


def settle(server: Server) -> None:
    models = store_of(server.data_dir).models

    def is_settled() -> bool:
        status = server.client.status()
        # A worker keeps its old model and index while a new generation is being indexed.
        is_indexed = status.index_version == status.model_version == models.manifest().version
        return status.training_state == "idle" and not status.pending_events and is_indexed

    poll(is_settled, "all is learned and indexed")


def poll(condition: Callable[[], object], what: str) -> None:
    """Gently, since each status costs the server some work."""
    eventually(lambda: condition() or time.sleep(0.25), what, _LONGEST_FIT_SECONDS)


def run(*arguments: object, tiderank: Sequence[object] = (TIDERANK,)) -> None:
    subprocess.run([*map(str, (*tiderank, *arguments))], check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def paused(server: Server, *roles: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for child in map(server.child, roles):
            child.suspend()
            stack.callback(child.resume)
        yield


def store_of(data_dir: Path) -> Store:
    connection = Connection(f"unix://{data_dir}/redis/redis.sock", "tiderank")
    return Store(connection, str(data_dir / "models"), EventTypes({}))
