"""A whole fit on one rank and on several, each with a core of its own: seconds and quality."""

import argparse
import os
import subprocess
import sys
import time

import numpy as np

from benchmarks.common import datasets
from benchmarks.common.generated import generated
from tiderank.core.events import Events
from tiderank.evaluation import splits
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.training.learner import StepReport
from tiderank.training.ranks import Ranks, joined
from tiderank.training.settings import TrainingSettings

NAMES = ["beauty", "online-retail", "generated"]
TESTED_EVENTS, CASES = 20_000, 4000


class _Timed(Tiderank):
    def __init__(self, settings: TrainingSettings, split: splits.Split, ranks: Ranks) -> None:
        super().__init__(settings, split.log, on_step=self._note_step, ranks=ranks)
        self.steps, self.seconds, self.cpu_seconds, self.shared_seconds = 0, 0.0, 0.0, 0.0

    def fit(self, events: Events, item_count: int) -> None:
        self.learner.ranks.gather(None)  # So that all start together.
        self._started, cpu_started = time.perf_counter(), time.process_time()
        super().fit(events, item_count)
        self.seconds = time.perf_counter() - self._started
        self.cpu_seconds = time.process_time() - cpu_started

    def _note_step(self, _: StepReport) -> None:
        if not self.ranker.log.size:  # The ranker gets its first events after the passes.
            self.steps += 1
            self.shared_seconds = time.perf_counter() - self._started


def split_of(name: str, options: argparse.Namespace) -> splits.Split:
    """One round, so that only the fit is judged. A dated log is tested on its last events."""
    if name == "beauty":
        return datasets.split(name)
    if name == "generated":
        log = generated(options.items, options.users, seed=1)
        log = log[np.sort(np.unique(log.events.users << 32 | log.events.items, True)[1])]
    else:
        log = datasets.load(name, repeats=True)
    cut = len(log.events) - TESTED_EVENTS
    positions = cut + np.random.default_rng(0).permutation(np.flatnonzero(log.wanted[cut:]))[:CASES]
    only = splits.Round(positions, list(log.events.items[positions, None]), log.events[:0])
    return splits.Split("replay", log, log.events[:cut], len(log.item_ids), [only])


def run_rank(name: str, options: argparse.Namespace) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(os.environ["LOCAL_RANK"])]])
    settings = TrainingSettings(device="cpu", max_passes=options.passes, seed=options.seed)
    split = split_of(name, options)
    with joined("cpu") as ranks:
        # Compiling the ranker's kernels is no part of a fit.
        small = generated(500, 100)
        Tiderank(settings.model_copy(update={"max_passes": 1}), small).fit(small.events, 500)
        method = _Timed(settings, split, ranks)
        if not ranks.is_first:
            method.fit(split.fit, split.known_items)
            return
        ndcg = figures(score(method, split, 10))["ndcg"]
    seconds = method.seconds, method.seconds - method.shared_seconds, method.cpu_seconds
    cells = name, ranks.count, method.steps, *(f"{own:.1f}" for own in seconds), ndcg
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--ranks", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--items", type=int, default=100_000, help="in the generated log")
    parser.add_argument("--users", type=int, default=20_000, help="in the generated log")
    parser.add_argument("--passes", type=int, default=TrainingSettings().max_passes, help="at most")
    parser.add_argument("--seed", type=int, default=0, help="of the fit")
    options = parser.parse_args()
    if "LOCAL_RANK" in os.environ:
        run_rank(options.data[0], options)
        return
    if max(options.ranks) > len(os.sched_getaffinity(0)):
        parser.error("each rank needs a core")
    print("| data | ranks | steps a rank | seconds | after the passes | CPU seconds | NDCG@10 |")
    for name in options.data:
        for count in options.ranks:
            torchrun = sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"
            here = "--standalone", "--local-addr=127.0.0.1"
            this = "-m", "--", "benchmarks.training.ranks", *sys.argv[1:], "--data", name
            sys.stdout.flush()
            environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
            subprocess.run([*torchrun, *here, *this], env=environment, check=True)


if __name__ == "__main__":
    main()
