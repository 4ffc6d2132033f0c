"""Import, start-up and rebuild times, for ten times the items and for ten times the events."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from benchmarks.common import shops
from benchmarks.common.generated import USER_EVENTS, generated
from benchmarks.common.shops import Server
from tiderank.evaluation.log import Log

SIZES = ((100_000, 1_000_000), (1_000_000, 10_000_000))  # Items and events.


@contextlib.contextmanager
def timed(seconds: dict[str, float], label: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[label] = time.perf_counter() - started


def write_files(log: Log, folder: Path) -> None:
    tags = ["|".join(item.tags) for item in log.catalogue]
    csv.write_csv(pa.table({"item_id": log.item_ids, "tags": tags}), folder / "items.csv")
    items = pa.array(log.item_ids).take(log.events.items)
    columns = {"user_id": log.events.users, "item_id": items, "timestamp": log.events.times}
    csv.write_csv(pa.table(columns), folder / "events.csv")


def measure(items: int, events: int, folder: Path) -> dict[str, float]:
    """The trainer has started once its untrained preview, made from all events, is served."""
    write_files(generated(items, events // USER_EVENTS), folder)
    seconds: dict[str, float] = {}
    with Server(folder) as server, shops.paused(server, "trainer"):
        for kind in ("items", "events"):
            with timed(seconds, f"import {kind}"):
                shops.run("import", kind, folder / f"{kind}.csv", "--server", server.address)
    with timed(seconds, "start Redis and a worker"):
        server.start()
    with contextlib.ExitStack() as stack:
        stack.callback(server.stop)
        with timed(seconds, "start the trainer"):
            shops.poll(lambda: server.client.status().model_version, "a model is served")
        with shops.paused(server, "trainer"):
            shops.poll(lambda: server.client.status().index_version, "an index is served")
        seconds["build an index"] = server.metric("tiderank_index_rebuild_seconds_sum")
    return seconds


def main() -> None:
    results = []
    for items, events in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(items, events, Path(folder)))
    print("| seconds |", *(f"{i:,} items, {e:,} events |" for i, e in SIZES), "ratio |")
    for label, small in results[0].items():
        print(
            f"| {label} | {small:.1f} | {results[1][label]:.1f} | {results[1][label] / small:.1f} |"
        )


if __name__ == "__main__":
    main()
