"""One worker's lists per second, against an empty handler and a plain server, and their recall."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import shops
from benchmarks.common.generated import BRANDS, DEPARTMENTS
from benchmarks.common.load import CLIENT_CORE, SERVER_CORE, Load, pin
from benchmarks.common.shops import Server
from tiderank.core.catalogue import Catalogue, Filter
from tiderank.core.user_history import Seen
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub
from tiderank.ranking.arrange import Arrangement
from tiderank.ranking.layout import TERMS
from tiderank.ranking.pipeline import Request, Sources, recommend

USERS, CHECKED_LISTS, BATCH = 20_000, 500, 100
ROUNDS, ROUND_SECONDS, IDLE_SECONDS = 7, 1.5, 10
EMPTY, PLAIN, USUAL, BATCHED = "empty handler", "plain server", "Recommend", "BatchRecommend"

Requests = list[pb.RecommendRequest]


def cases(name: str) -> dict[str, Requests]:
    def requests(users: Iterable[int], tag: str = "", tags: int = 1) -> Requests:
        filters = [pb.Filter(all_tags=[f"{tag}-{n}"]) if tag else None for n in range(tags)]
        return [
            pb.RecommendRequest(user_id=f"user-{user}", filter=filters[place % tags])
            for place, user in enumerate(users)
        ]

    users = np.random.default_rng(0).permutation(USERS).tolist()
    if name == "gowalla":
        return {USUAL: requests(users)}
    return {
        USUAL: requests(users),
        "1% filter, a brand": requests(users, "brand", BRANDS),
        "1% filter, a department": requests(users, "department", DEPARTMENTS),
        "10,000 events": requests(range(-shops.HEAVY_USERS, 0)),
    }


def recalls(server: Server, by_case: dict[str, Requests]) -> dict[str, float]:
    """The share of each served top 10 that the same pipeline gives with an exact search."""
    store, catalogue = shops.store_of(server.data_dir), Catalogue()
    model, stub = store.models.caught_up(None), RecommenderStub(server.client._connection.channel)
    for _, item in store.items.changes(0):
        catalogue.put(item)
    found, rng = {}, np.random.default_rng()
    for case, requests in by_case.items():
        shares = []
        for request in requests[:CHECKED_LISTS]:
            (user,), _ = store.user_histories.read([request.user_id], [[Seen()]])
            history, seen = user.positives._replace(now=time.time()), user.seen([Seen()], 0)
            asked = Request(
                history, Arrangement(10), Filter(request.filter.all_tags), {"seen": seen}
            )
            (exact,) = recommend([asked], Sources(catalogue, model), history.now, rng)
            served = catalogue.known(item.item_id for item in stub.Recommend(request).items)
            shares.append(np.isin(served, exact.items).mean())
        found[case] = float(np.mean(shares))
    print(f"The ranker's open gates, by head: {model.ranker.is_open.tolist()}")
    raw = model.size * (model.width - TERMS) * 4
    print(f"{model.size:,} items, whose embeddings take {raw / 1e6:,.0f} MB")
    return found


def rates(server: Server, baseline: str, by_case: dict[str, Requests]) -> dict[str, np.ndarray]:
    """Lists per second in each round. The cases take turns, since the machine's speed drifts."""
    usual = by_case[USUAL]
    batches = (
        pb.BatchRecommendRequest(requests=usual[n : n + BATCH]) for n in range(0, USERS, BATCH)
    )
    loads = {
        PLAIN: Load(baseline, "Recommend", usual, in_flight=8),  # More would only take longer.
        BATCHED: Load(server.address, "BatchRecommend", batches, in_flight=4),
        EMPTY: Load(baseline, "Empty", usual),
    } | {case: Load(server.address, "Recommend", own) for case, own in by_case.items()}
    rounds = [
        [load.calls_per_second(ROUND_SECONDS) for load in loads.values()] for _ in range(ROUNDS)
    ]
    measured = dict(zip(loads, np.array(rounds).T, strict=True))
    return measured | {BATCHED: measured[BATCHED] * BATCH}


def idle_share_of_a_core(server: Server) -> float:
    processes = [server.process, *server.process.children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(IDLE_SECONDS)
    return (sum(sum(process.cpu_times()[:2]) for process in processes) - before) / IDLE_SECONDS


def measure(server: Server, name: str) -> None:
    by_case, worker = cases(name), server.child("worker")
    found = recalls(server, by_case)
    print(f"idle: {idle_share_of_a_core(server):.1%} of a core")
    command = [sys.executable, "-m", "benchmarks.serving.plain_server", server.data_dir]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes) as plain:
        address = plain.stdout.readline().strip()
        pin(plain, SERVER_CORE), pin(worker, SERVER_CORE), pin(server.child("redis"), CLIENT_CORE)
        measured = rates(server, address, by_case)
    print(f"worker: {worker.memory_info().rss / 1e6:,.0f} MB")
    print(f"\n| {name} | lists/s | / {EMPTY} | / {PLAIN} | / {USUAL} | recall |")
    for case, own in measured.items():
        ratios = (f"{np.median(own / measured[other]):.2f}" for other in (EMPTY, PLAIN, USUAL))
        recall = f"{found[case]:.3f}" if case in found else ""
        print(f"| {case} | {np.median(own):,.0f} | {' | '.join(ratios)} | {recall} |")


def main() -> None:
    names = ["gowalla", *shops.SIZES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=names, choices=names)
    parser.add_argument("--folder", type=Path, help="keeps the trained servers for the next run")
    options = parser.parse_args()
    for name in options.data:
        with shops.trained(name, options.folder) as server:
            measure(server, name)


if __name__ == "__main__":
    main()
