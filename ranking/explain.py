"""Why an item is, or is not, in the list that a request would get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints, largest
from ..core.events import WINDOW, History
from ..core.sets import ItemSet
from . import rank
from .because import because
from .item_table import Ranking
from .model import Model
from .pipeline import Request, Sources, eligible_items, scorers_for
from .reasons import reasons
from .retrieve import SCANNED_UP_TO, Scorer
from .trend import TREND_TERMS

_INFLUENCES = 5
_SHORT_LIST, _LONGEST_LIST = 48, 1000
_SAMPLE, _FAR_BEHIND = 2048, 3 * _LONGEST_LIST // 2
_UNKNOWN = 2**31 - 1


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
    because: Sequence[str] = ()


def explain(request: Request, item: int | None, sources: Sources, now: float) -> Explanation:
    catalogue, model, _ = sources
    (eligible,) = eligible_items([request], catalogue, now)
    if item is None:
        return Explanation(len(eligible))
    (scorer,), one = scorers_for([request], sources), np.array([item])
    removed_by = catalogue.removed_by(item, request.filter, request.excluded, now)
    place = 0 if removed_by else _place(scorer, eligible, item)
    (scores,) = rank.final_scores([scorer], one)
    ((reason,),) = reasons([scorer], [Ranking(one, scores)])
    boost = 0 if scorer.boosts is None else scorer.boosts.of(one).item()
    found = Explanation(len(eligible), removed_by, place, reason, scores.item(), boost)
    if model is None or not isinstance(history := request.query, History):
        return found
    (weights := scorer.query.copy())[:-TREND_TERMS] = 0
    taste, trend = model.scores(np.stack([scorer.query - weights, weights]), one)[:, 0].tolist()
    # The ranker's lift counts as taste, unless there is no history that it could come from.
    lift = found.score - boost - taste - trend
    is_personal = len(history.items) or len(history.shown)
    return found._replace(
        taste=taste + lift if is_personal else taste,
        trend=trend if is_personal else trend + lift,
        influences=_influences(model, scorer, history, one),
        because=[*because(model, catalogue, history, item)],
    )


def _place(scorer: Scorer, eligible: ItemSet, item: int) -> int:
    """From 1: its place in a short list, or else in the longest, or else in retrieval's order."""
    if place := _place_in_list(scorer, eligible, item, _SHORT_LIST):
        return place
    # Of a large catalogue, a sample is scored.
    every = 1 if len(eligible) <= SCANNED_UP_TO else len(eligible) // _SAMPLE
    items = eligible.members()[::every].copy()
    scores, own = scorer.scores(items), scorer.scores(np.array([item])).item()
    ahead = every * int(
        np.sum((items != item) & ((scores > own) | (scores == own) & (items < item)))
    )
    if every == 1 or ahead < _FAR_BEHIND:
        place = _place_in_list(scorer, eligible, item, _LONGEST_LIST)
    return place or min(1 + max(ahead, _LONGEST_LIST), len(eligible))


def _place_in_list(scorer: Scorer, eligible: ItemSet, item: int, length: int) -> int:
    """0 if it is not in it."""
    listed = rank.best(scorer, eligible, length).items[:length].tolist()
    return 1 + listed.index(item) if item in listed else 0


def _influences(
    model: Model, scorer: Scorer, history: History, one: Ints
) -> list[tuple[int, float]]:
    """The history items whose removal would lower the score most, and by how much."""
    past = np.unique(history.items[-WINDOW:])
    # An unknown item adds nothing, and leaves the other items' ages unchanged.
    left = np.where(history.items == np.append(_UNKNOWN, past)[:, None], _UNKNOWN, history.items)
    histories = [History(own, *history[1:]) for own in left]
    scorers = [
        Scorer(model, None, query, scorer.kind, scorer.boosts, scorer.history and own)
        for query, own in zip(model.queries(histories), histories, strict=True)
    ]
    scores = np.concatenate(rank.final_scores(scorers, one))
    falls = scores[0] - scores[1:]
    return [(int(past[n]), float(falls[n])) for n in largest(falls, _INFLUENCES) if falls[n] > 0]
