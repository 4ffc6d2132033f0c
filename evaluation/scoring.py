"""Runs methods through a split, and records each target's rank."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.arrays import Floats, Ints, Mask, with_rows
from ..core.events import Events
from ..ranking.metrics import places
from .splits import Case, Split, Timelines

_SCORES_AT_ONCE, _CASES_AT_ONCE = 4_000_000, 256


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


def score(method: Method, split: Split, k: int) -> Outcome:
    return score_all({"": method}, split, k)[""]


def score_all(
    methods: Mapping[str, Method],
    split: Split,
    k: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> dict[str, Outcome]:
    timelines, done, total = Timelines(split.log), 0, split.case_count
    parts: dict[str, list[tuple[np.ndarray, ...]]] = {name: [] for name in methods}
    learned = np.zeros(len(split.log.item_ids), np.bool_)
    learned[split.fit.items] = True
    item_count = max(split.known_items, int(split.fit.items.max()) + 1)
    for method in methods.values():
        method.fit(split.fit, item_count)

    for number, round_ in enumerate(split.rounds):
        at_once = min(max(1, _SCORES_AT_ONCE // item_count), _CASES_AT_ONCE)
        for start in range(0, len(round_.positions), at_once):
            chosen = slice(start, start + at_once)
            asked = map(timelines.case, round_.positions[chosen], round_.targets[chosen])
            cases = [case._replace(k=k) for case in asked]
            targets, rows = with_rows([case.targets for case in cases])
            users = np.array([case.user for case in cases])
            new_user = np.array([not len(case.history.items) for case in cases])
            for name, method in methods.items():
                scores = _without_excluded(method.scores(cases), cases)
                found, lists = places(scores, rows, targets, k)
                of_cases = users, np.full(len(cases), number), new_user, lists
                parts[name].append((*of_cases, done + rows, found, ~learned[targets]))
            done += len(cases)
            on_progress(done / total)
        if number + 1 < len(split.rounds):
            learned[round_.then_learn.items] = True
            item_count = max(item_count, int(round_.then_learn.items.max()) + 1)
            for method in methods.values():
                method.learn(round_.then_learn, item_count)
    return {
        name: Outcome(k, item_count, *map(np.concatenate, zip(*own, strict=True)))
        for name, own in parts.items()
    }


def _without_excluded(scores: Floats, cases: Sequence[Case]) -> Floats:
    items, rows = with_rows([case.excluded for case in cases])
    known = items < scores.shape[1]
    scores[rows[known], items[known]] = -np.inf
    return scores
