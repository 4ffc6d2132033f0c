"""Every list call through every interface, against an empty grpcio handler in the same run."""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import psutil

from benchmarks.common import shops
from benchmarks.common.load import CLIENT_CORE, SERVER_CORE, HttpLoad, Load, pin
from benchmarks.common.shops import Server
from benchmarks.serving import lone
from benchmarks.serving.cases import USERS, Case, cases, plain_requests
from benchmarks.serving.recall import recalls
from tiderank.protos.v1 import recommender_pb2 as pb

IN_FLIGHT, ROUND_SECONDS, BATCH, IDLE_SECONDS = 32, 0.8, 100, 10
PARTS = "rates", "recall", "baselines", "lone", "client"

Shares = dict[str, np.ndarray]  # By call, those of gRPC and HTTP.


@contextlib.contextmanager
def baselines(server: Server) -> Iterator[str]:
    """Yields their address. They share a core with the worker, and Redis one with the clients."""
    command = [sys.executable, "-m", "benchmarks.serving.plain_server", server.data_dir]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes) as plain:
        address = plain.stdout.readline().strip()
        pin(plain, SERVER_CORE), pin(server.child("worker"), SERVER_CORE)
        pin(server.child("redis"), CLIENT_CORE)
        yield address


def rates(loads: list[Load], rounds: int) -> np.ndarray:
    """A row for each load. They take turns, since the machine's speed drifts."""
    return np.array(
        [[own.calls_per_second(ROUND_SECONDS) for own in loads] for _ in range(rounds)]
    ).T


def report_rates(server: Server, baseline: str, by_name: dict[str, Case], rounds: int) -> Shares:
    empty, shares = Load(baseline, "Empty", plain_requests(), IN_FLIGHT), {}
    print("\n| call | gRPC, calls/s | / empty | HTTP, calls/s | / empty |")
    for name, case in by_name.items():
        by_grpc = Load(server.address, case.method, case.messages(), IN_FLIGHT)
        by_http = HttpLoad(server.url, f"/v1/{case.kind}", case.bodies, IN_FLIGHT)
        measured = rates([by_grpc, empty, by_http], rounds)
        shares[name] = np.median(measured[::2] / measured[1], axis=1)
        pairs = zip(np.median(measured[::2], axis=1), shares[name], strict=True)
        print(f"| {name} | {' | '.join(f'{a:,.0f} | {b:.3f}' for a, b in pairs)} |", flush=True)
    return shares


def report_baselines(server: Server, baseline: str, rounds: int) -> None:
    requests = plain_requests()
    batches = [requests[n : n + BATCH] for n in range(0, USERS, BATCH)]
    batches = [pb.BatchRecommendRequest(requests=own) for own in batches]
    loads = [
        Load(baseline, "Recommend", requests, 8),  # More would only take longer.
        Load(server.address, "Recommend", requests, IN_FLIGHT),
        Load(baseline, "Empty", requests, IN_FLIGHT),
        Load(server.address, "BatchRecommend", batches, 4),
    ]
    plain, ours, empty, batched = rates(loads, rounds)
    print(f"\nThe empty handler: {np.median(empty):,.0f} calls/s")
    print(f"Recommend / the plain server: {np.median(ours / plain):.1f}")
    print(f"BatchRecommend's lists / empty: {np.median(BATCH * batched / empty):.2f}")
    print(f"The worker holds {server.child('worker').memory_info().rss / 1e6:,.0f} MB")
    processes = [server.process, *server.process.children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(IDLE_SECONDS)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    print(f"Idle, all processes use {used / IDLE_SECONDS:.1%} of a core")


def plot(by_data: dict[str, Shares], path: Path) -> None:
    size = 2 + 2.6 * len(by_data), 5
    figure, (row,) = plt.subplots(
        1, len(by_data), figsize=size, sharex=True, sharey=True, squeeze=False, layout="tight"
    )
    for axes, (name, shares) in zip(row, by_data.items(), strict=True):
        places, widths = np.arange(len(shares)), np.array([*shares.values()]).T
        axes.barh(places - 0.2, widths[0], 0.4, label="gRPC")
        axes.barh(places + 0.2, widths[1], 0.4, label="HTTP")
        axes.set_yticks(places, [*shares])
        axes.set(title=f"{name} items" if name in shops.SIZES else name)
    row[0].invert_yaxis()
    row[-1].legend(frameon=False)
    figure.supxlabel("calls a second, as a share of an empty grpcio handler's", size="medium")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=shops.SIZES, choices=[*shops.SIZES, "gowalla"])
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--calls", nargs="+", default=[""], help="those whose names contain these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keeps the trained servers for the next run")
    parser.add_argument("--plot", type=Path)
    options, shares = parser.parse_args(), {}
    for name in options.data:
        with shops.trained(name, options.folder) as server, baselines(server) as baseline:
            print(f"\n# {name}")
            by_name = {n: c for n, c in cases(server).items() if any(w in n for w in options.calls)}
            if "rates" in options.parts:
                shares[name] = report_rates(server, baseline, by_name, options.rounds)
            if "baselines" in options.parts:
                report_baselines(server, baseline, options.rounds)
            if "lone" in options.parts:
                lone.report_latencies(server, baseline, by_name, options.rounds)
            if "client" in options.parts:
                lone.report_client(server, options.rounds)
                lone.report_commands(server, options.rounds)
            if "recall" in options.parts:
                rows = (f"| {n} | {own:.4f} |" for n, own in recalls(server, by_name).items())
                print("\n| call | recall |", *rows, sep="\n")
    if options.plot:
        plot(shares, options.plot)


if __name__ == "__main__":
    main()
