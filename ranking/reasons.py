"""The reason that a list gives for each item: `new`, `trending`, `taste` or `together`."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..core.arrays import Floats, Ints, Mask, end_to_end
from ..core.compiled import Columns, Matrix, compiled, dot
from .item_table import Ranking
from .retrieve import QueryKind, Scorer
from .trend import TREND_TERMS

_REASONS = ("new", "trending", "taste", "together")
_PERSONAL = QueryKind.USER, QueryKind.ITEMS


def reasons(scorers: Sequence[Scorer], rankings: Sequence[Ranking]) -> list[list[str]]:
    """Unless an item is new, whichever of trend and embedding lifts it further above average."""
    items, ends = end_to_end([ranking.items for ranking in rankings])
    if (model := scorers[0].model) is None:
        return [["new"] * len(own) for own, _ in rankings]
    unboosted = [
        scores if scorer.boosts is None else scores - scorer.boosts.of(own)
        for scorer, (own, scores) in zip(scorers, rankings, strict=True)
    ]
    queries = np.array([scorer.query for scorer in scorers])
    are_personal = np.array([scorer.kind in _PERSONAL for scorer in scorers])
    _choose_reasons(
        model.slots(items), np.concatenate(unboosted), ends, queries, are_personal,
        model.is_new, model.counts, model.average_row, chosen := np.empty_like(items),
    )  # fmt: skip
    spans = [*pairwise([0, *ends.tolist()])]
    for scorer, (start, end) in zip(scorers, spans, strict=True):
        if len(scorer.complements):
            is_complement = (items[start:end, None] == scorer.complements).any(axis=1)
            chosen[start:end][is_complement] = _REASONS.index("together")
    names = [_REASONS[number] for number in chosen.tolist()]
    return [names[start:end] for start, end in spans]


@compiled
def _choose_reasons(
    slots: Ints, scores: Floats, ends: Ints, queries: Matrix, are_personal: Mask,
    is_new: Mask, counts: Columns, average: Floats, chosen: Ints,
) -> None:  # fmt: skip
    for row, end in enumerate(ends):
        weights, usual = queries[row, -TREND_TERMS:], dot(average, queries[row])
        usual_trend = dot(average[-TREND_TERMS:], weights)
        for place in range(ends[row - 1] if row else 0, end):
            if slots[place] >= len(is_new) or is_new[slots[place]]:
                chosen[place] = 0
            else:
                by_trend = dot(counts[slots[place]], weights) - usual_trend
                chosen[place] = 1 + (are_personal[row] and scores[place] - usual >= 2 * by_trend)
