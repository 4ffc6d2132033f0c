"""The evaluation protocols: which events a method trains on, and which it must predict."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Ints
from ..core.events import UNDATED, VISIT_GAP_SECONDS, Events, History
from ..training.ranker.log import EventLog
from .log import EvaluationError, Log

WINDOWS = 100
MOST_WINDOWS = 5000
FEWEST_REPLAYED_EVENTS = 2 * WINDOWS
FEWEST_CASES = 20


class Case(NamedTuple):
    """One list to make."""

    user: int
    history: History
    excluded: Ints  # Items left out of the list.
    targets: Ints
    k: int = 10
    # What a server would read: its newest events only, but with types, dislikes and a context.
    served: History = History(NO_ITEMS, np.zeros(0))


class Round(NamedTuple):
    """Cases to score, given as positions in the log, and the events to learn afterwards."""

    positions: Ints  # One for each case, whose history is that user's events before it.
    targets: list[Ints]
    then_learn: Events


@dataclass(frozen=True)
class Split:
    name: str
    log: Log
    fit: Events
    known_items: int  # Items that may be listed from the start, with or without an event.
    rounds: list[Round]

    @property
    def case_count(self) -> int:
        return sum(len(round_.positions) for round_ in self.rounds)


class Timelines:
    """Each user's events in order, to cut histories from."""

    def __init__(self, log: Log) -> None:
        self._log = log
        order = np.argsort(log.events.users, kind="stable")
        self._events, self._wanted = log.events[order], log.wanted[order]
        self._places = np.argsort(order)
        self._starts = np.searchsorted(self._events.users, log.events.users)
        self._event_log = EventLog()
        everything, self._positions = log.with_others(log.events)
        self._event_log.add(everything, log.types)

    def case(self, position: int, targets: Ints) -> Case:
        past = slice(self._starts[position], self._places[position])
        items = self._events.items[past]
        excluded = items[:0] if self._log.repeats else items[self._wanted[past]]
        user = int(self._log.events.users[position])
        served = self._event_log.history(self._positions[position])
        return Case(
            user, History(items, self._events.times[past]), excluded, targets, served=served
        )


def replay(log: Log, window_seconds: float | None = None) -> Split:
    """Fit on the first half. Then, window by window, score each event and learn the window."""
    events, half = log.events, len(log.events) // 2
    if len(events) < FEWEST_REPLAYED_EVENTS:
        raise EvaluationError(
            f"A replay needs at least {FEWEST_REPLAYED_EVENTS} events, and this log has "
            f"{len(events)} that count. Several thousand are needed to tell methods apart."
        )
    if window_seconds is None:
        starts = half + np.arange(WINDOWS) * (len(events) - half) // WINDOWS
    else:
        starts = half + _window_starts(events[half:], window_seconds)
    rounds = [
        _singles(log, start + np.flatnonzero(log.wanted[start:end]), events[start:end])
        for start, end in zip(starts, [*starts[1:], len(events)], strict=True)
    ]
    split = Split("replay", log, events[:half], len(log.catalogue), rounds)
    return _checked(split, "events to predict in the second half of the log")


def next_visit(log: Log, window_seconds: float | None = None) -> Split:
    """As a replay, but with one list before each return visit, for all the items of that visit."""
    events, replayed = log.events, replay(log, window_seconds)
    if not events.times.all():
        raise EvaluationError("Visits are told apart by time, so every event needs one.")
    order = np.argsort(events.users, kind="stable")
    is_same_user = np.diff(events.users[order], prepend=-1) == 0
    starts = np.flatnonzero(
        ~is_same_user | (np.diff(events.times[order], prepend=0) > VISIT_GAP_SECONDS)
    )
    targets = {
        int(visit[0]): np.unique(events.items[visit[log.wanted[visit]]])
        for visit, is_return in zip(np.split(order, starts[1:]), is_same_user[starts], strict=True)
        if is_return and log.wanted[visit].any()
    }
    firsts, start, rounds = np.sort([*targets]).astype(np.int64), len(replayed.fit), []
    for *_, window in replayed.rounds:
        own = firsts[slice(*np.searchsorted(firsts, [start, start := start + len(window)]))]
        rounds.append(Round(own, [targets[first] for first in own.tolist()], window))
    split = replace(replayed, name="next-visit", rounds=rounds)
    return _checked(split, "return visits in the second half of the log")


def last_item(log: Log) -> Split:
    """Each user's last event is the test. The one before is input, but never a training target."""
    # The users' last events fall at all sorts of times, so no one moment's trend suits them.
    events = replace(log.events, times=np.full(len(log.events), UNDATED))
    log, positions = replace(log, events=events), np.arange(len(events))
    tests = _last_among(events, positions[log.wanted])
    validations = _last_among(events, positions[positions < tests[events.users]])
    trainable = positions < validations[events.users]
    tested = np.bincount(events.users[trainable], minlength=len(tests)) > 0
    fit = events[trainable | ~tested[events.users]]
    rounds = [_singles(log, tests[tested], Events.none())]
    split = Split("last-item", log, fit, len(log.item_ids), rounds)
    return _checked(split, "users with three events or more")


def given(log: Log) -> Split:
    """One list for each user of the test file, to be scored against all their events there."""
    tests = np.flatnonzero(log.held_out)
    users, firsts = np.unique(log.events.users[tests], return_index=True)
    wanted = log[log.held_out & log.wanted].events
    pairs = np.unique(np.stack([wanted.users, wanted.items], 1), axis=0)
    tested, starts = np.unique(pairs[:, 0], return_index=True)
    positions = tests[firsts[np.searchsorted(users, tested)]]
    rounds = [Round(positions, np.split(pairs[:, 1], starts[1:]), Events.none())]
    split = Split("given", log, log.events[~log.held_out], len(log.item_ids), rounds)
    return _checked(split, "users with a test event that is not also among the other events")


def _singles(log: Log, positions: Ints, then_learn: Events) -> Round:
    return Round(positions, list(log.events.items[positions, None]), then_learn)


def _last_among(events: Events, positions: Ints) -> Ints:
    """Each user's last among these positions, or -1."""
    last = np.full(events.users.max(initial=-1) + 1, -1)
    np.maximum.at(last, events.users[positions], positions)
    return last


def _window_starts(events: Events, seconds: float) -> Ints:
    if events.times[0] == UNDATED:
        raise EvaluationError("Windows in time need a time on every event of the second half.")
    starts = np.unique((events.times - events.times[0]) // seconds, return_index=True)[1]
    if len(starts) > MOST_WINDOWS:
        raise EvaluationError(
            f"That makes {len(starts):,} windows, and the limit is {MOST_WINDOWS:,}. Widen them."
        )
    return starts


def _checked(split: Split, cases: str) -> Split:
    if (count := split.case_count) < FEWEST_CASES:
        raise EvaluationError(f"This split needs at least {FEWEST_CASES} {cases}, and has {count}.")
    if not len(split.fit):
        raise EvaluationError("This split needs events to learn from, and has none.")
    return split
