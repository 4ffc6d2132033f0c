"""A cascade that follows the store: what it has read, and what it has published."""

import time
from collections.abc import Callable
from dataclasses import astuple
from itertools import islice

import numpy as np

from ...core.arrays import Ints, Tensors
from ...core.events import Events
from ...store.connection import PARTITIONS
from ...store.store import Store
from ..cascade import Cascade
from ..data.past import Past
from ..deltas import DeltaMaker
from ..learner import EVENTS_PER_ROUND
from . import metrics
from .publisher import Publisher, PublishJob
from .reading import Update, read_streams
from .refits import Refits

_ITEMS_AT_ONCE = 5000  # They may have long descriptions and embeddings.
_REPLAYED_UP_TO_BACKLOG = 2 * EVENTS_PER_ROUND  # Further behind, replay stops to catch up.
_UNTRAINED_EVENTS_PER_ROUND = 32_768
_SIZING_SECONDS_PER_ITEM = 2e-5  # Between searches for retired items, which read every row.


class Generation:
    def __init__(self, store: Store, cascade: Cascade) -> None:
        self.cascade = cascade
        self.positions: Ints = np.zeros(PARTITIONS, np.int64)
        self.skipped_from: Ints | None = None  # It lacks some of the events after these positions.
        self.catalogue_version = 0
        self.refits = Refits()
        self.number = 0  # The `generation` of its models. 0 starts a new one.
        self.unpublished: list[Events] = []  # One for each round that has been learned since.
        self.published_at = self.saved_at = time.monotonic()
        self._is_saved = True
        self._sized_at = 0.0
        self._store = store
        self._merges: list[tuple[int, int]] = []
        self._delta_maker: DeltaMaker | None = None

    @property
    def unfitted(self) -> int:
        """The events that it has read past, and that only a fit or a reload will learn well."""
        if self.refits.is_due:
            return max(self.refits.streamed or self.refits.fitted, 1)
        return (
            0 if self.skipped_from is None else int(abs(self.positions - self.skipped_from).sum())
        )

    @property
    def may_checkpoint(self) -> bool:
        """A model that waits for its first fit is nothing to go back to."""
        return self.refits.fitted > 0 or not self.refits.is_due

    @property
    def needs_checkpoint(self) -> bool:
        return self.may_checkpoint and not self._is_saved

    def is_oversized(self) -> bool:
        if self.cascade.is_full:
            return True
        if time.monotonic() < self._sized_at + _SIZING_SECONDS_PER_ITEM * self.cascade.rows.size:
            return False
        self._sized_at = time.monotonic()
        return len(self.cascade.retirable()) > 0

    def load(self, checkpoint: Tensors) -> None:
        self.cascade.load_state(checkpoint)
        self.refits = Refits(*checkpoint["refits"].tolist())
        self.positions = checkpoint["positions"].copy()  # A view would keep the whole file.

    def remember(self, past: Past) -> None:
        self.describe_items()  # After the events were read, so that it covers their items.
        self.cascade.remember(past, self._store.types.current())

    def describe_items(self) -> int:
        """The first rank reads for all, or an item that changes meanwhile would differ."""
        changes, count = self._store.items.changes(self.catalogue_version, with_content=True), 0
        ranks = self.cascade.learner.ranks
        while some := ranks.share([*islice(changes, _ITEMS_AT_ONCE * ranks.is_first)]):
            self.catalogue_version = some[-1][0]
            count += self.cascade.describe([item for _, item in some])
        return count

    def has_news(self, heads: Ints) -> bool:
        items_changed = self._store.items.version(self.catalogue_version) > self.catalogue_version
        return items_changed or bool((heads != self.positions).any())

    def learn_from_streams(self, heads: Ints) -> int:
        """Returns how many events it read. An import is only remembered, and left to its fit."""
        is_behind = self._note_backlog(heads) - EVENTS_PER_ROUND > _REPLAYED_UP_TO_BACKLOG
        trains = not (is_behind and self.refits.is_due)
        about = EVENTS_PER_ROUND if trains else _UNTRAINED_EVENTS_PER_ROUND
        update = read_streams(self._store, self.positions, heads, about)
        self.apply(update, trains, with_replay=not is_behind)
        return len(update.past.events)

    def skip_to(self, heads: Ints) -> None:
        """A reload will fill the gap."""
        self._note_backlog(heads)
        self.apply(Update.skipping(self.positions, heads))

    def apply(self, update: Update, trains: bool = True, with_replay: bool = True) -> None:
        """The ranker gets the events with the next publication, or with `count`."""
        cascade, (events, earlier, _) = self.cascade, update.past
        self.refits.streamed += earlier.events
        self.refits.note(events.positive, cascade.learner.buffer.clock, self.describe_items())
        if earlier.events:
            cascade.add_earlier(earlier)
        cascade.learn(events, trains, with_replay)
        metrics.UNREPLAYED.inc(len(events.positive) if trains and not with_replay else 0)
        cascade.learner.merge_users(update.merges)
        self.unpublished.append(events)
        self._merges += update.merges
        self.positions, self._is_saved = update.positions, False
        if self.skipped_from is None:
            self.skipped_from = update.skipped_from
        if update.forgotten:
            self.count()
            cascade.learner.forget_users(update.forgotten)
            cascade.ranker.forget_users(update.forgotten)

    def count(self) -> None:
        """Hand the ranker its events without a model. The publisher must be done with it."""
        ranker, events = self.cascade.ranker, Events.joined(self.unpublished)
        ranker.take_in(events, self._store.types.known, model=None)
        ranker.log.merge_users(self._merges)
        self.unpublished, self._merges = [Events.none()], []

    def publish(
        self,
        publisher: Publisher,
        whole: bool = False,
        with_checkpoint: bool = False,
        compared: bool = True,
    ) -> None:
        if not (delta_maker := self._delta_maker):
            publisher.wait()
            manifest = self._store.models.manifest()
            version = max(manifest.version, manifest.skipped)
            delta_maker = self._delta_maker = self.cascade.delta_maker(version, self.number)
            self.number = delta_maker.generation
        whole = whole or not delta_maker.has_snapshot or publisher.has_too_many_deltas()
        draft = delta_maker.snapshot if whole else delta_maker.delta
        # While all events fit, reading the histories costs no more than reading that file.
        needs_file = self.cascade.earlier.events and self.skipped_from is None
        job = PublishJob(
            draft(self.positions, self.catalogue_version),
            self.unfitted,
            is_snapshot=whole,
            is_compared=compared and self.refits.fitted > 0,
            checkpoint=self.checkpoint() if with_checkpoint else None,
            past=self.cascade.past if needs_file else None,
            ranker=self.cascade.ranker,
            events=Events.joined(self.unpublished),
            types=self._store.types.known,
            merges=self._merges,
        )
        publisher.send(job)
        self.unpublished, self._merges, self.published_at = [], [], time.monotonic()
        if with_checkpoint:
            self._is_saved, self.saved_at = True, self.published_at

    def checkpoint(self) -> Callable[[], Tensors]:
        positions = self.positions if self.skipped_from is None else self.skipped_from
        progress = {"positions": positions, "refits": np.array(astuple(self.refits), np.int64)}
        fetch = self.cascade.state()
        return lambda: fetch() | progress

    def _note_backlog(self, heads: Ints) -> int:
        if (backlog := int((heads - self.positions).sum())) > self.refits.known:
            stored, weights = self._store.totals().by_type, self._store.types.current().weights
            self.refits.note_stored(sum(n for kind, n in stored.items() if weights[kind] > 0))
        return backlog
