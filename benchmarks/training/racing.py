"""Seconds of training until a given quality, against LightFM, implicit ALS and RecTools' SASRec."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from lightfm import LightFM
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets
from tiderank.core.arrays import Floats
from tiderank.evaluation.baselines import interactions
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.splits import Case, Split
from tiderank.evaluation.summary import figures
from tiderank.training.learner import StepReport
from tiderank.training.settings import Tower, TrainingSettings

GOWALLA_GOAL = 0.149
_MOST_EPOCHS = 40
# Or SASRec would spend much of its time on page faults for its matrices of scores.
_KEPT_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}

Curve = Iterator[tuple[float, float]]  # Seconds of training, and the quality by then.
Judge = Callable[[Callable[[Sequence[Case]], Floats]], float]


class _Trained:
    def __init__(self, scores: Callable[[Sequence[Case]], Floats]) -> None:
        self.scores = scores

    def fit(self, *_: object) -> None:
        """It is judged as it stands."""


class _ReachedError(Exception):
    """Ends a fit."""


def judge_of(split: Split, metric: str, k: int) -> Judge:
    return lambda scores: figures(score(_Trained(scores), split, k))[metric].value


def tiderank(split: Split, judge: Judge, goal: float, tower: Tower, **settings: float) -> Curve:
    """An ordinary fit, judged after ever more steps. Loading the events counts as training."""
    points, steps, next_check = [], count(1), 1

    def on_step(_: StepReport) -> None:
        nonlocal started, next_check
        if next(steps) == next_check:
            method.publish()
            seconds, next_check = time.perf_counter() - started, int(next_check * 1.25) + 50
            points.append((seconds, judge(method.scores)))
            if points[-1][1] >= goal:
                raise _ReachedError
            started = time.perf_counter() - seconds

    started = time.perf_counter()
    method = Tiderank(TrainingSettings(**settings), split.log, tower, on_step)
    try:
        method.fit(split.fit, split.known_items)
    except _ReachedError:
        yield from points
    else:
        yield from (*points, (time.perf_counter() - started, judge(method.scores)))


def by_epochs(
    epoch: Callable[[], object], scores: Callable[[list[int]], Floats], judge: Judge
) -> Curve:
    seconds = 0.0
    for _ in range(_MOST_EPOCHS):
        started = time.perf_counter()
        epoch()
        seconds += time.perf_counter() - started
        yield seconds, judge(lambda cases: scores([case.user for case in cases]))


def until(curve: Curve, goal: float) -> list[tuple[float, float]]:
    points = []
    for point in curve:
        points.append(point)
        if point[1] >= goal:
            break
    return points


def gowalla(threads: int) -> tuple[float, dict[str, list[tuple[float, float]]]]:
    judge = judge_of(split := datasets.split("gowalla"), "recall", 20)
    matrix = sparse.csr_matrix(interactions([split.fit], split.known_items))
    warp = LightFM(64, loss="warp", max_sampled=100, random_state=0)
    with threadpool_limits(1, "blas"):  # As implicit asks, since it has threads of its own.
        als = AlternatingLeastSquares(
            64, 100, 100, iterations=1, num_threads=threads, random_state=0
        )

    def als_epoch() -> None:
        with threadpool_limits(1, "blas"):
            als.fit(matrix, show_progress=False)

    ours = datasets.GOWALLA | {"training_threads": threads}
    curves = {
        "Tiderank": tiderank(split, judge, GOWALLA_GOAL, "user", **ours),
        "implicit ALS": by_epochs(
            als_epoch, lambda users: als.user_factors[users] @ als.item_factors.T, judge
        ),
        "LightFM WARP": by_epochs(
            lambda: warp.fit_partial(matrix, num_threads=threads),
            lambda users: warp.user_embeddings[users] @ warp.item_embeddings.T + warp.item_biases,
            judge,
        ),
    }
    return GOWALLA_GOAL, {name: until(curve, GOWALLA_GOAL) for name, curve in curves.items()}


def beauty(threads: int, python: Path) -> tuple[float, dict[str, list[tuple[float, float]]]]:
    split = datasets.split("beauty")
    events, tests = split.log.events, split.rounds[0].positions
    before = events[~np.isin(np.arange(len(events)), tests)]
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        arrays = {"users": split.fit.users, "items": split.fit.items}
        arrays |= {"history_users": before.users, "history_items": before.items}
        np.savez(file.name, **arrays, tested=events.users[tests], targets=events.items[tests])
        command = [python, Path(__file__).with_name("sasrec.py"), file.name, str(threads)]
        lines = subprocess.check_output(command, text=True, env=os.environ | _KEPT_HEAP)
    theirs = [(float(s), float(ndcg)) for s, ndcg in map(str.split, lines.splitlines())]
    goal, judge = max(ndcg for _, ndcg in theirs), judge_of(split, "ndcg", 10)
    ours = tiderank(split, judge, goal, "history", training_threads=threads)
    return goal, {"Tiderank": list(ours), "SASRec": until(iter(theirs), goal)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["gowalla", "beauty"])
    parser.add_argument("--rectools-python", type=Path, default=sys.executable, help="for Beauty")
    parser.add_argument("--threads", type=int, default=1, help="for every method")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    if options.data == "gowalla":
        title, (goal, curves) = "Gowalla, Recall@20", gowalla(options.threads)
    else:
        title, (goal, curves) = "Beauty, NDCG@10", beauty(options.threads, options.rectools_python)
    figure, axes = plt.subplots(figsize=(6.4, 3.2), layout="tight")
    print(f"| {title} {goal:.4f} | seconds | / Tiderank | quality by then |")
    for name, points in curves.items():
        (seconds, quality), ours = points[-1], curves["Tiderank"][-1][0]
        print(f"| {name} | {seconds:.1f} | {seconds / ours:.2f} | {quality:.4f} |")
        axes.semilogx(*zip(*points, strict=True), marker=".", label=name)
    axes.axhline(goal, color="grey", linestyle=":")
    axes.set(title=title, xlabel="seconds of training")
    axes.legend(frameon=False)
    if options.plot:
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
