"""Why an item is, or is not, in the list that a request would get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import largest
from ..core.events import WINDOW, History
from ..core.sets import ItemSet
from .item_table import Ranking
from .model import Model
from .pipeline import Request, Sources, eligible_items, scorers_for
from .reasons import reasons
from .retrieve import Scorer
from .trend import TREND_TERMS

_INFLUENCES = 5


class Explanation(NamedTuple):
    """The fields of the API's reply."""

    eligible: int
    removed_by: str = "unknown"
    rank: int = 0
    reason: str = ""
    score: float = 0
    boost: float = 0
    taste: float = 0
    trend: float = 0
    influences: Sequence[tuple[int, float]] = ()


def explain(request: Request, item: int | None, sources: Sources, now: float) -> Explanation:
    catalogue, model, _ = sources
    (eligible,) = eligible_items([request], catalogue, now)
    if item is None:
        return Explanation(len(eligible))
    (scorer,), one = scorers_for([request], sources), np.array([item])
    removed_by = catalogue.removed_by(item, request.filter, request.excluded, now)
    rank, scores = 0 if removed_by else _rank(scorer, eligible, item), scorer.scores(one)
    ((reason,),) = reasons([scorer], [Ranking(one, scores)])
    boost = 0 if scorer.boosts is None else scorer.boosts.item(item)
    found = Explanation(len(eligible), removed_by, rank, reason, scores.item(), boost)
    if model is None or not isinstance(request.query, History):
        return found
    (trend_weights := scorer.query.copy())[:-TREND_TERMS] = 0
    return found._replace(
        taste=model.scores(scorer.query - trend_weights, one).item(),
        trend=model.scores(trend_weights, one).item(),
        influences=_influences(model, request.query, item),
    )


def _rank(scorer: Scorer, eligible: ItemSet, item: int) -> int:
    """From 1. As in a list, a tie goes to the older item."""
    items = np.union1d(eligible.members(), [item])
    scores = scorer.scores(items)
    own = scores[items == item]
    return 1 + int(np.sum((scores > own) | ((scores == own) & (items < item))))


def _influences(model: Model, history: History, item: int) -> list[tuple[int, float]]:
    """The history items whose removal would lower the score most, and by how much."""
    one = np.array([item])

    def score_without(removed: int) -> float:
        # An unknown item adds nothing to the pools, and leaves the other items' ages unchanged.
        items = np.where(history.items == removed, model.size, history.items)
        return model.scores(model.query(History(items, history.times)), one).item()

    past = np.unique(history.items[-WINDOW:])
    falls = score_without(-1) - np.array([score_without(number) for number in past])
    return [(int(past[n]), float(falls[n])) for n in largest(falls, _INFLUENCES) if falls[n] > 0]
