"""Both stages' learners as one, for the trainer and for evaluation. Nothing here does I/O."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..core.arrays import NO_ITEMS, Ints, Tensors
from ..core.catalogue import Item
from ..core.events import Events
from ..core.progress import OnProgress
from ..core.user_history import NumberedTypes
from ..ranking.model import Model
from .backend import Backend
from .data.item_rows import ItemRows, are_quiet
from .data.past import EarlierTrend, OnDrop, Past, Window
from .deltas import NO_POSITIONS, DeltaMaker
from .learner import EVENTS_PER_ROUND, Learner, StepReport
from .memory import OVERFLOW, event_capacity
from .ranker.learner import RankerLearner
from .ranks import ALONE, Ranks
from .settings import Tower, TrainingSettings
from .stopping import held_out_count

_EFFORT = 4  # A fit has few rounds, so it makes more lists in each.
_WARM_UP_CAPACITIES = 3  # So that a fit takes a bounded time, apart from its reading.
_FEWEST_RETIRED, _LEAST_RETIRED_SHARE = 100, 0.2  # Fewer are not worth a rebuild.


class Cascade:
    """Items go by their numbers here and in the ranker, and by their rows in the learner.

    It never drops an event or a row. When it has too many, a new one is built from its `past`.
    """

    def __init__(
        self,
        settings: TrainingSettings,
        backend: Backend,
        on_step: Callable[[StepReport], None] = lambda _: None,
        retired: Ints = NO_ITEMS,
        tower: Tower = "history",
        ranks: Ranks = ALONE,
    ) -> None:
        self.learner = Learner(settings, backend, on_step, tower, ranks)
        self.rows = ItemRows(retired)
        self.capacity = event_capacity(settings, backend.device)
        self.ranker = RankerLearner(settings, self.capacity)
        self.earlier = EarlierTrend()
        self._warmed_up = 0

    @property
    def is_full(self) -> bool:
        return self.ranker.log.size > OVERFLOW * self.capacity

    def reserve_items(self, count: int = 0) -> None:
        self.rows.cover(count)
        self.learner.reserve_items(len(self.rows.numbers))

    def describe(self, items: Sequence[Item]) -> int:
        """As `Learner.describe`."""
        items = self.rows.items(items, time.time())
        self.reserve_items()
        return self.learner.describe(items) if items else 0

    def remember(self, past: Past, types: NumberedTypes) -> None:
        """For a new cascade, with or without loaded weights. Trains nothing."""
        positions = self.ranker.log.add(self._fill_buffer(past), types)
        if past.pairs:
            self.ranker.counting.resume(past.pairs, positions, self.rows.retired())
        else:
            self.ranker.counting.add(positions)

    def fit(self, past: Past, types: NumberedTypes, note: OnProgress = lambda *_: None) -> None:
        """The ranker trains on the events that retrieval holds out, as they are replayed."""
        events = self._fill_buffer(past, lambda old: self.warm_up(old, types, len(old), note))
        places = np.append(np.flatnonzero(events.weights > 0), len(events))
        delta_maker, model, done = self.delta_maker(), None, 0

        def take_in(end: int) -> None:
            nonlocal done
            self.ranker.take_in(events[done:end], types, model, _EFFORT)
            done = end

        def before_round(start: int, end: int) -> None:
            nonlocal model
            held_out = held_out_count(size := len(places) - 1)
            note("training the ranker", 1 - (size - start) / held_out)
            take_in(places[start])
            draft = delta_maker.delta if model else delta_maker.snapshot
            delta = self.ranker.added_to(draft(NO_POSITIONS, 0)(), is_snapshot=not model)
            model = Model(delta, model)
            take_in(places[end])

        self.learner.fit(before_round, partial(note, "training"))
        if self.learner.ranks.is_first:
            take_in(len(events))

    def warm_up(self, events: Events, types: NumberedTypes, excess: int, note: OnProgress) -> None:
        """Ahead of a fit: a little training on some of the `excess` events that have no room."""
        most = _WARM_UP_CAPACITIES * self.capacity
        if self._warmed_up == most:
            return

        def on_progress(share: float) -> None:
            note("warming up", (self._warmed_up + share * len(some)) / max(min(excess, most), 1))

        events = self.rows.without_retired(Past(events), time.time()).events
        events = self.learner.in_order(events)[self._warmed_up - most :]
        for start in range(0, len(events), self.capacity):
            some = events[start : start + self.capacity]
            self.learner.warm_up(self._by_rows(some), on_progress)
            self.ranker.counting.add_apart(some, types)
            self._warmed_up += len(some)

    def learn(self, events: Events, trains: bool = True, with_replay: bool = True) -> None:
        """Only retrieval learns here, since the ranker needs the model that is in service."""
        events = self._by_rows(events)
        if not trains:
            self.learner.remember(events)
            return
        for start in range(0, len(events), EVENTS_PER_ROUND):
            self.learner.learn(events[start : start + EVENTS_PER_ROUND], with_replay)

    def add_earlier(self, earlier: EarlierTrend) -> None:
        """The trend of events that it will not hold."""
        self.earlier, rows = self.earlier.joined(earlier), self.rows.of(earlier.items)
        self.reserve_items()
        self.learner.buffer.add_earlier(earlier._replace(items=rows))

    def past(self) -> Past:
        return Past(self.ranker.log.events(), self.earlier, self.ranker.counting.state())

    def retirable(self) -> Ints:
        """The items that are long gone and have no recent events, if they are many."""
        rows = self.rows.long_gone(now := time.time())
        rows = rows[are_quiet(self.learner.buffer.levels[rows].cpu().numpy(), now)]
        are_many = len(rows) >= max(_FEWEST_RETIRED, _LEAST_RETIRED_SHARE * len(self.rows.numbers))
        return self.rows.numbers[rows] if are_many else NO_ITEMS

    def delta_maker(self, version: int = 0, generation: int = 0) -> DeltaMaker:
        return DeltaMaker(self.learner, version, generation, self.rows)

    def state(self) -> Callable[[], Tensors]:
        """The ranker's part is as of the fetch, so its own thread must fetch it."""
        fetch, rows = self.learner.state(), self.rows.state()
        return lambda: fetch() | rows | self.ranker.state()

    def load_state(self, checkpoint: Tensors) -> None:
        self.learner.load_state(self.rows.load_state(checkpoint))
        self.ranker.load_state(checkpoint)

    def _by_rows(self, events: Events) -> Events:
        """The positive ones, as the learner takes them."""
        events = self.rows.events(events.positive)
        self.reserve_items()
        return events

    def _fill_buffer(self, past: Past, on_drop: OnDrop | None = None) -> Events:
        """Returns the events that fit, in the order of learning."""
        past = self.rows.without_retired(past, time.time())
        if len(past.events) > self.capacity:
            (window := Window(self.capacity, on_drop)).add(past)
            past = window.take()
        self.add_earlier(past.earlier)
        events = self.learner.in_order(past.events)
        self.learner.remember(self._by_rows(events), are_in_order=True)
        return events
