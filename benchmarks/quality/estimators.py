"""The paper's first claim: how near each estimate of a rank comes to the true one.

The scores are a trained model's, for events that it has not learned. Each estimate is drawn many
times for each event. Its error is counted in doublings: log2 of (1 + estimate) / (1 + rank).
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.common import datasets
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.splits import Timelines
from tiderank.training.model.losses import ESTIMATORS
from tiderank.training.model.objectives import pairwise_ranks
from tiderank.training.settings import TrainingSettings

SIZES = (32, 128, 512, 2048, 8192)  # Items that an estimate may look at.
BANDS = {"true rank under 100": (0, 100), "true rank 100 or more": (100, np.inf)}
EVENTS, DRAWS = 1000, 30


def trained_scores() -> tuple[torch.Tensor, torch.Tensor]:
    """Each event's own score, and its negatives' leads over that."""
    split = datasets.split("beauty", validation=True)
    method, timelines = Tiderank(TrainingSettings(), split.log), Timelines(split.log)
    method.fit(split.fit, split.known_items)
    (round_,) = split.rounds
    chosen = np.random.default_rng(0).choice(len(round_.positions), EVENTS, replace=False)
    cases = [timelines.case(round_.positions[n], round_.targets[n]) for n in chosen]
    queries = method.model.queries([case.history for case in cases])
    scores = method.model.scores(queries, np.arange(method.model.size))
    scores -= scores.mean(1, keepdims=True)  # No loss fixes the level, and pointwise needs one.
    own = np.concatenate([row[case.targets] for row, case in zip(scores, cases, strict=True)])
    for row, case in zip(scores, cases, strict=True):
        row[case.excluded] = row[case.targets] = -np.inf
    return torch.from_numpy(own), torch.from_numpy(scores - own[:, None])


def estimates(own: torch.Tensor, leads: torch.Tensor, size: int) -> dict[str, torch.Tensor]:
    count = leads.shape[1]
    subset, weights = leads[:, torch.randperm(count)[:size]], torch.full((size,), count / size)
    violations = leads[:, torch.randint(count, (size,))] > -1
    return {
        "pointwise": 1 / own.sigmoid(),
        "pairwise (WARP)": pairwise_ranks(violations, count)[1],
        **{name: estimator(subset.clone(), weights)[0] for name, estimator in ESTIMATORS.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("docs/plots/estimators.png"))
    plot = parser.parse_args().plot
    own, leads = trained_scores()
    ranks = (leads >= 0).sum(1)
    torch.manual_seed(0)
    errors = {}  # By method: [sizes, draws, events]
    for size in SIZES:
        draws = [estimates(own, leads, size) for _ in range(DRAWS)]
        for name in draws[0]:
            ratios = torch.stack([(1 + draw[name]) / (1 + ranks) for draw in draws])
            errors.setdefault(name, []).append(ratios.log2().numpy())

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    for axes, (band, (low, high)) in zip(figure.subplots(2, 2), BANDS.items(), strict=True):
        within = ((ranks >= low) & (ranks < high)).numpy()
        print(f"\n| {band}, {within.sum()} events: bias / spread | {' | '.join(map(str, SIZES))} |")
        for name, by_size in errors.items():
            error = np.stack(by_size)[:, :, within]
            bias, spread = error.mean((1, 2)), error.std(1).mean(1)
            print(
                f"| {name} |", *(f"{b:+.2f} / {s:.2f} |" for b, s in zip(bias, spread, strict=True))
            )
            axes[0].plot(SIZES, bias, "o-", label=name)
            axes[1].plot(SIZES, spread, "o-")
        for panel, measure in zip(axes, ("Bias", "Spread"), strict=True):
            panel.axhline(0, color="grey", linewidth=0.5)
            panel.set(title=f"{measure}, {band}", ylabel="doublings", xscale="log")
            panel.set(xlabel="items sampled", xticks=SIZES, xticklabels=SIZES)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(plot, dpi=100)


if __name__ == "__main__":
    main()
