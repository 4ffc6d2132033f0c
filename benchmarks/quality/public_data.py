"""Tiderank, the baselines, implicit and LightFM on the public data sets."""

import argparse

from benchmarks.common import datasets
from benchmarks.quality.peers import ImplicitAls, LightFmWarp
from tiderank.evaluation.evaluate import baselines
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import Method, score
from tiderank.evaluation.splits import Split
from tiderank.evaluation.summary import METRICS, figures
from tiderank.training.settings import TrainingSettings

NAMES = ["movietweetings", "online-retail", "ml-latest-small", "beauty", "gowalla"]


def methods(name: str, split: Split) -> dict[str, Method]:
    if name == "gowalla":
        ours = Tiderank(TrainingSettings(**datasets.GOWALLA), split.log, tower="user")
        als = ImplicitAls(256, 100, 100)
    else:
        ours, als = Tiderank(TrainingSettings(), split.log), ImplicitAls(32, 10, 10)
    lightfm = LightFmWarp(epochs=20, draws=100) if name == "gowalla" else LightFmWarp(10, 30)
    return {"tiderank": ours} | baselines(split) | {"implicit_als": als, "lightfm_warp": lightfm}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--methods", nargs="+", help="only these, such as tiderank")
    parser.add_argument("--validation", action="store_true", help="use the splits for tuning")
    options = parser.parse_args()
    for name in options.data:
        split, k = datasets.split(name, options.validation), 20 if name == "gowalla" else 10
        print(f"\n| {name} | " + " | ".join(f"{label}@{k}" for label in METRICS.values()) + " |")
        for label, method in methods(name, split).items():
            if label in (options.methods or [label]):
                cells = map(str, figures(score(method, split, k)).values())
                print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
