"""The calls of the API, whichever front end they arrive by."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..protos.v1 import recommender_pb2 as pb
from ..ranking.arrays import Ints
from ..ranking.events import DEFAULT_TYPE, History
from ..ranking.recommend import recommend
from ..store.event_types import MAX_TYPES
from ..store.histories import RECORD, NewEvent
from ..store.store import Store
from . import metrics, validation
from .replica import Replica
from .status import status
from .validation import InvalidError

Entry = TypeVar("Entry")
Checked = TypeVar("Checked")


class Service:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica

    def record_events(self, request: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        now = time.time()
        typed, rejected = _sift("events", request.events, lambda e: (e, self._type_of(e, now)))
        items = self._replica.item_numbers([event.item_id for event, _ in typed])
        events = [
            _new_event(event, item, event_type, now)
            for (event, event_type), item in zip(typed, items, strict=True)
        ]
        accepted = self._store.histories.record(events)
        duplicates = len(events) - accepted
        metrics.count_events(accepted=accepted, duplicate=duplicates, rejected=len(rejected))
        return pb.RecordEventsResponse(accepted=accepted, duplicates=duplicates, rejected=rejected)

    def upsert_items(self, request: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        changes, rejected = _sift("items", request.items, validation.item_change)
        self._replica.catch_up()  # Finds out before the write if Redis has lost its data.
        self._store.items.upsert(changes)
        return pb.UpsertItemsResponse(accepted=len(changes), rejected=rejected)

    def recommend(self, request: pb.RecommendRequest) -> pb.RecommendResponse:
        validation.check_visitor(request)
        k, rules = validation.list_length(request), validation.filter_rules(request.filter)
        history, seen = self._history(request.user_id, request.recent_item_ids)
        eligible = self._replica.eligible(rules, seen[:0] if request.include_seen else seen)
        model = self._replica.model
        ranking = recommend(model, self._replica.search, history, eligible, k)
        reply = pb.RecommendResponse(model_version=model.version if model else 0)
        for number, score in zip(ranking.items.tolist(), ranking.scores.tolist(), strict=True):
            item = self._replica.catalogue.items[number]
            reply.items.add(item_id=item.item_id, score=score, title=item.title)
        return reply

    def get_status(self, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
        return status(self._store, self._replica, request.mark)

    def _type_of(self, event: pb.Event, now: float) -> int:
        validation.check_event(event, now)
        number = self._store.types.number(event.type or DEFAULT_TYPE)
        if number is None:
            raise InvalidError(f"type is new, and the limit of {MAX_TYPES} types has been reached")
        return number

    def _history(self, user_id: str, recent_item_ids: Sequence[str]) -> tuple[History, Ints]:
        """The visitor's history and seen items, with the catalogue at least as new as they are."""
        had = self._replica.catalogue_version
        records, stamp = (
            self._store.histories.read(user_id) if user_id else (np.zeros(0, RECORD), None)
        )
        self._replica.catch_up(self._store.items.version(had, stamp))
        stored = self._store.types.history(records)
        recent = self._replica.catalogue.known(recent_item_ids)
        history = History(
            np.concatenate([stored.items, recent]),
            np.concatenate([stored.times, np.full(len(recent), time.time())]),
        )
        return history, np.concatenate([self._store.types.seen(records), recent])


def _sift(
    field: str, batch: Sequence[Entry], check: Callable[[Entry], Checked]
) -> tuple[list[Checked], list[pb.Rejection]]:
    """Part a batch into what passes the check and what does not."""
    validation.check_count(field, batch, validation.MAX_BATCH)
    good, rejected = [], []
    for index, entry in enumerate(batch):
        try:
            good.append(check(entry))
        except InvalidError as error:
            rejected.append(pb.Rejection(index=index, reason=str(error)))
    return good, rejected


def _new_event(event: pb.Event, item: int, event_type: int, now: float) -> NewEvent:
    own_time = event.HasField("time")
    time_us = event.time.ToMicroseconds() if own_time else int(now * 1e6)
    return NewEvent(event.user_id, item, event_type, time_us, event.event_id, own_time)
