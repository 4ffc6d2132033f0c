"""One generation of the model, from a fit or a restore on: what it has read and published."""

import time
from collections.abc import Callable, Mapping
from dataclasses import astuple, replace
from itertools import islice

import numpy as np

from ...core.arrays import Ints, Tensors
from ...core.events import Events
from ...store.connection import PARTITIONS
from ...store.details import Context
from ...store.store import Store
from ...store.walks import is_up_to
from .. import fitting
from ..deltas import DeltaMaker
from ..learner import EVENTS_PER_ROUND, Learner
from ..ranker.learner import RankerLearner
from . import metrics
from .publisher import Publisher, PublishJob
from .refits import Refits

_ITEMS_AT_ONCE = 5000  # They may have long descriptions and embeddings.
_REPLAYED_UP_TO_BACKLOG = 2 * EVENTS_PER_ROUND  # Further behind, replay stops to catch up.


class Generation:
    def __init__(
        self, store: Store, learner: Learner, ranker: RankerLearner, publisher: Publisher
    ) -> None:
        self.learner = learner
        self.positions: Ints = np.zeros(PARTITIONS, np.int64)
        self.catalogue_version = 0
        self.refits = Refits()
        self.unpublished: list[Events] = []  # One for each round that has been learned since.
        self.published_at = self.saved_at = time.monotonic()
        self.is_saved = True
        self._store = store
        self._publisher = publisher
        self._ranker = ranker  # Only to be used while the publisher is empty.
        self._merges: list[tuple[int, int]] = []
        self._delta_maker = self._new_delta_maker()

    def restore(self, checkpoint: Tensors, positions: Ints | None = None) -> None:
        """With later positions, the events up to them fill the replay buffer, untrained."""
        self._load(checkpoint)
        self.positions = self.positions if positions is None else positions
        self._remember(self._read_histories(self.positions)[0])

    def restore_and_catch_up(self, checkpoint: Tensors, heads: Ints) -> int:
        """Learn the backlog from the histories, which unlike the streams hold no deleted event.

        Returns the backlog's size. If that makes a fit due, the backlog is left to the fit.
        """
        self._load(checkpoint)
        learned, backlog = self._read_histories(self.positions, heads)
        self._remember(learned)
        self.refits.note(backlog.positive, self.learner.buffer.clock)
        if not self.refits.is_due():
            backlog = backlog[np.argsort(backlog.times, kind="stable")]
            self._count(backlog)
            backlog = backlog.positive
            for start in range(0, len(backlog), EVENTS_PER_ROUND):
                self._learn(backlog[start : start + EVENTS_PER_ROUND], len(backlog) - start)
            self.positions = heads
        return len(backlog)

    def fit(self, heads: Ints, with_preview: bool) -> None:
        """The preview is the untrained model. It ranks by trend, and claims no event as learned."""

        def preview() -> None:
            if with_preview:
                self.publish(whole=True, compared=False)
                self._publisher.wait()

        events = self._read_histories(heads)[0]
        fitting.fit(self.learner, self._ranker, events, self._store.types.known, preview)
        self.positions, self.refits = heads, Refits(fitted=self.learner.buffer.size)
        # A new generation: the fitted embeddings are not in the same space as the preview's.
        self._delta_maker = self._new_delta_maker()

    def has_news(self, heads: Ints) -> bool:
        items_changed = self._store.items.version(self.catalogue_version) > self.catalogue_version
        return items_changed or bool((heads != self.positions).any())

    def learn_from_streams(self, heads: Ints) -> int:
        """Returns how many events it read."""
        news = self._store.streams.read(self.positions, heads, EVENTS_PER_ROUND)
        events = self._events(news.events, news.contexts)
        self.refits.mistaught += self._describe_items()
        self.refits.note(events.positive, self.learner.buffer.clock)
        if self.refits.is_due():
            # Nothing more is published, so whoever waits for this import waits for the fit.
            self.unpublished, self.is_saved = [], True
            return 0
        self._learn(events.positive, backlog=int((heads - news.positions).sum()))
        self.learner.merge_users(news.merges)
        self.unpublished.append(events)
        self._merges += news.merges
        self.positions, self.is_saved = news.positions, False
        return len(events)

    def publish(
        self, whole: bool = False, with_checkpoint: bool = False, compared: bool = True
    ) -> None:
        delta_maker = self._delta_maker
        whole = whole or not delta_maker.has_snapshot or self._publisher.has_too_many_deltas()
        draft = delta_maker.snapshot if whole else delta_maker.delta
        job = PublishJob(
            draft(self.positions, self.catalogue_version),
            is_snapshot=whole,
            is_compared=compared,
            checkpoint=self.checkpoint() if with_checkpoint else None,
            ranker=self._ranker,
            events=Events.joined(self.unpublished),
            types=self._store.types.known,
            merges=self._merges,
        )
        self._publisher.send(job)
        self.unpublished, self._merges, self.published_at = [], [], time.monotonic()
        if with_checkpoint:
            self.is_saved, self.saved_at = True, self.published_at

    def checkpoint(self) -> Callable[[], Tensors]:
        progress = {"positions": self.positions, "refits": np.array(astuple(self.refits))}
        fetch = self.learner.state()
        return lambda: fetch() | self._ranker.state() | progress

    def _load(self, checkpoint: Tensors) -> None:
        self.learner.load_state(checkpoint)
        self._ranker.load_state(checkpoint)
        self.refits = Refits(*checkpoint["refits"].tolist())
        self.positions = checkpoint["positions"]

    def _remember(self, events: Events) -> None:
        events = self.learner.in_order(events)
        self.learner.remember(events.positive, are_in_order=True)
        self._count(events)

    def _count(self, events: Events) -> None:
        self._ranker.learn(self._ranker.log.add(events, self._store.types.known), model=None)

    def _learn(self, events: Events, backlog: int) -> None:
        with_replay = backlog <= _REPLAYED_UP_TO_BACKLOG
        self.learner.learn(events, with_replay)
        metrics.UNREPLAYED.inc(0 if with_replay else len(events))

    def _read_histories(self, positions: Ints, heads: Ints | None = None) -> tuple[Events, Events]:
        """The events up to `positions`, and those from there to the streams' `heads`."""
        streamed, places, contexts = self._store.walks.scan(positions if heads is None else heads)
        self._describe_items()  # After the read, so that it covers every item of these events.
        events, is_read = self._events(streamed, contexts), is_up_to(places, positions)
        return events[is_read], events[~is_read]

    def _new_delta_maker(self) -> DeltaMaker:
        self._publisher.wait()
        manifest = self._store.models.manifest()
        return DeltaMaker(self.learner, max(manifest.version, manifest.skipped))

    def _describe_items(self) -> int:
        changes, count = self._store.items.changes(self.catalogue_version, with_content=True), 0
        while some := list(islice(changes, _ITEMS_AT_ONCE)):
            self.catalogue_version = some[-1][0]
            count += self.learner.describe([item for _, item in some])
        return count

    def _events(self, streamed: np.ndarray, contexts: Mapping[int, Context]) -> Events:
        events = self._store.types.events(streamed, contexts)
        # A sender whose clock runs fast must not age everybody else's trend.
        return replace(events, times=np.minimum(events.times, time.time()))
