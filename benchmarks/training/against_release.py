"""Training on one thread, against release 0.1.0: time to its NDCG@10, and the stream's rate.

The release is taken from git's history. Times are CPU seconds, and today's include the ranker.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.common import datasets
from benchmarks.common.generated import generated
from benchmarks.common.load import pin
from benchmarks.common.release import ROOT, unpack
from benchmarks.common.shops import SIZES
from benchmarks.training.large_training import generated_split, newest_events
from benchmarks.training.timing import Fit, Rates, timed_fit, timed_stream
from tiderank.core.events import Events
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.splits import Split
from tiderank.ranking.model import Model
from tiderank.training.deltas import NO_POSITIONS, DeltaMaker
from tiderank.training.learner import EVENTS_PER_ROUND
from tiderank.training.online.trainer import BEHIND_ROUND_SECONDS
from tiderank.training.settings import TrainingSettings

DATA = ("beauty", "online-retail", "100k", "1m")
STREAMED_EVENTS = 100 * EVENTS_PER_ROUND


class Release:
    """Runs the release's side in a process of its own."""

    def __init__(self, folder: Path, together: bool) -> None:
        unpack(folder)
        self._folder, self._together, self._cores = folder, together, os.sched_getaffinity(0)
        self._thread = ThreadPoolExecutor(1)
        if together:
            pin(psutil.Process(), min(self._cores))

    def start(self, part: str, split: Split) -> Future[list[float]]:
        """Unless the sides run together, it has finished by the time this returns."""
        (path := self._folder / "split.pickle").write_bytes(pickle.dumps(_plain(split)))
        running = self._thread.submit(self._run, part, path)
        if not self._together:
            running.result()
        return running

    def _run(self, part: str, path: Path) -> list[float]:
        if self._together:  # For this thread, from which the process inherits it.
            os.sched_setaffinity(0, {max(self._cores)})
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.training.release", part, path],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(self._folder), "OMP_NUM_THREADS": "1"},
            check=True,
            stdout=subprocess.PIPE,
        )
        return [float(figure) for figure in done.stdout.split()]


def _plain(split: Split) -> dict:
    """Without today's classes, which the release lacks."""
    log, (only,) = split.log, split.rounds
    events, fit = ((e.users, e.items, e.times, e.weights) for e in (log.events, split.fit))
    return {
        "events": events,
        "fit": fit,
        "items": [(item.number, item.item_id, item.title, item.tags) for item in log.catalogue],
        "item_ids": log.item_ids,
        "repeats": log.repeats,
        "known_items": split.known_items,
        "cases": (only.positions, only.targets),
    }


def split_for(name: str, validation: bool) -> Split:
    if name == "beauty":
        return datasets.split(name, validation)
    if name in SIZES:
        return generated_split(name, seed=0 if validation else 1)
    log = datasets.load(name, repeats=True)
    return newest_events(log[: len(log.events) // 2] if validation else log)


def today(split: Split, **settings: int) -> Tiderank:
    return Tiderank(TrainingSettings(device="cpu", training_threads=1, **settings), split.log)


def report_fit(release: Release, name: str, validation: bool) -> None:
    split = split_for(name, validation)
    running = release.start("fit", split)
    whole, fits = timed_fit(today(split), split), [timed_fit(today(split, max_passes=1), split)]
    theirs = Fit(*running.result())
    # A fit that scores what the default one does has stopped by itself, so more passes add nothing.
    while fits[-1].ndcg < theirs.ndcg and fits[-1].ndcg != whole.ndcg:
        fits.append(timed_fit(today(split, max_passes=len(fits) + 1), split))
    least = f"{_cells(fits[-1], theirs)} | {len(fits)}" if fits[-1].ndcg >= theirs.ndcg else "never"
    released = f"{theirs.ndcg:.4f} | {theirs.seconds:.1f}"
    print(f"| {name} | {released} | {_cells(whole, theirs)} | {least} |", flush=True)


def _cells(fit: Fit, theirs: Fit) -> str:
    return f"{fit.ndcg:.4f} | {fit.seconds:.1f} | {theirs.seconds / fit.seconds:.1f}"


def report_stream(release: Release) -> None:
    """After a fit of one pass on the earlier events."""
    log = generated(*SIZES["100k"])
    split = newest_events(log, STREAMED_EVENTS)
    running, ours = release.start("stream", split), today(split, max_passes=1)
    ours.fit(split.fit, split.known_items)
    delta_maker, ranker = DeltaMaker(ours.learner), ours.ranker
    ours.model = Model(ranker.added_to(delta_maker.snapshot(NO_POSITIONS, 0)(), is_snapshot=True))

    def publish(events: Events) -> None:
        draft = delta_maker.delta(NO_POSITIONS, 0)
        ranker.take_in(events, log.types, ours.model)
        ours.model = Model(ranker.added_to(draft(), is_snapshot=False), ours.model)

    rates = timed_stream(ours.learner, log.events[len(split.fit) :], publish, BEHIND_ROUND_SECONDS)
    print("\n| the stream, with replay | 0.1.0 | today | ratio |\n|---|---|---|---|")
    labels = "new events/s, retrieval alone", "with deltas and today's ranker", "ms for each delta"
    for label, theirs, own in zip(labels, Rates(*running.result()), rates, strict=True):
        print(f"| {label} | {theirs:,.0f} | {own:,.0f} | {own / theirs:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["fit", "stream"], choices=["fit", "stream"])
    parser.add_argument(
        "--data", nargs="+", default=["beauty", "online-retail", "1m"], choices=DATA, help="to fit"
    )
    parser.add_argument("--validation", action="store_true", help="use the splits for tuning")
    parser.add_argument("--together", action="store_true", help="run the sides on a core each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        release = Release(Path(folder), options.together)
        if "fit" in options.parts:
            print(
                "| data | 0.1.0: NDCG@10 | seconds | default fit: NDCG@10 | seconds | times sooner "
                "| shortest fit as good: NDCG@10 | seconds | times sooner | max_passes |"
            )
            print("|---" * 10 + "|", flush=True)
            for name in options.data:
                report_fit(release, name, options.validation)
        if "stream" in options.parts:
            report_stream(release)


if __name__ == "__main__":
    main()
