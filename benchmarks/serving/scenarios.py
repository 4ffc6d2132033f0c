"""What a scenario costs a list, and what an experiment's report costs as its users grow."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import shops
from benchmarks.common.load import CLIENT_CORE, SERVER_CORE, Load, pin
from benchmarks.common.shops import Server
from tiderank.client import Event, Experiment, Filter, ListRules, Participant, Scenario, Variant
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.store import durability

USERS, ROUNDS, ROUND_SECONDS = 20_000, 5, 10  # A round is as long as the workers' upkeep period.
VARIANTS = Variant("a", 0.5), Variant("b", 0.5)
DAY_SECONDS = 86_400


def list_rates(server: Server) -> None:
    rules = ListRules(filter=Filter(no_tags=["brand-1"]))
    server.client.put_scenario("plain", rules)
    server.client.put_scenario("split", rules, VARIANTS)
    cases = {
        "rules in the request": {"filter": {"no_tags": ["brand-1"]}},
        "a scenario": {"scenario": "plain"},
        "an experiment": {"scenario": "split"},
    }
    users = [f"user-{n}" for n in np.random.default_rng(0).permutation(USERS)]
    pin(server.child("worker"), SERVER_CORE), pin(server.child("redis"), CLIENT_CORE)
    loads = [
        Load(server.address, "Recommend", (pb.RecommendRequest(user_id=u, **own) for u in users))
        for own in cases.values()
    ]

    def rate(load: Load) -> float:
        """Over the time until its bookkeeping is done, too."""
        started = time.perf_counter()
        count = len(load.run(ROUND_SECONDS, core=CLIENT_CORE))
        server.client.get_report("split")
        return count / (time.perf_counter() - started)

    rates = np.array([[*map(rate, loads)] for _ in range(ROUNDS)])
    print("| Recommend with | lists/s | ratio |")
    for case, own in zip(cases, rates.T, strict=True):
        print(f"| {case} | {np.median(own):,.0f} | {np.median(own / rates[:, 0]):.2f} |")
    for name in ("plain", "split"):
        server.client.delete_scenario(name)


def report_costs(server: Server, users: int) -> None:
    """A month, in which one user in twenty buys."""
    client, rng, start = server.client, np.random.default_rng(0), time.time() - 30 * DAY_SECONDS
    store = shops.store_of(server.data_dir)
    times = (start + rng.uniform(0, 29 * DAY_SECONDS, users)).tolist()
    client.record_events(
        Event(f"{n:036}", "tent", "purchase", times[n] + 60, value=rng.lognormal(3.5))
        for n in range(0, users, 20)
    )
    before = durability.memory(store.connection)[0]
    client.restore(
        scenarios=[Scenario("home", None, VARIANTS, [Experiment(1, VARIANTS, start)])],
        participants=(
            Participant("home", 1, f"{n:036}", "ab"[n // 20 % 2], at, 1)
            for n, at in enumerate(times)
        ),
    )
    while client.get_report("home").warnings:
        pass
    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        report = client.get_report("home")
        seconds.append(time.perf_counter() - started)
    assert sum(own.users for own in report.variants) == users
    size = (durability.memory(store.connection)[0] - before) / users
    print(f"| {users:,} | {1000 * np.median(seconds):.0f} ms | {size:.0f} B |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the trained server for the next run")
    with shops.trained("100k", parser.parse_args().folder) as server:
        list_rates(server)
    print("\n| users | a report | Redis's memory for each |")
    for users in (10_000, 100_000, 1_000_000):
        with (
            tempfile.TemporaryDirectory() as folder,
            Server(Path(folder)) as server,
            shops.paused(server, "trainer"),
        ):
            report_costs(server, users)


if __name__ == "__main__":
    main()
