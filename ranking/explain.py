"""Why an item scores as it does."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints, largest
from .compiled import Matrix, compiled, dot
from .events import History
from .model import Model
from .recommend import Scorer
from .sets import ItemSet
from .tower import WINDOW
from .trend import TREND_TERMS

_INFLUENCES = 5


class Explanation(NamedTuple):
    score: float
    taste: float
    trend: float
    boost: float
    reason: str


def explanation(scorer: Scorer, item: int) -> Explanation:
    one = np.array([item])
    taste, trend = _parts(scorer.model.rows(one), scorer.query) if scorer.model else ([0], [0])
    boost = 0 if scorer.boosts is None else scorer.boosts[item]
    return Explanation(scorer.scores(one)[0], taste[0], trend[0], boost, *reasons(scorer, one))


def rank(scorer: Scorer, eligible: ItemSet, item: int) -> int:
    """From 1. As in a list, a tie goes to the older item."""
    rivals = np.union1d(eligible.members(), [item])
    scores = scorer.scores(rivals)
    own = scores[rivals == item]
    return 1 + int(np.sum((scores > own) | ((scores == own) & (rivals < item))))


def reasons(scorer: Scorer, items: Ints) -> list[str]:
    """ "new", or else the part that lifts each item further above the average one."""
    if scorer.model is None:
        return ["new"] * len(items)
    leads = np.empty(len(items), np.float32)
    rows, average = scorer.model.rows(items), scorer.model.average_row
    _leads_of_taste(rows, average, scorer.query, len(average) - TREND_TERMS, leads)
    return [
        "new" if is_new else "taste" if scorer.follows_taste and lead >= 0 else "trending"
        for is_new, lead in zip(scorer.model.is_new(items), leads.tolist(), strict=True)
    ]


@compiled
def _leads_of_taste(rows: Matrix, average: Floats, query: Floats, cut: int, leads: Floats) -> None:
    of_average = dot(average[:cut], query[:cut]) - dot(average[cut:], query[cut:])
    for place in range(len(rows)):
        taste, trend = dot(rows[place, :cut], query[:cut]), dot(rows[place, cut:], query[cut:])
        leads[place] = taste - trend - of_average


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


def _parts(rows: Floats, query: Floats) -> tuple[Floats, Floats]:
    terms = rows * query
    return terms[:, :-TREND_TERMS].sum(axis=1), terms[:, -TREND_TERMS:].sum(axis=1)
