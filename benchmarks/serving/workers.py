"""Calls per second and memory with one worker and with several, at 100,000 items."""

import argparse
import contextlib
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import shops
from benchmarks.common.load import Load
from benchmarks.common.shops import Server
from benchmarks.serving.cases import plain_requests

NAME = "100k"
# Linux deals connections out by a hash, so a few would fall unevenly.
CONNECTIONS, IN_FLIGHT = 16, 4
ROUNDS, ROUND_SECONDS, LEAD_IN_SECONDS = 7, 1.5, 3


def calls_per_second(loads: list[Load]) -> float:
    """After a lead-in, since idle workers may have come to share a core."""
    with ThreadPoolExecutor(len(loads)) as pool:
        list(pool.map(lambda load: load.run(LEAD_IN_SECONDS), loads))
        return sum(pool.map(lambda load: load.calls_per_second(ROUND_SECONDS, core=None), loads))


def megabytes_of_workers(server: Server) -> float:
    """A page that several map counts once."""
    return sum(worker.memory_full_info().pss for worker in server.children("worker")) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, help="keeps the trained server for the next run")
    options, requests = parser.parse_args(), plain_requests()
    shares = [requests[n::CONNECTIONS] for n in range(CONNECTIONS)]
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder, copy = options.folder or Path(scratch), Path(scratch) / "copy"
        with shops.trained(NAME, folder):
            pass
        shutil.copytree(folder / NAME, copy / NAME)
        servers = {
            count: stack.enter_context(shops.trained(NAME, own, "--workers", count))
            for count, own in ((1, folder), (options.workers, copy))
        }
        loads = [
            [Load(server.address, "Recommend", share, IN_FLIGHT) for share in shares]
            for server in servers.values()
        ]
        rates = np.array([list(map(calls_per_second, loads)) for _ in range(ROUNDS)]).T
        print("| workers | calls/s | ratio | MB of all workers |")
        for (count, server), own in zip(servers.items(), rates, strict=True):
            ratio, megabytes = np.median(own / rates[0]), megabytes_of_workers(server)
            print(f"| {count} | {np.median(own):,.0f} | {ratio:.2f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
