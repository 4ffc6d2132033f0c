"""Release 0.1.0's side of `against_release`, which runs this with that release on the path."""

import pickle
import sys
from pathlib import Path

import numpy as np

from benchmarks.training.timing import Fit, Rates, timed_fit, timed_stream
from tiderank.evaluation.log import Log
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.splits import Round, Split
from tiderank.ranking.catalogue import Item
from tiderank.ranking.events import Events
from tiderank.ranking.model import Model
from tiderank.training.settings import TrainingSettings

ROUND_SECONDS = 0.4  # As in its trainer.


def split_of(plain: dict) -> Split:
    events, fit = Events(*plain["events"]), Events(*plain["fit"])
    catalogue, every = [Item(*fields) for fields in plain["items"]], np.ones(len(events), np.bool_)
    log = Log(events, every, ~every, catalogue, plain["item_ids"], plain["repeats"])
    return Split("", log, fit, plain["known_items"], [Round(*plain["cases"], events[:0])])


def fit(split: Split) -> Fit:
    settings = TrainingSettings(device="cpu", training_threads=1)
    return timed_fit(Tiderank(settings, split.log.catalogue), split)


def stream(split: Split) -> Rates:
    settings = TrainingSettings(device="cpu", training_threads=1, max_passes=1)
    ours = Tiderank(settings, split.log.catalogue)
    ours.fit(split.fit, split.known_items)

    def publish(_: Events) -> None:
        ours.model = Model(ours._publisher.delta(np.zeros(0, np.int64), 0)(), ours.model)

    return timed_stream(ours.learner, split.log.events[len(split.fit) :], publish, ROUND_SECONDS)


if __name__ == "__main__":
    part, path = sys.argv[1:]
    print(*{"fit": fit, "stream": stream}[part](split_of(pickle.loads(Path(path).read_bytes()))))
