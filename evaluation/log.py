"""An event log in memory, with ids turned into numbers."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Ints, Mask
from ..core.catalogue import Item
from ..core.event_types import EventTypes, is_named
from ..core.events import UNDATED, Events


class EvaluationError(Exception):
    """The log cannot be evaluated as asked. The message says what it lacks."""


class Row(NamedTuple):
    user_id: str
    item_id: str
    type: str
    time: float


@dataclass(frozen=True)
class Log:
    """Positive events in time order. Items are numbered as they become known: the catalogue's
    first, then the rest by first event, so the items known at any moment are a prefix."""

    events: Events
    wanted: Mask  # Events of the type to predict.
    held_out: Mask  # Events from a test file.
    catalogue: Sequence[Item]
    item_ids: Sequence[str]
    repeats: bool

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        columns = self.events[rows], self.wanted[rows], self.held_out[rows]
        return replace(self, events=columns[0], wanted=columns[1], held_out=columns[2])


def build_log(
    rows: Iterable[Row],
    items: Iterable[Item] = (),
    test_rows: Iterable[Row] = (),
    *,
    predict: str | None = None,
    repeats: bool = False,
    weights: Mapping[str, float] | None = None,
) -> Log:
    """Unless repeats count, only a user's first event on an item is kept: the first of the type
    to predict, and the first of any other."""
    catalogue = list({item.item_id: item for item in items}.values())
    numbers = {item.item_id: number for number, item in enumerate(catalogue)}
    users: dict[str, int] = {}
    types: dict[str, int] = {}
    weight = cache(EventTypes(weights or {}).weight)
    codes, times = array("q"), array("d")
    for is_test, part in enumerate((rows, test_rows)):
        for row in part:
            if weight(row.type) > 0:
                codes.append(users.setdefault(row.user_id, len(users)))
                codes.append(numbers.setdefault(row.item_id, len(numbers)))
                codes.extend((types.setdefault(row.type.lower(), len(types)), is_test))
                times.append(row.time)
    predicted = [kind for name, kind in types.items() if not predict or is_named(name, predict)]
    if predict and not predicted:
        raise EvaluationError(
            f"No event has the type {predict!r}. The log has: {', '.join(list(types)[:20])}."
        )

    table = np.asarray(codes, np.int64).reshape(-1, 4)
    order = np.lexsort((np.asarray(times), table[:, 3]))
    (user, item, kind, is_test), time = table[order].T, np.asarray(times)[order]
    wanted = np.isin(kind, predicted)
    if repeats:  # As in the server, a resent event is still a duplicate.
        kept = _firsts(user, item, kind, np.where(time == UNDATED, -1 - order, time))
    else:
        kept = _firsts(user, item, wanted)

    by_appearance = np.concatenate([np.arange(len(catalogue)), item])
    by_appearance = by_appearance[_firsts(by_appearance)]
    ids = list(numbers)
    return Log(
        Events(
            user,
            np.argsort(by_appearance)[item],
            time,
            np.array([*map(weight, types)], np.float32)[kind],
        ),
        wanted,
        is_test == 1,
        [replace(entry, number=number) for number, entry in enumerate(catalogue)],
        [ids[number] for number in by_appearance],
        repeats,
    )[kept]


def _firsts(*columns: np.ndarray) -> Ints:
    """The rows, in order, at which each combination of values first occurs."""
    order = np.lexsort(columns)
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)
    return np.sort(order[is_first])
