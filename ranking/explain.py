"""Why an item scores as it does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, Mask, end_to_end, largest
from ..core.compiled import Columns, Matrix, compiled, dot
from ..core.events import WINDOW, History
from ..core.sets import ItemSet
from .item_table import Ranking
from .model import Model
from .retrieve import Scorer
from .trend import TREND_TERMS

_INFLUENCES = 5
_REASONS = ("new", "trending", "taste")


class Explanation(NamedTuple):
    score: float
    taste: float
    trend: float
    boost: float
    reason: str


def explanation(scorer: Scorer, item: int) -> Explanation:
    one = np.array([item])
    taste, trend = _parts(scorer.model, scorer.query, one) if scorer.model else ([0], [0])
    boost = 0 if scorer.boosts is None else scorer.boosts[item]
    alone = Ranking(one, scorer.scores(one))
    return Explanation(alone.scores[0], taste[0], trend[0], boost, *reasons([scorer], [alone]))


def rank(scorer: Scorer, eligible: ItemSet, item: int) -> int:
    """From 1. As in a list, a tie goes to the older item."""
    negatives = np.union1d(eligible.members(), [item])
    scores = scorer.scores(negatives)
    own = scores[negatives == item]
    return 1 + int(np.sum((scores > own) | ((scores == own) & (negatives < item))))


def reasons(scorers: Sequence[Scorer], rankings: Sequence[Ranking]) -> list[str]:
    """For the items of one model's lists, end to end.

    Each is "new", or else the part that lifts it further above the average item.
    """
    items, ends = end_to_end([ranking.items for ranking in rankings])
    if (model := scorers[0].model) is None:
        return ["new"] * len(items)
    unboosted = [
        scores if scorer.boosts is None else scores - scorer.boosts[own]
        for scorer, (own, scores) in zip(scorers, rankings, strict=True)
    ]
    queries = np.array([scorer.query for scorer in scorers])
    follow_taste = np.array([scorer.follows_taste for scorer in scorers])
    _choose_reasons(
        items, np.concatenate(unboosted), ends, queries, follow_taste,
        model.is_new, model.counts, model.average_row, chosen := np.empty_like(items),
    )  # fmt: skip
    return [_REASONS[number] for number in chosen.tolist()]


@compiled
def _choose_reasons(
    items: Ints, scores: Floats, ends: Ints, queries: Matrix, follow_taste: Mask,
    is_new: Mask, counts: Columns, average: Floats, chosen: Ints,
) -> None:  # fmt: skip
    for row, end in enumerate(ends):
        weights, usual = queries[row, -TREND_TERMS:], dot(average, queries[row])
        usual_trend = dot(average[-TREND_TERMS:], weights)
        for place in range(ends[row - 1] if row else 0, end):
            if items[place] >= len(is_new) or is_new[items[place]]:
                chosen[place] = 0
            else:
                by_trend = dot(counts[items[place]], weights) - usual_trend
                chosen[place] = 1 + (follow_taste[row] and scores[place] - usual >= 2 * by_trend)


def influences(model: Model, history: History, item: int) -> list[tuple[int, float]]:
    """The past items without which the score would fall furthest, and by how much."""
    one = np.array([item])

    def score_without(past: int) -> float:
        # An item that the model has not met adds nothing, and leaves the others' ages alone.
        items = np.where(history.items == past, model.size, history.items)
        return model.scores(model.query(History(items, history.times)), one).item()

    past = np.unique(history.items[-WINDOW:])
    falls = score_without(-1) - np.array([score_without(number) for number in past])
    return [(int(past[n]), float(falls[n])) for n in largest(falls, _INFLUENCES) if falls[n] > 0]


def _parts(model: Model, query: Floats, items: Ints) -> tuple[Floats, Floats]:
    taste = np.where(np.arange(len(query)) < len(query) - TREND_TERMS, query, 0)
    return model.scores(taste, items), model.scores(query - taste, items)
