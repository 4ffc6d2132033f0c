"""While events arrive, at 100,000 items: the slowest calls, freshness, and the trainer's limit."""

import argparse
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import shops
from benchmarks.common.generated import DEPARTMENTS, generated
from benchmarks.common.load import Load
from benchmarks.common.shops import Server
from benchmarks.serving.cases import plain_requests
from tiderank.client import Client, Event, Filter, Item, Recommendations
from tiderank.protos.v1 import recommender_pb2 as pb

NAME = "100k"
EVENTS_PER_SECOND, BATCH = 1000, 50
ROUNDS, ROUND_SECONDS, REBUILD_SECONDS = 7, 15, 10
TRIALS, CROWD = 30, 200
OFFERED_RATES, OFFER_SECONDS = (4000, 8000, 12_000, 16_000), 10

_background = ThreadPoolExecutor(1)


def traffic(server: Server, rate: int, seconds: float, batch: int = BATCH) -> Load:
    """More events of the same users. They have no ids or times, so each is new."""
    events = generated(*shops.SIZES[NAME]).events
    chosen = np.random.default_rng().integers(0, len(events), (int(rate * seconds / batch), batch))
    pairs = np.stack([events.users[chosen], events.items[chosen]], axis=2).tolist()
    batches = ([{"user_id": f"user-{u}", "item_id": f"item-{i}"} for u, i in own] for own in pairs)
    return Load(
        server.address, "RecordEvents", (pb.RecordEventsRequest(events=b) for b in batches), 8
    )


def report_tail(server: Server) -> None:
    """A refit is ordered before each round of learning, unless one is still at work."""
    calls = Load(server.address, "Recommend", plain_requests())
    half = np.median([calls.calls_per_second(2, core=None) for _ in range(5)]) / 2
    events = traffic(server, EVENTS_PER_SECOND, ROUND_SECONDS)

    def milliseconds() -> np.ndarray:
        writing = _background.submit(events.run, ROUND_SECONDS, EVENTS_PER_SECOND / BATCH)
        latencies = calls.run(ROUND_SECONDS, half)[:, 1]
        writing.result()
        return 1000 * np.quantile(latencies, [0.5, 0.99])

    rounds, counted = [], ("index_rebuild_seconds_count", "trainer_examples_total")
    before = np.array([server.metric(f"tiderank_{name}") for name in counted])
    for _ in range(ROUNDS):
        with shops.paused(server, "trainer", "builder"):
            stopped = milliseconds()
        if server.client.wait_until_learned().training_state != "fitting":
            server.client.refit_model()
        rounds.append([stopped, milliseconds()])
        status = server.client.status()
        lag, state = status.pending_events, status.training_state
        print(f"  ms: {np.round(rounds[-1], 1).tolist()}; then {state}, {lag:,} events behind")
    rebuilds, examples = [server.metric(f"tiderank_{name}") for name in counted] - before
    stopped, running = np.array(rounds).transpose(1, 0, 2)
    print(f"{half:,.0f} calls/s; {rebuilds:.0f} rebuilds, and {examples:,.0f} examples learned")
    print("| | median ms | p99 ms | p99 / stopped |")
    for label, own in (("training stopped", stopped), ("learning and refitting", running)):
        cells = *np.median(own, axis=0), np.median(own[:, 1] / stopped[:, 1])
        print(f"| {label} | {' | '.join(f'{cell:.2f}' for cell in cells)} |")


def seconds_until_listed(item_id: str, ask: Callable[[], Recommendations]) -> float:
    started = time.perf_counter()
    while item_id not in ask().item_ids:
        if time.perf_counter() - started > 10:
            return np.inf
        time.sleep(0.02)
    return time.perf_counter() - started


def after_events(client: Client, brand: int) -> float:
    """A crowd takes the 100th of a brand's trending items, until it is in that list's top 10."""
    only = Filter([f"brand-{brand}"])
    item_id = client.trending(100, filter=only).item_ids[-1]
    client.record_events(Event(uuid.uuid4().hex, item_id) for _ in range(CROWD))
    return seconds_until_listed(item_id, partial(client.trending, 10, filter=only))


def after_a_new_item(client: Client, user: str, department: int) -> float:
    """Of a dozen new items, the one that has the tag of a visitor's items comes to lead."""
    tag = f"department-{department}"
    recent = client.trending(5, filter=Filter([tag])).item_ids
    others = [f"department-{(department + n) % DEPARTMENTS}" for n in range(1, 12)]
    items = [Item(uuid.uuid4().hex, tags=[own]) for own in (*others, tag)]  # It loses any tie.
    client.upsert_items(items)
    only = Filter(only_item_ids=[item.item_id for item in items])
    request = {"user_id": user, "k": 1, "recent_item_ids": recent, "filter": only}
    return seconds_until_listed(items[-1].item_id, partial(client.recommend, **request))


def report_freshness(server: Server, rate: int = EVENTS_PER_SECOND, refits: bool = False) -> None:
    """With refits, each is ordered as soon as the last has been swapped in."""
    seconds, rng = (3 + refits) * TRIALS, np.random.default_rng(0)
    events = traffic(server, rate, seconds)
    writing, delays = _background.submit(events.run, seconds, rate / BATCH), []
    for trial in range(TRIALS):
        if refits and server.client.status().training_state != "fitting":
            server.client.refit_model()
        time.sleep(rng.random())
        delays.append([after_events(server.client, trial)])
        time.sleep(rng.random())
        delays[-1].append(after_a_new_item(server.client, "visitor", trial))
    assert not writing.done(), "the traffic ended before the trials"
    writing.result()
    print(f"\n{server.metric('tiderank_trainer_fits_total'):.0f} fits have ended")
    print("| seconds from the acknowledgement | median | p95 | longest |")
    for label, own in zip(("events", "a new item"), np.array(delays).T, strict=True):
        median, slow = np.quantile(own, [0.5, 0.95], method="higher")
        print(f"| {label} | {median:.2f} | {slow:.2f} | {own.max():.2f} |")


def report_limit(server: Server) -> None:
    names = "trainer_lag_events", "trainer_unreplayed_events_total"
    print("\n| events/s offered | accepted | lag at the end | share without replay |")
    for rate in OFFERED_RATES:
        events = traffic(server, rate, OFFER_SECONDS, 500)
        before = server.metric(f"tiderank_{names[1]}")
        calls = events.run(OFFER_SECONDS, rate / 500)
        lag, shed = (server.metric(f"tiderank_{name}") for name in names)
        accepted = 500 * len(calls) / (calls.sum(axis=1).max() - calls[0, 0])
        share = min((shed - before) / (500 * len(calls) - lag), 1)  # The lag is of what is served.
        print(f"| {rate:,} | {accepted:,.0f} | {lag:,.0f} | {share:.0%} |", flush=True)
        server.client.wait_until_learned()


PARTS = {
    "tail": (report_tail, ["--index-seconds", REBUILD_SECONDS]),
    "freshness": (report_freshness, []),
    "refit": (partial(report_freshness, rate=500, refits=True), []),
    "limit": (report_limit, []),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--folder", type=Path, help="keeps the trained server for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        with shops.trained(NAME, folder):
            pass
        for part in options.parts:  # Each gets a copy, since it adds events.
            shutil.copytree(folder / NAME, Path(scratch) / part / NAME)
            report, flags = PARTS[part]
            with shops.trained(NAME, Path(scratch) / part, *flags) as server:
                report(server)


if __name__ == "__main__":
    main()
