"""The public data sets, as splits. docs/development.md says where they go and who made them."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiderank.cli.logs import read_log
from tiderank.evaluation import splits
from tiderank.evaluation.log import Log
from tiderank.evaluation.splits import Split
from tiderank.files.dialect import Dialect

# Gowalla has no order, so it gets matrix factorisation, with settings from its validation split.
GOWALLA = {"dimensions": 256, "dropout": 0.1, "max_passes": 7}


def folder() -> Path:
    if not os.environ.get("TIDERANK_DATASETS"):
        sys.exit("Set TIDERANK_DATASETS to the folder of public data sets.")
    return Path(os.environ["TIDERANK_DATASETS"])


def load(name: str, with_items: bool = False, **options: Any) -> Log:
    data = folder() / name
    if name == "gowalla":
        return read_log(data / "train.csv.gz", test=data / "test.csv.gz")
    if name == "ml-latest-small":
        # As in the papers, every rating is an interaction, whether high or low.
        items, dialect = data / "movies.csv" if with_items else None, Dialect([("rating", "")])
        return read_log(data / "ratings.csv", items, dialect=dialect)
    (events,) = data.glob("events.csv*")
    return read_log(events, next(data.glob("items.csv*")) if with_items else None, **options)


def split(name: str, validation: bool = False) -> Split:
    """The test split, or one for tuning that holds none of the test's targets."""
    log = load(name, with_items=name == "beauty")
    if name == "gowalla":
        return splits.given(_gowalla_validation(log) if validation else log)
    if name == "beauty":
        return one_event_earlier(splits.last_item(log)) if validation else splits.last_item(log)
    return splits.replay(log[: len(log.events) // 2] if validation else log)


def one_event_earlier(test: Split) -> Split:
    """Asks for the validation items. The file goes user by user, so they are one row up."""
    positions = test.rounds[0].positions - 1
    targets = list(test.log.events.items[positions, None])
    return replace(test, rounds=[test.rounds[0]._replace(positions=positions, targets=targets)])


def _gowalla_validation(log: Log) -> Log:
    """A fifth of the training events of every sixth user."""
    log = log[~log.held_out]
    chances = np.random.default_rng(0).random(len(log.events))
    held_out = (log.events.users % 6 == 0) & (chances < 0.2)
    return replace(log, held_out=held_out)[np.argsort(held_out, kind="stable")]
