"""Quality on a replay when the trainer has room for only a quarter of the log."""

import argparse

from benchmarks.common import datasets
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.training.memory import BYTES_PER_EVENT
from tiderank.training.settings import TrainingSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["globo", "online-retail"])
    parser.add_argument("--shares", nargs="+", type=float, default=[1, 0.25], help="of the log")
    parser.add_argument("--validation", action="store_true", help="use the splits for tuning")
    options = parser.parse_args()
    print("| data | room for events | NDCG@10 | times the first |")
    for name in options.data:
        split, found = datasets.split(name, options.validation), []
        for share in options.shares:
            room = round(share * len(split.log.events))
            settings = TrainingSettings(event_memory_mb=room * BYTES_PER_EVENT / 2**20)
            found.append(figures(score(Tiderank(settings, split.log), split, 10))["ndcg"])
            ratio = found[-1].value / found[0].value
            print(f"| {name} | {room:,} | {found[-1]} | {ratio:.3f} |", flush=True)


if __name__ == "__main__":
    main()
