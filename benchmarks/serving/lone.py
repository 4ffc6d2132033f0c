"""What one caller waits for, through each interface."""

import time
from collections.abc import Callable, Sequence

import grpc
import numpy as np

from benchmarks.common import shops
from benchmarks.common.load import CLIENT_CORE, HttpLoad, Load
from benchmarks.common.shops import Server
from benchmarks.serving.cases import Case, plain_requests
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub

LONE_SECONDS, CALLS, BATCH = 0.3, 100, 1000


def report_latencies(server: Server, baseline: str, by_name: dict[str, Case], rounds: int) -> None:
    empty = Load(baseline, "Empty", plain_requests(), 1)
    print("\n| one at a time | gRPC, ms | / empty | HTTP, ms | / empty |")
    for name, case in by_name.items():
        doors = (
            Load(server.address, case.method, case.messages(), 1),
            empty,
            HttpLoad(server.url, f"/v1/{case.kind}", case.bodies, 1),
        )
        medians = np.array([[*map(_median_latency, doors)] for _ in range(rounds)]).T
        cells = (
            f"{1e3 * np.median(s):.2f} | {np.median(s / medians[1]):.1f}" for s in medians[::2]
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def report_client(server: Server, rounds: int) -> None:
    client, users = server.client, [request.user_id for request in plain_requests()[:BATCH]]
    items = client.trending(100).item_ids

    def batch() -> pb.BatchRecommendRequest:
        return pb.BatchRecommendRequest(requests=[{"user_id": user} for user in users])

    def each(call: Callable[[str], object], ids: Sequence[str]) -> Callable[[], object]:
        return lambda: [*map(call, ids[:CALLS])]

    with grpc.insecure_channel(server.address) as channel:
        stub = RecommenderStub(channel)
        pairs = {
            f"a batch of {BATCH:,} lists": (
                lambda: client.batch_recommend(users),
                lambda: stub.BatchRecommend(batch()),
            ),
            f"{CALLS} Recommend": (
                each(client.recommend, users),
                each(lambda user: stub.Recommend(pb.RecommendRequest(user_id=user)), users),
            ),
            f"{CALLS} SimilarItems": (
                each(client.similar_items, items),
                each(lambda item: stub.SimilarItems(pb.SimilarItemsRequest(item_id=item)), items),
            ),
            f"{CALLS} RankItems of 100": (
                each(lambda user: client.rank_items(user, items), users),
                each(
                    lambda u: stub.RankItems(pb.RankItemsRequest(user_id=u, item_ids=items)), users
                ),
            ),
        }
        print("\n| the Python client | ms | / the bare stub |")
        for name, pair in pairs.items():
            ours, bare = np.array([[*map(seconds, pair)] for _ in range(3 * rounds)]).T
            print(f"| {name} | {1e3 * np.median(ours):.0f} | {np.median(ours / bare):.2f} |")


def report_commands(server: Server, rounds: int) -> None:
    print("\n| the command line | seconds |")
    for words in (["recommend", "user-1"], ["status"]):
        command = [*words, "--server", server.address]
        taken = [seconds(shops.run, *command) for _ in range(rounds)]
        print(f"| {words[0]} | {np.median(taken):.2f} |")


def seconds(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def _median_latency(load: Load) -> float:
    return float(np.median(load.run(LONE_SECONDS, core=CLIENT_CORE)[:, 1]))
