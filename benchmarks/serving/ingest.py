"""Events a second through gRPC and HTTP against a bare XADD, and Redis's bytes for each."""

import contextlib
import tempfile
import time
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import redis

from benchmarks.common import datasets, shops
from benchmarks.common.load import HttpLoad, Load
from benchmarks.common.shops import Server
from tiderank.client import Event, Item
from tiderank.protos.v1 import recommender_pb2 as pb

BATCH, ROUNDS, ROUND_SECONDS = 500, 7, 2
USERS, ITEMS = 20_000, 100_000
_MOST_PER_SECOND = 150_000  # Enough is made that no event is sent twice.


@contextlib.contextmanager
def untrained(*tiderank: object) -> Iterator[tuple[Server, redis.Redis]]:
    """Its private Redis syncs every write."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(
            Path(folder),
            command=[*(tiderank or [shops.TIDERANK]), "serve", "--data-dir", f"{folder}/data"],
        ) as server,
        redis.Redis(unix_socket_path=str(server.data_dir / "redis/redis.sock")) as client,
    ):
        shops.poll(lambda: server.client.status().training_state == "idle", "it is up")
        with shops.paused(server, "trainer"):
            yield server, client


def new_batches(rng: np.random.Generator) -> list[list[dict[str, str]]]:
    """Nearly every event of a batch has another user, which is the costly case."""
    count = _MOST_PER_SECOND * ROUND_SECONDS
    pairs = rng.integers(0, (USERS, ITEMS), (count, 2)).tolist()
    events = (
        {"user_id": f"user-{u}", "item_id": f"item-{i}", "event_id": str(uuid.uuid4())}
        for u, i in pairs
    )
    return [list(islice(events, BATCH)) for _ in range(count // BATCH)]


def xadd_rate(client: redis.Redis, batches: list[list[dict[str, str]]]) -> float:
    started = time.perf_counter()
    for batch in batches:
        pipeline = client.pipeline(transaction=False)
        for event in batch:
            pipeline.xadd("baseline", event)
        pipeline.execute()
    rate = len(batches) * BATCH / (time.perf_counter() - started)
    client.delete("baseline")
    return rate


def report_rates() -> None:
    rng, rounds = np.random.default_rng(0), []
    with untrained() as (server, client):
        server.client.upsert_items(Item(f"item-{n}") for n in range(ITEMS))
        for _ in range(ROUNDS):
            rates = []
            for in_flight in (1, 4):
                requests = [pb.RecordEventsRequest(events=batch) for batch in new_batches(rng)]
                load = Load(server.address, "RecordEvents", requests, in_flight)
                rates.append(BATCH * load.calls_per_second(ROUND_SECONDS, core=None))
            bodies = [{"events": batch} for batch in new_batches(rng)]
            load = HttpLoad(server.url, "/v1/events", bodies, in_flight=4)
            rates.append(BATCH * load.calls_per_second(ROUND_SECONDS, core=None))
            rounds.append([xadd_rate(client, new_batches(rng)), *rates])
        assert not server.metric("tiderank_events_total", outcome="duplicate")
    print(f"| batches of {BATCH} | events/s | / XADD | / four at a time |")
    labels = "pipelined XADD", "one call at a time", "four at a time", "four at a time, over HTTP"
    rates = np.array(rounds).T
    for label, own in zip(labels, rates, strict=True):
        ratios = (f"{np.median(own / other):.2f}" for other in rates[::2])
        print(f"| {label} | {np.median(own):,.0f} | {' | '.join(ratios)} |")


def report_bytes() -> None:
    log = datasets.load("movietweetings")
    columns = log.events.users.tolist(), log.events.items.tolist(), log.events.times.tolist()
    events = [
        Event(str(user), log.item_ids[item], time=at, event_id=str(uuid.uuid4()))
        for user, item, at in zip(*columns, strict=True)
    ]
    with untrained() as (server, client):
        server.client.upsert_items(map(Item, log.item_ids))
        before = client.info("memory")["used_memory"]
        server.client.record_events(events)
        store = shops.store_of(server.data_dir)
        store.streams.trim(store.streams.heads())
        used = client.info("memory")["used_memory"] - before
    print(f"MovieTweetings: {used / len(events):.0f} bytes of Redis for each event")


if __name__ == "__main__":
    report_rates()
    report_bytes()
