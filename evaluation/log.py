"""An event log in memory, with ids turned into numbers."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Doubles, Ints, Mask
from ..core.catalogue import Item
from ..core.event_types import EventTypes, is_named
from ..core.events import UNDATED, Events
from ..core.user_history import NumberedTypes


class EvaluationError(Exception):
    """The log cannot be evaluated as asked. The message says what it lacks."""


class Row(NamedTuple):
    user_id: str
    item_id: str
    type: str
    time: float
    context: tuple[str, ...] = ()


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
    types: NumberedTypes = field(default_factory=lambda: NumberedTypes(["view"], EventTypes({})))
    others: Events = field(default_factory=Events.none)  # Never scored. In time order.

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        columns = self.events[rows], self.wanted[rows], self.held_out[rows]
        return replace(self, events=columns[0], wanted=columns[1], held_out=columns[2])

    def with_others(self, events: Events, after: float = UNDATED) -> tuple[Events, Ints]:
        """These events among the others from after that time until their last, and their rows."""
        clocks, times = np.maximum.accumulate(events.times), self.others.times
        others = self.others[(times > after) & (times <= clocks.max(initial=UNDATED))]
        order = np.argsort(np.append(clocks, others.times), kind="stable")
        return Events.joined([events, others])[order], np.flatnonzero(order < len(events))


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
    to predict, and the first of any other. Dislikes and removals go among the others."""
    catalogue = list({item.item_id: item for item in items}.values())
    numbers = {item.item_id: number for number, item in enumerate(catalogue)}
    users: dict[str, int] = {}
    types: dict[str, int] = {}
    event_types = EventTypes(weights or {})
    weight, takes_back = cache(event_types.weight), cache(event_types.takes_back)
    codes, times, contexts, others = array("q"), array("d"), [], []
    for is_test, part in enumerate((rows, test_rows)):
        for row in part:
            if weight(row.type) > 0:
                codes.append(users.setdefault(row.user_id, len(users)))
                codes.append(numbers.setdefault(row.item_id, len(numbers)))
                codes.extend((types.setdefault(row.type.lower(), len(types)), is_test))
                times.append(row.time)
                contexts.append(row.context or None)
            elif (weight(row.type) or takes_back(row.type)) and not is_test:
                others.append(row)
    predicted = [kind for name, kind in types.items() if not predict or is_named(name, predict)]
    if predict and not predicted:
        raise EvaluationError(
            f"No event has the type {predict!r}. The log has: {', '.join(list(types)[:20])}."
        )

    table = np.asarray(codes, np.int64).reshape(-1, 4)
    order = np.lexsort((np.asarray(times), table[:, 3]))
    (user, item, kind, is_test), time = table[order].T, np.asarray(times)[order]
    wanted = np.isin(kind, predicted)
    # As in the server, a resent event is a duplicate even where repeats count.
    distinct = _firsts(user, item, kind, np.where(time == UNDATED, -1 - order, time))
    kept = distinct if repeats else _firsts(user, item, wanted)
    # Without a user's returns to an item, a model could not learn that they end in a purchase.
    returns = np.setdiff1d(distinct[is_test[distinct] == 0], kept) if predict else kept[:0]

    by_appearance = np.concatenate([np.arange(len(catalogue)), item])
    by_appearance = by_appearance[_firsts(by_appearance)]
    ids, renumbered = list(numbers), np.argsort(by_appearance)
    other_codes = [
        (users[u], renumbered[numbers[i]], types.setdefault(name.lower(), len(types)), time)
        for u, i, name, time, _ in others
        if u in users and i in numbers
    ]
    numbered = NumberedTypes([*types], event_types)

    def events(users: Ints, items: Ints, kinds: Ints, times: Doubles) -> Events:
        return Events(users, items, times, numbered.weights[kinds], kinds.astype(np.uint32))

    *other_columns, other_times = np.array(other_codes).reshape(-1, 4).T
    negative = events(*np.array(other_columns, np.int64), other_times)  # pyright: ignore[reportCallIssue]
    positive = events(user, renumbered[item], kind, time)
    positive = replace(positive, contexts=np.fromiter(contexts, object, len(contexts))[order])
    unscored = Events.joined([negative, positive[returns]])
    return Log(
        positive,
        wanted,
        is_test == 1,
        [replace(entry, number=number) for number, entry in enumerate(catalogue)],
        [ids[number] for number in by_appearance],
        repeats,
        numbered,
        unscored[np.argsort(unscored.times, kind="stable")],
    )[kept]


def _firsts(*columns: np.ndarray) -> Ints:
    """The rows, in order, at which each combination of values first occurs."""
    order = np.lexsort(columns)
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)
    return np.sort(order[is_first])
