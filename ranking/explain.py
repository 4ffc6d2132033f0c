"""Why an item scores as it does."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints, largest
from .events import History
from .model import Model
from .recommend import Scorer
from .tower import WINDOW
from .trend import TREND_TERMS

_INFLUENCES = 5


class Parts(NamedTuple):
    taste: Floats
    trend: Floats


def parts(scorer: Scorer, items: Ints) -> Parts:
    if scorer.model is None:
        return Parts(*np.zeros((2, len(items)), np.float32))
    return _parts(scorer.model.rows(items), scorer.query)


def reasons(scorer: Scorer, items: Ints, follows_taste: bool) -> list[str]:
    """ "new", or else the part that lifts each item further above the average one."""
    if scorer.model is None:
        return ["new"] * len(items)
    taste, trend = _parts(scorer.model.rows(items) - scorer.model.average_row, scorer.query)
    lifted_by = np.where(follows_taste & (taste >= trend), "taste", "trending")
    return np.where(scorer.model.is_new(items), "new", lifted_by).tolist()


def influences(model: Model, history: History, item: int) -> list[tuple[int, float]]:
    """The past items without which the score would fall furthest, and by how much."""
    row = model.rows(np.array([item]))[0]

    def score_without(past: int) -> float:
        # An item that the model has not met adds nothing, and leaves the others' ages alone.
        items = np.where(history.items == past, model.size, history.items)
        return float(row @ model.query(History(items, history.times)))

    past = np.unique(history.items[-WINDOW:])
    falls = score_without(-1) - np.array([score_without(number) for number in past])
    return [(int(past[n]), float(falls[n])) for n in largest(falls, _INFLUENCES) if falls[n] > 0]


def _parts(rows: Floats, query: Floats) -> Parts:
    terms = rows * query
    return Parts(terms[:, :-TREND_TERMS].sum(axis=1), terms[:, -TREND_TERMS:].sum(axis=1))
