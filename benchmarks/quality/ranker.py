"""Both stages against retrieval alone and the best baseline, on the lists that shops ask for."""

import argparse
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import datasets
from tiderank.cli.logs import read_log
from tiderank.evaluation import splits
from tiderank.evaluation.evaluate import evaluate
from tiderank.evaluation.summary import OURS, summarise
from tiderank.training.settings import TrainingSettings


class Row(NamedTuple):
    data: str
    split: str
    with_items: bool = False
    repeats: bool = False
    predict: str | None = None


ROWS = {
    "groceries": Row("groceries", "next-visit", with_items=True, repeats=True),
    "retail-repeats": Row("online-retail", "next-visit", repeats=True),
    "retail-visit": Row("online-retail", "next-visit"),
    "retailrocket": Row("retailrocket", "replay", repeats=True),
    "purchases": Row("retailrocket", "replay", predict="purchase"),
    "globo": Row("globo", "replay"),
    "movietweetings": Row("movietweetings", "replay"),
    "retail": Row("online-retail", "replay"),
    "beauty": Row("beauty", "last-item"),
}


def split_for(row: Row, beauty_items: Path, validation: bool) -> splits.Split:
    if row.split == "last-item":
        test = splits.last_item(read_log(datasets.folder() / "beauty/events.csv.gz", beauty_items))
        return datasets.one_event_earlier(test) if validation else test
    log = datasets.load(row.data, row.with_items, repeats=row.repeats, predict=row.predict)
    log = log[: len(log.events) // 2] if validation else log
    return splits.replay(log) if row.split == "replay" else splits.next_visit(log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", default=ROWS, choices=ROWS)
    parser.add_argument("--validation", action="store_true", help="use the splits for tuning")
    parser.add_argument("--seed", type=int, default=0)
    titles = datasets.folder() / "beauty/items-with-titles.csv.gz"
    parser.add_argument("--beauty-items", type=Path, default=titles, help="to add embeddings")
    options = parser.parse_args()
    print("| row | lists | NDCG@10 | the ranker's gain | best baseline | times that |")
    for name in options.rows:
        split = split_for(ROWS[name], options.beauty_items, options.validation)
        summary = summarise(evaluate(split, TrainingSettings(seed=options.seed)))
        results, best = summary.overall.by_method, summary.best_baseline
        ours, theirs = results[OURS]["ndcg"], results[best]["ndcg"].value
        print(
            f"| {name} | {summary.overall.scored:,} | {ours} | {summary.ranker_gain} "
            f"| {theirs:.4f} {best} | {ours.value / theirs:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
