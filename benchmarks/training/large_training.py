"""Training at a million items: the cost of a step, and quality against the baselines."""

import argparse
import itertools
import time
from dataclasses import replace

import numpy as np

from benchmarks.common.generated import generated
from benchmarks.common.shops import SIZES
from tiderank.evaluation import splits
from tiderank.evaluation.evaluate import baselines
from tiderank.evaluation.log import Log
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.training.backend import CPU, REFERENCE, Backend
from tiderank.training.checks import choose_backend
from tiderank.training.data import schedule
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings

ROUNDS, STEPS = 9, 20
TESTED_EVENTS, CASES = 20_000, 4000


def report_steps() -> None:
    settings = TrainingSettings(device="cpu")
    choose_backend(settings)  # Sets the threads.
    batch, learners = CPU.sizes(settings).batch, {}

    def add(label: str, name: str, backend: Backend) -> None:
        log, learner = generated(*SIZES[name]), Learner(settings, backend)
        learner.describe(log.catalogue)
        learner.remember(log.events)
        learners[label] = (
            learner,
            schedule.passes(len(log.events), 1, batch, np.random.default_rng(0)),
        )

    add("100,000 items", "100k", CPU)
    add("1,000,000 items", "1m", CPU)
    add("100,000 items, in fp32", "100k", replace(CPU, products=REFERENCE.products))
    add("100,000 items, plain kernels", "100k", replace(CPU, compiled=False))
    seconds = np.empty((len(learners), ROUNDS))
    for turn, (row, (learner, batches)) in itertools.product(
        range(ROUNDS), enumerate(learners.values())
    ):
        started = time.perf_counter()
        for examples in itertools.islice(batches, STEPS):
            learner.step(examples)
        seconds[row, turn] = (time.perf_counter() - started) / STEPS
    print(f"| a step of {batch} events | ms | ratio |")
    for label, own in zip(learners, seconds, strict=True):
        print(f"| {label} | {1000 * np.median(own):.1f} | {np.median(own / seconds[0]):.2f} |")


def newest_events(log: Log, count: int = TESTED_EVENTS) -> splits.Split:
    """As a replay with one window: a sample of the log's last events, after a fit on the rest."""
    cut = len(log.events) - count
    positions = cut + np.random.default_rng(0).permutation(count)[:CASES]
    only = splits.Round(positions, list(log.events.items[positions, None]), log.events[:0])
    return splits.Split("replay", log, log.events[:cut], len(log.catalogue), [only])


def generated_split(name: str, seed: int) -> splits.Split:
    log = generated(*SIZES[name], seed)
    pairs = log.events.users << 32 | log.events.items
    return newest_events(log[np.sort(np.unique(pairs, return_index=True)[1])])


def report_quality(name: str, passes: int, seed: int) -> None:
    split = generated_split(name, seed)
    print(f"\n| {name}, {len(split.fit):,} events | NDCG@10 | seconds |")
    ours = Tiderank(TrainingSettings(max_passes=passes), split.log)
    for label, method in (baselines(split) | {"tiderank": ours}).items():
        started, ndcg = time.perf_counter(), figures(score(method, split, 10))["ndcg"]
        print(f"| {label} | {ndcg} | {time.perf_counter() - started:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", default=["step", "quality"], choices=["step", "quality"]
    )
    parser.add_argument("--size", default="1m", choices=SIZES, help="for quality")
    parser.add_argument("--passes", type=int, default=TrainingSettings().max_passes, help="at most")
    parser.add_argument("--seed", type=int, default=1, help="of the log; 0 is the one for tuning")
    options = parser.parse_args()
    if "step" in options.parts:
        report_steps()
    if "quality" in options.parts:
        report_quality(options.size, options.passes, options.seed)


if __name__ == "__main__":
    main()
