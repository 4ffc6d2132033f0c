"""The ranker's candidates beside retrieval's: from pair counts, own items and the context.

Each source casts votes, and the eligible items with the most become candidates.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Doubles, Floats, Ints
from ..core.compiled import (
    IntMatrix,
    Matrix,
    WordMatrix,
    Words,
    compiled,
    empty_slots,
    holds,
    inlined,
    prefetch,
    slot_for,
)
from .cooccurrence import Cooccurrence, Table
from .histories import Histories

_BY_PAIRS, _NEWEST, _MOST_USED, _BY_CONTEXT = 16, 12, 40, 16
MOST_PROPOSED = _BY_PAIRS + _NEWEST + _MOST_USED + _BY_CONTEXT
_MOST_VOTED = 2048  # Distinct items. Votes for further ones are dropped.
_AHEAD = 3


class Situations(NamedTuple):
    """What the ranker knows of a batch of requests. A ragged array comes with each entry's row."""

    histories: Histories
    recent: Ints  # The items of the newest events,
    recent_rows: Ints
    recency: Matrix  # and their weights: in the last order, and at a fast and a slow decay.
    tags: Ints
    tag_rows: Ints


class _Ballot(NamedTuple):
    keys: Ints  # A hash table of items.
    votes: Doubles  # By slot.
    slots: Ints  # Those in use. The last entry is how many they are.
    best: Floats


@inlined
def _vote(ballot: _Ballot, item: int, amount: float) -> None:
    slot = slot_for(ballot.keys, item)
    if ballot.keys[slot] == item:
        ballot.votes[slot] += amount
    elif ballot.slots[-1] < _MOST_VOTED:
        ballot.keys[slot], ballot.votes[slot], ballot.slots[ballot.slots[-1]] = item, amount, slot
        ballot.slots[-1] += 1


@inlined
def _elect(ballot: _Ballot, eligible: Words, elected: Ints) -> int:
    """Fills `elected` as far as it can, and clears the ballot. A tie goes to the older item."""
    count, best = 0, ballot.best
    for slot in ballot.slots[: ballot.slots[-1]]:
        item, votes, at = ballot.keys[slot], np.float32(ballot.votes[slot]), count
        ballot.keys[slot] = -1
        if (count == len(elected) and votes < best[count - 1]) or not holds(eligible, item):
            continue
        while at and (best[at - 1] < votes or (best[at - 1] == votes and elected[at - 1] > item)):
            if at < len(elected):
                elected[at], best[at] = elected[at - 1], best[at - 1]
            at -= 1
        if at < len(elected):
            elected[at], best[at], count = item, votes, min(count + 1, len(elected))
    ballot.slots[-1] = 0
    return count


@inlined
def _prefetch_entries(table: Table, rows: Ints, place: int) -> None:
    """For a loop over these rows, which would otherwise wait for memory at each."""
    if place + 2 * _AHEAD < len(rows):
        prefetch(table.spans, rows[place + 2 * _AHEAD])
        prefetch(table.totals, rows[place + 2 * _AHEAD])
        row = rows[place + _AHEAD]
        if row < len(table.spans):
            for entry in range(table.spans[row, 0], table.spans[row, 1], 8):
                prefetch(table.columns, entry)
                prefetch(table.weights, entry)


@compiled
def _propose(
    situations: Situations, counts: Cooccurrence, eligible: WordMatrix, ballot: _Ballot,
    proposed: IntMatrix,
) -> None:  # fmt: skip
    histories, near, tag_items = situations.histories, counts.near, counts.tag_items
    recent = tag = 0
    for row, end in enumerate(histories.ends):
        start, own = histories.ends[row - 1] if row else 0, proposed[row]
        while recent < len(situations.recent) and situations.recent_rows[recent] == row:
            item, recency = situations.recent[recent], situations.recency[recent]
            _prefetch_entries(near, situations.recent, recent)
            if item < len(near.spans):
                weight = (recency[1] + recency[2] / 10) / np.sqrt(1 + near.totals[item, 0])
                for entry in range(near.spans[item, 0], near.spans[item, 1]):
                    after, before = near.weights[entry, 0], near.weights[entry, 1]
                    _vote(ballot, near.columns[entry], weight * (after + before / 2))
            recent += 1
        count = _elect(ballot, eligible[row], own[:_BY_PAIRS])

        for event in range(start, end):
            if histories.ages[event, 0] < 2 * _NEWEST:
                _vote(ballot, histories.items[event], 0.5 ** histories.ages[event, 0])
        count += _elect(ballot, eligible[row], own[count : count + _NEWEST])

        for event in range(start, end):
            if holds(eligible[row], histories.items[event]):
                _vote(ballot, histories.items[event], 1 / (20 + histories.visits[event]))
        count += _elect(ballot, eligible[row], own[count : count + _MOST_USED])

        while tag < len(situations.tags) and situations.tag_rows[tag] == row:
            bucket = situations.tags[tag]
            if bucket < len(tag_items.spans):
                weight = 1 / (20 + tag_items.totals[bucket, 0])
                for entry in range(tag_items.spans[bucket, 0], tag_items.spans[bucket, 1]):
                    _vote(ballot, tag_items.columns[entry], weight * tag_items.weights[entry, 0])
            tag += 1
        _elect(ballot, eligible[row], own[count : count + _BY_CONTEXT])


# One is enough, since a compiled loop holds the GIL and leaves it clear.
_keys = empty_slots(_MOST_VOTED)
_BALLOT = _Ballot(
    _keys,
    np.zeros(len(_keys)),
    np.zeros(_MOST_VOTED + 1, np.int64),
    np.zeros(MOST_PROPOSED, np.float32),
)


def propose(situations: Situations, counts: Cooccurrence, eligible: WordMatrix) -> IntMatrix:
    """A row of eligible items for each request. They may repeat, and -1 pads them."""
    proposed = np.full((len(eligible), MOST_PROPOSED), -1)
    _propose(situations, counts, eligible, _BALLOT, proposed)
    return proposed
