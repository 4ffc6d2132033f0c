"""The ranking stage: adds candidates to those of retrieval, and reorders them with the ranker."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.sets import ItemSet, ItemSets
from .item_table import Ranking
from .retrieve import Scorer, retrieve
from .shortlists import RETRIEVED, shortlist

_MOST_SCORE = 49  # So that a boost of 100 always pins.


def retrieved_count(scorer: Scorer, wanted: int) -> int:
    """The ranker needs some to spare, or it could move none out of the list."""
    has_enough = scorer.history is None or scorer.quota  # A quota comes with its own spare.
    return wanted if has_enough else max(wanted * 4 // 3, RETRIEVED)


def rank(
    scorers: Sequence[Scorer],
    retrieved: Sequence[Ranking],
    eligible: ItemSets,
    more: Sequence[Ints] = (),
) -> list[Ranking]:
    """A scorer without a history keeps the order of retrieval. The others also rank `more`."""
    rankings = list(retrieved)
    if places := [n for n, scorer in enumerate(scorers) if scorer.history is not None]:
        given = [
            np.append(retrieved[n].items, more[n]) if more and len(more[n]) else retrieved[n].items
            for n in places
        ]
        scored = _scored([scorers[n] for n in places], given, eligible.only(places))
        for n, (items, scores) in zip(places, scored, strict=True):
            order = (-scores).argsort(kind="stable")
            rankings[n] = Ranking(items[order], scores[order])
    return rankings


def best(scorer: Scorer, eligible: ItemSet, count: int) -> Ranking:
    """Both stages for one request. It may give more than `count` items."""
    alone = ItemSets.alone(eligible)
    return rank([scorer], retrieve([scorer], alone, [retrieved_count(scorer, count)]), alone)[0]


def final_scores(scorers: Sequence[Scorer], items: Ints) -> list[Floats]:
    """Each scorer's scores for these distinct items, as a list would give them."""
    if scorers[0].history is None:
        return [scorer.scores(items) for scorer in scorers]
    return [scores for _, scores in _scored(scorers, [items] * len(scorers), None)]


def _scored(
    scorers: Sequence[Scorer], given: Sequence[Ints], eligible: ItemSets | None
) -> list[Ranking]:
    model, histories = scorers[0].model, [own.history for own in scorers if own.history]
    assert model, "only a model has a ranker"
    queries = np.array([scorer.query for scorer in scorers])
    items, ends, heads, features, scores = shortlist(model, histories, queries, given, eligible)
    scores = (scores + model.ranker.lifts(features, ends, heads)).clip(-_MOST_SCORE, _MOST_SCORE)
    rankings = [Ranking(items[a:b], scores[a:b]) for a, b in pairwise([0, *ends.tolist()])]
    for scorer, (items, scores) in zip(scorers, rankings, strict=True):
        if scorer.boosts is not None:
            scores += scorer.boosts.of(items)
    return rankings
