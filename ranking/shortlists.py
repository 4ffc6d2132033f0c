"""Gathers the ranker's candidates and their features, for a request or for a training list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, end_to_end, with_rows
from ..core.compiled import IntMatrix, Matrix, compiled, dot, empty_slots, slot_for
from ..core.events import History
from ..core.sets import ItemSets
from .candidates import Situations, propose
from .cooccurrence import tag_buckets
from .features import Shortlists, features
from .histories import Histories, pack, running_sums, weigh
from .model import Model
from .ranker import FIRST_VISIT, RETURN_VISIT, WITHIN_VISIT

RETRIEVED = 64

_RECENT, _COMPARED, _LONGEST_COMPARED = 40, 20, 200
RECENCY = running_sums(np.power([[0], [0.7], [0.97]], np.arange(_RECENT), dtype=np.float32))


class Candidates(NamedTuple):
    """Those of a batch of requests, as a ragged array."""

    items: Ints
    ends: Ints
    heads: Ints  # The ranker's head for each request.
    features: Floats
    scores: Floats  # From retrieval, without boosts.


def shortlist(
    model: Model,
    histories: Sequence[History],
    queries: Floats,
    given: Sequence[Ints],
    eligible: ItemSets | None = None,
) -> Candidates:
    """The given items, each once. With `eligible`, more are proposed from among those."""
    packed = pack(histories, model.clock)
    tags = with_rows([tag_buckets(own.context) for own in histories])
    situations = Situations(packed, *weigh(packed, RECENCY), *tags)
    proposed = np.empty((len(given), 0), np.int64)
    if eligible is not None:
        proposed = propose(situations, model.cooccurrence, eligible.words)

    retrieved, ends = end_to_end(given)
    keys = empty_slots(room := len(retrieved) + proposed.size)
    items, places = np.empty(room, np.int64), np.empty_like(keys)
    items = items[: _join(retrieved, ends, proposed, items, keys, places)]
    _score(queries, ends, rows := model.rows(items), scores := np.empty(len(items), np.float32))

    compared, compared_rows, ages = _compared(packed, histories)
    lists = Shortlists(
        situations, model.cooccurrence, ends, queries,
        items, rows, keys, places, model.rows(compared), compared_rows, ages,
        *with_rows([own.shown for own in histories]),
    )  # fmt: skip
    heads = np.where(packed.idle > 0, RETURN_VISIT, WITHIN_VISIT)
    heads[[not len(own.items) for own in histories]] = FIRST_VISIT
    return Candidates(items, ends, heads, features(lists), scores)


@compiled
def _join(
    retrieved: Ints, ends: Ints, proposed: IntMatrix, items: Ints, keys: Ints, places: Ints
) -> int:
    """Fills the last three with each request's distinct items, and moves `ends` to match."""
    count = start = 0
    for row, end in enumerate(ends):
        for source in (retrieved[start:end], proposed[row]):
            for item in source:
                slot = slot_for(keys, row << 32 | item)
                if item >= 0 and keys[slot] < 0:
                    keys[slot], places[slot], items[count] = row << 32 | item, count, item
                    count += 1
        start, ends[row] = end, count
    return count


@compiled
def _score(queries: Matrix, ends: Ints, rows: Matrix, scores: Floats) -> None:
    for row, end in enumerate(ends):
        for place in range(ends[row - 1] if row else 0, end):
            scores[place] = dot(queries[row], rows[place])


def _compared(packed: Histories, histories: Sequence[History]) -> tuple[Ints, Ints, Ints]:
    ages, ends = packed.ages.T
    newest = np.flatnonzero((ages < _COMPARED) & (ends <= _LONGEST_COMPARED))
    disliked, rows = with_rows([own.disliked[-_COMPARED:] for own in histories])
    return (
        np.concatenate([packed.items[newest], disliked]),
        np.concatenate([packed.rows[newest], rows]),
        np.concatenate([ages[newest], np.full(len(rows), -1)]),
    )
