"""What tags and titles do for new items and for known ones. Both runs know the whole catalogue."""

import argparse
from dataclasses import replace

from benchmarks.common import datasets
from tiderank.evaluation import splits
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import mean, per_case
from tiderank.training.settings import TrainingSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["movietweetings", "online-retail", "beauty"])
    print("| data | targets | NDCG@10 without attributes | with them | difference |")
    for name in parser.parse_args().data:
        # Beauty's file goes user by user, so its replay meets many items for the first time.
        split = splits.replay(datasets.load(name, with_items=True))
        bare = [replace(item, tags=(), title="") for item in split.log.catalogue]
        outcomes = [
            score(Tiderank(TrainingSettings(), replace(split.log, catalogue=catalogue)), split, 10)
            for catalogue in (bare, split.log.catalogue)
        ]
        new = outcomes[0].new_item
        for label, targets in {"new": new, "known": ~new}.items():
            without, with_them = (per_case(outcome, targets)[1]["ndcg"] for outcome in outcomes)
            gain = mean(with_them - without, outcomes[0].users[targets])
            print(
                f"| {name} | {targets.sum():,} on {label} items "
                f"| {without.mean():.4f} | {with_them.mean():.4f} | {gain} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
