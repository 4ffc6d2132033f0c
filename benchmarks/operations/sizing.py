"""Bytes per event, user and item: the growth of each process as generated data arrives."""

import resource
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import redis

from tiderank.client import Event, Item
from tiderank.core.events import Events
from tiderank.store.steps import STREAM
from tiderank.training.backend import CPU
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from harness import Server, eventually

ITEMS, USERS, EVENTS = 100_000, 20_000, 400_000
ROLES = ("worker", "builder", "trainer")


def footprint(server: Server) -> np.ndarray:
    """With the streams trimmed, as a checkpoint leaves them."""
    with redis.Redis(unix_socket_path=str(server.data_dir / "redis/redis.sock")) as client:
        for key in client.keys(f"*:{STREAM}"):
            client.xtrim(key, 0, approximate=False)
        used = client.info("memory")["used_memory"]
    return np.array([used, *(server.child(role).memory_info().rss for role in ROLES)])


def trainer_bytes_per_event(count: int = 3_000_000) -> tuple[float, float]:
    """What its tensors hold, and the peak of the process while they are loaded."""
    rng, learner = np.random.default_rng(0), Learner(TrainingSettings(dimensions=4), CPU)
    before = psutil.Process().memory_info().rss
    users, items = rng.integers(0, count // 20, count), rng.integers(0, ITEMS, count)
    learner.remember(Events(users, items, 1.7e9 + np.arange(count)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 if psutil.LINUX else 1)
    owners = learner.buffer, learner.buffer.by_user, learner.buffer.by_item
    held = sum(getattr(value, "nbytes", 0) for owner in owners for value in vars(owner).values())
    return held / count, (peak - before) / count


def main() -> None:
    rng, users = np.random.default_rng(0), [str(uuid.uuid4()) for _ in range(USERS)]

    def events(owners: np.ndarray) -> list[Event]:
        items = rng.integers(0, ITEMS, len(owners))
        return [Event(users[user], f"sku-{item}") for user, item in zip(owners, items, strict=True)]

    def item(n: int) -> Item:
        title = " ".join(f"word{w}" for w in rng.integers(0, 5000, 5))
        return Item(
            f"sku-{n}",
            title,
            [f"tag-{t}" for t in rng.integers(0, 500, 3)],
            numbers={"price": 9.99},
        )

    def growth(write: Callable[[], object]) -> np.ndarray:
        before = footprint(server)
        write()
        return footprint(server) - before

    def add_items() -> None:
        server.client.upsert_items(map(item, range(ITEMS)))
        version = server.client.wait_until_learned().model_version
        eventually(
            lambda: server.client.status().index_version >= version, "the index is served", 120
        )
        time.sleep(1)

    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), "--index-seconds", 1) as server,
    ):
        eventually(lambda: server.client.status().training_state == "idle", "the trainer is up")
        per_item = growth(add_items) / ITEMS
        (trainer := server.child("trainer")).suspend()  # Its fit would hide what it keeps.
        per_user = growth(lambda: server.client.record_events(events(np.arange(USERS))))[0] / USERS
        per_event = (
            growth(lambda: server.client.record_events(events(rng.integers(0, USERS, EVENTS))))[0]
            / EVENTS
        )
        trainer.kill()
    print(
        "per item:",
        *(f"{name} {size:,.0f} B," for name, size in zip(("redis", *ROLES), per_item, strict=True)),
    )
    print(
        f"Redis: {per_user:.0f} B for a user's first event, and {per_event:.0f} B for each further"
    )
    print(
        "trainer: {:.0f} B per event, and {:.0f} B while it loads".format(
            *trainer_bytes_per_event()
        )
    )


if __name__ == "__main__":
    main()
