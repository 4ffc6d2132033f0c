"""Memory and stream length under steady load.

Stored events take memory by design, so a retention of five minutes holds their number level. What
still grows is a leak. Checkpoints and purges come five and thirty times as often as by default.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import redis
from matplotlib.figure import Figure

from tiderank.client import Event, Item
from tiderank.store.steps import STREAM

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from harness import Server

ROLES = ("worker", "trainer", "builder", "redis")
FLAGS = ("--retention-days", 5 / 1440, "--checkpoint-seconds", 60, "--erasure-seconds", 120)
ITEMS, USERS, TICKS_PER_SECOND, EVENTS_PER_TICK = 5000, 5000, 20, 3


def sample(server: Server) -> list[float]:
    with redis.Redis(unix_socket_path=str(server.data_dir / "redis/redis.sock")) as client:
        entries = sum(client.xlen(key) for key in client.keys(f"*:{STREAM}"))
    return [*(server.child(role).memory_info().rss / 2**20 for role in ROLES), entries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--plot", type=Path, default=Path("docs/plots/soak.png"))
    options, rng, rows, ticks = parser.parse_args(), random.Random(0), [], 0
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), *FLAGS) as server:
        server.client.upsert_items(Item(str(n), tags=[f"shelf-{n % 20}"]) for n in range(ITEMS))
        started, pids = time.monotonic(), [server.child(role).pid for role in ROLES]
        while (elapsed := time.monotonic() - started) < options.minutes * 60:
            user = rng.randrange(USERS)
            items = (
                int((ITEMS / 20) ** rng.random()) * 20 + user % 20 for _ in range(EVENTS_PER_TICK)
            )
            server.client.record_events(Event(str(user), str(item)) for item in items)
            server.client.recommend(str(user))
            if (ticks := ticks + 1) % (5 * TICKS_PER_SECOND) == 0:
                rows.append([elapsed / 60, *sample(server)])
            time.sleep(max(started + ticks / TICKS_PER_SECOND - time.monotonic(), 0))
        assert pids == [server.child(role).pid for role in ROLES], "a process was restarted"

    minutes, *series = np.array(rows).T
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    memory, streams = figure.subplots(1, 2)
    print(
        f"{ticks:,} lists and {ticks * EVENTS_PER_TICK:,} events\n| | second third | last third |"
    )
    for name, values in zip((*ROLES, "stream entries"), series, strict=True):
        (memory if name in ROLES else streams).plot(minutes, values, label=name)
        print(
            f"| {name} |",
            *(f"{np.median(third):,.0f} |" for third in np.array_split(values, 3)[1:]),
        )
    memory.set(xlabel="minutes", title="Resident memory, MiB", ylim=0)
    streams.set(xlabel="minutes", title="Entries in the streams", ylim=0)
    memory.legend(loc="center right")
    figure.savefig(options.plot, dpi=100)


if __name__ == "__main__":
    main()
