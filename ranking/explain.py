"""Why an item scores as it does."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints, Mask, largest
from .compiled import Columns, compiled, dot
from .events import History
from .model import Model
from .recommend import Scorer
from .sets import ItemSet
from .table import Ranking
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
    alone = Ranking(one, scorer.scores(one))
    return Explanation(alone.scores[0], taste[0], trend[0], boost, *reasons(scorer, alone))


def rank(scorer: Scorer, eligible: ItemSet, item: int) -> int:
    """From 1. As in a list, a tie goes to the older item."""
    rivals = np.union1d(eligible.members(), [item])
    scores = scorer.scores(rivals)
    own = scores[rivals == item]
    return 1 + int(np.sum((scores > own) | ((scores == own) & (rivals < item))))


def reasons(scorer: Scorer, ranking: Ranking) -> list[str]:
    """ "new", or else the part that lifts each item further above the average one."""
    (items, scores), model = ranking, scorer.model
    if model is None:
        return ["new"] * len(items)
    scores = scores if scorer.boosts is None else scores - scorer.boosts[items]
    chosen = np.empty(len(items), np.int64)
    _choose_reasons(
        items, scores, model.is_new, model.counts, model.average_row, scorer.query, chosen
    )
    names = ("new", "trending", "taste" if scorer.follows_taste else "trending")
    return [names[number] for number in chosen.tolist()]


@compiled
def _choose_reasons(
    items: Ints, scores: Floats, is_new: Mask, counts: Columns, average: Floats, query: Floats,
    chosen: Ints,
) -> None:  # fmt: skip
    """0 if the item is new, 1 if its trend lifts it further, and 2 if taste does."""
    weights, usual = query[-TREND_TERMS:], dot(average, query)
    usual_trend = dot(average[-TREND_TERMS:], weights)
    for place, item in enumerate(items):
        if item >= len(is_new) or is_new[item]:
            chosen[place] = 0
        else:
            chosen[place] = 1 + (
                scores[place] - usual >= 2 * (dot(counts[item], weights) - usual_trend)
            )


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
