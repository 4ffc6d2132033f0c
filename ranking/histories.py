"""A batch of histories as flat arrays, cut into visits and orders.

An order is a run of purchases, or of additions to a cart, within one visit; or, once a visit is
over, its events that share a time. Its lines are a set: they share the ages that they span, so that
their sequence changes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Doubles, Floats, Ints, end_to_end
from ..core.compiled import IntMatrix, Matrix, compiled, inlined
from ..core.events import DEPTH, UNDATED, VIEWED, VISIT_GAP_SECONDS, History, Stages

_OLD_LOG_SECONDS = 7 * 86_400
_NO_TIMES, _VIEWS = np.zeros(0), np.zeros(DEPTH, np.int8)


class Histories(NamedTuple):
    # One entry for each history:
    ends: Ints
    nows: Doubles
    idle: Doubles  # Seconds from the last event to the request. 0 while that visit goes on.
    # One entry for each event, oldest first:
    items: Ints
    times: Doubles
    stages: Stages
    rows: Ints  # Its history.
    ages: IntMatrix  # From and until, counted back from the newest. A lone event has (n, n + 1).
    visits: Ints  # How many visits ago it was. 0 is the visit that goes on, if one does.


def pack(histories: Sequence[History], clock: float) -> Histories:
    """`clock` is the time of the newest event that the model has learned."""
    histories = [own if len(own.items) <= DEPTH else _newest(own) for own in histories]
    items, ends = end_to_end([NO_ITEMS, *(own.items for own in histories)])
    stages = (own.stages if len(own.stages) else _VIEWS[: len(own.items)] for own in histories)
    packed = Histories(
        ends=ends[1:],
        nows=np.array([own.now for own in histories], np.float64),
        idle=np.empty(len(histories)),
        items=items,
        times=np.concatenate([_NO_TIMES, *(own.times for own in histories)]),
        stages=np.concatenate([_VIEWS[:0], *stages]),
        rows=np.empty_like(items),
        ages=np.empty((len(items), 2), np.int64),
        visits=np.empty_like(items),
    )
    _cut(packed, clock)
    return packed


def _newest(history: History) -> History:
    return History(*(column[-DEPTH:] for column in history[:3]), *history[3:])  # pyright: ignore


@inlined
def _idle(last: float, now: float, clock: float) -> float:
    if now - last <= VISIT_GAP_SECONDS:
        return 0
    # The model has learned an old log. Measured up to today, every user would look long gone.
    if now - clock > _OLD_LOG_SECONDS:
        now = max(clock, last) + VISIT_GAP_SECONDS
    # In steps, so that the same request gets the same list a moment later.
    return max((now - last) // VISIT_GAP_SECONDS, 1) * VISIT_GAP_SECONDS


@compiled
def _cut(histories: Histories, clock: float) -> None:
    times, stages = histories.times, histories.stages
    for row, end in enumerate(histories.ends):
        start, now = histories.ends[row - 1] if row else 0, histories.nows[row]
        is_dated = end > start and times[end - 1] != UNDATED
        histories.idle[row] = _idle(times[end - 1], now, clock) if is_dated else 0
        last, visit, later = end - 1, 0, now
        while last >= start:
            first, time = last, times[last]
            visit += time != UNDATED and later - time > VISIT_GAP_SECONDS
            while first > start and time != UNDATED and (visit or now > time):
                pause = times[first] - times[first - 1]
                is_basket = stages[first] == stages[first - 1] != VIEWED
                if not (pause <= VISIT_GAP_SECONDS if is_basket else pause == 0 and visit):
                    break
                first -= 1
            for event in range(first, last + 1):
                histories.rows[event], histories.visits[event] = row, visit
                histories.ages[event] = end - 1 - last, end - first
            last, later = first - 1, times[first]


def running_sums(weights_by_age: Floats) -> Floats:
    """For `weigh`. Row n has the sums of the weights of the n newest events."""
    return np.pad(weights_by_age.T.cumsum(axis=0), [(1, 0), (0, 0)]).astype(np.float32, order="C")


def weigh(histories: Histories, sums: Floats) -> tuple[Ints, Ints, Floats]:
    """The items, histories and weights of the events that have any. An order's lines share."""
    items, rows = np.empty_like(histories.items), np.empty_like(histories.items)
    weights = np.empty((len(items), sums.shape[1]), np.float32)
    count = _weigh(histories, sums, items, rows, weights)
    return items[:count], rows[:count], weights[:count]


@compiled
def _weigh(histories: Histories, sums: Matrix, items: Ints, rows: Ints, weights: Matrix) -> int:
    count, oldest = 0, len(sums) - 1
    for event in range(len(items)):
        age, end = histories.ages[event, 0], histories.ages[event, 1]
        if age < oldest:
            items[count], rows[count] = histories.items[event], histories.rows[event]
            for column in range(sums.shape[1]):
                total = sums[min(end, oldest), column] - sums[age, column]
                weights[count, column] = total / np.float32(end - age)
            count += 1
    return count
