"""The paper's second claim: accuracy at the top of the list, for every objective.

Each objective gets three trials on a validation split. Its best is then run with three seeds on
the test split.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import datasets
from tiderank.evaluation import splits
from tiderank.evaluation.model import Retrieval, Tiderank
from tiderank.evaluation.scoring import score_all
from tiderank.evaluation.summary import figures
from tiderank.training.model.losses import ESTIMATORS
from tiderank.training.settings import Tower, TrainingSettings

EVENTS = 40_000  # The start of Online Retail, so that 78 runs take under half an hour on one core.
SMALL = {"dimensions": 64, "subset_size": 512, "training_threads": 1}
RATES = [{"learning_rate": rate} for rate in (0.03, 0.1, 0.3)]
# A loss with a shape of its own spends its three trials on that, at the default rate.
LOSS_TRIALS = {
    "log": RATES,
    "polynomial": [{"polynomial_power": power} for power in (0.03, 0.1, 0.3)],
    "exponential": [{"exponential_reach": reach} for reach in (0.03, 0.1, 0.3)],
}
TRIALS = {
    f"{estimator}, {loss}": [({"estimator": estimator, "loss": loss}, trial) for trial in trials]
    for estimator in ESTIMATORS
    for loss, trials in LOSS_TRIALS.items()
} | {
    name: [({"objective": name}, trial) for trial in RATES]
    for name in ("softmax", "warp", "batch-bpr", "bpr")
}


@cache
def split_for(validation: bool) -> splits.Split:
    log = datasets.load("online-retail")[:EVENTS]
    return splits.replay(log[: EVENTS // 2] if validation else log)


def ndcg(settings: dict[str, Any], tower: Tower, validation: bool) -> float:
    split = split_for(validation)
    whole = Tiderank(TrainingSettings(**SMALL, **settings), split.log, tower)
    # The objective is retrieval's, so the ranker is left out.
    methods = (
        {"whole": whole, "judged": Retrieval(whole)} if tower == "history" else {"judged": whole}
    )
    return figures(score_all(methods, split, 10)["judged"])["ndcg"].value


def study(name: str, tower: Tower) -> tuple[dict[str, Any], float, list[float]]:
    """The best trial, its NDCG on the validation split, and each seed's on the test split."""
    tried = [ndcg(fixed | trial, tower, validation=True) for fixed, trial in TRIALS[name]]
    fixed, best = TRIALS[name][int(np.argmax(tried))]
    return best, max(tried), [ndcg(fixed | best | {"seed": s}, tower, False) for s in range(3)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tower", choices=["history", "user"], default="history")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=Path("docs/plots/objectives.png"))
    options = parser.parse_args()

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    print("| objective | best trial | validation | test, mean of 3 seeds | lowest | highest |")
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        studies = pool.map(partial(study, tower=options.tower), TRIALS)
        for name, (trial, validation, seeds) in zip(TRIALS, studies, strict=True):
            ((setting, value),) = trial.items()
            cells = (f"{x:.4f}" for x in (validation, np.mean(seeds), min(seeds), max(seeds)))
            print(f"| {name} | `{setting}` {value} | {' | '.join(cells)} |", flush=True)
            axes.barh(name, np.mean(seeds), color="C0" if "," in name else "C1")
            axes.plot(seeds, [name] * len(seeds), "k.", markersize=4)
    axes.invert_yaxis()
    axes.set(xlabel="NDCG@10 (a dot for each seed)", title="Batch rank (blue) and other objectives")
    figure.savefig(options.plot, dpi=100)


if __name__ == "__main__":
    main()
