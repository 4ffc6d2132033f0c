"""Runs a method through a split, and records each target's rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.arrays import Floats, Ints, Mask, ragged
from ..core.events import Events
from ..ranking.metrics import places
from .splits import Case, Split, Timelines

_SCORES_AT_ONCE = 4_000_000


class Method(Protocol):
    """`item_count` is how many items are known by then, and so how many columns scores have."""

    def fit(self, events: Events, item_count: int) -> None: ...

    def learn(self, events: Events, item_count: int) -> None: ...

    def scores(self, cases: Sequence[Case]) -> Floats: ...


@dataclass(frozen=True)
class Outcome:
    k: int
    item_count: int
    # One entry for each case:
    users: Ints
    rounds: Ints
    new_user: Mask  # The history was empty.
    lists: Ints
    # One entry for each target:
    cases: Ints
    places: Ints
    new_item: Mask  # The method had learned no event on it.


def score(
    method: Method, split: Split, k: int, on_progress: Callable[[float], None] = lambda _: None
) -> Outcome:
    timelines, parts, done, total = Timelines(split.log), [], 0, split.case_count
    learned = np.zeros(len(split.log.item_ids), np.bool_)
    learned[split.fit.items] = True
    item_count = max(split.known_items, int(split.fit.items.max()) + 1)
    method.fit(split.fit, item_count)

    for number, round_ in enumerate(split.rounds):
        at_once = max(1, _SCORES_AT_ONCE // item_count)
        for start in range(0, len(round_.positions), at_once):
            chosen = slice(start, start + at_once)
            asked = map(timelines.case, round_.positions[chosen], round_.targets[chosen])
            cases = [case._replace(k=k) for case in asked]
            rows, targets = _flat([case.targets for case in cases])
            found, lists = places(_without_excluded(method.scores(cases), cases), rows, targets, k)
            users = np.array([case.user for case in cases])
            new_user = np.array([not len(case.history.items) for case in cases])
            of_cases = users, np.full(len(cases), number), new_user, lists
            parts.append((*of_cases, done + rows, found, ~learned[targets]))
            done += len(cases)
            on_progress(done / total)
        if number + 1 < len(split.rounds):
            learned[round_.then_learn.items] = True
            item_count = max(item_count, int(round_.then_learn.items.max()) + 1)
            method.learn(round_.then_learn, item_count)
    return Outcome(k, item_count, *map(np.concatenate, zip(*parts, strict=True)))


def _without_excluded(scores: Floats, cases: Sequence[Case]) -> Floats:
    rows, items = _flat([case.excluded for case in cases])
    known = items < scores.shape[1]
    scores[rows[known], items[known]] = -np.inf
    return scores


def _flat(groups: Sequence[Ints]) -> tuple[Ints, Ints]:
    return ragged(np.array([len(group) for group in groups]))[0], np.concatenate(groups)
