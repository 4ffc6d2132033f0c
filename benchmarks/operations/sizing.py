"""Bytes per event, user and item: the growth of each process as generated data arrives."""

import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import redis

from tiderank.client import Event, Item
from tiderank.store.steps import STREAM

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


if __name__ == "__main__":
    main()
