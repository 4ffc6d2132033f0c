"""The calls on events and users."""

import time
from collections.abc import Iterator

import numpy as np

from ..protos.v1 import recommender_pb2 as pb
from ..ranking.treatments import DEFAULT_TYPE
from ..store.event_types import MAX_TYPES
from ..store.histories import NewEvent, event_id
from ..store.store import Store
from . import metrics, tokens, validation
from .replica import Replica
from .validation import InvalidError

_DEFAULT_PAGE_SIZE = 100


class EventCalls:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica

    def record_events(self, request: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        self._replica.check_store()
        now = time.time()
        typed, rejected = validation.sift(
            "events", request.events, lambda e: (e, self._type_of(e, now))
        )
        items = self._replica.item_numbers([event.item_id for event, _ in typed])
        is_new = self._store.histories.record(
            _new_event(event, item, event_type, now)
            for (event, event_type), item in zip(typed, items, strict=True)
        )
        accepted, duplicates = sum(is_new), is_new.count(False)
        metrics.count_events(accepted=accepted, duplicate=duplicates, rejected=len(rejected))
        for (event, _), was_new in zip(typed, is_new, strict=True):
            if was_new and event.recommendation_id:
                metrics.count_outcome(event.recommendation_id, event.type.lower() or DEFAULT_TYPE)
        return pb.RecordEventsResponse(accepted=accepted, duplicates=duplicates, rejected=rejected)

    def list_events(self, request: pb.ListEventsRequest) -> pb.ListEventsResponse:
        place = tokens.read_place(request.page_token)
        histories, following = self._store.histories.page(place)
        self._replica.catch_up()
        reply = pb.ListEventsResponse(next_page_token=tokens.write_place(following))
        for user_id, records in histories:
            reply.events.extend(self._events(user_id, records))
        return reply

    def get_history(self, request: pb.GetHistoryRequest) -> pb.GetHistoryResponse:
        """A token names the last event given, so new events do not shift the pages."""
        validation.check_id("user_id", request.user_id)
        size = validation.count_or(request, "page_size", _DEFAULT_PAGE_SIZE)
        ((user_id, records),) = self._replica.histories([request.user_id])
        end, times = len(records), records["time_us"]
        if request.page_token:
            time_us, place_among_ties = tokens.read("history", request.page_token).tolist()
            first, last = (int(np.searchsorted(times, time_us, side)) for side in ("left", "right"))
            end = min(first + place_among_ties, last)
        start = max(end - size, 0)
        mark = (times[start], start - np.searchsorted(times, times[start])) if start else ()
        return pb.GetHistoryResponse(
            events=self._events(user_id, records[start:end][::-1]),
            next_page_token=tokens.write("history", mark),
            total=len(records),
        )

    def merge_user(self, request: pb.MergeUserRequest) -> pb.MergeUserResponse:
        validation.check_id("visitor_id", request.visitor_id)
        validation.check_id("user_id", request.user_id)
        self._store.users.merge(request.visitor_id, request.user_id)
        return pb.MergeUserResponse()

    def delete_user(self, request: pb.DeleteUserRequest) -> pb.DeleteUserResponse:
        validation.check_id("user_id", request.user_id)
        self._store.users.delete(request.user_id)
        return pb.DeleteUserResponse()

    def list_aliases(self, request: pb.ListAliasesRequest) -> pb.ListAliasesResponse:
        place = tokens.read_place(request.page_token)
        aliases, following = self._store.histories.walk("aliases", place)
        return pb.ListAliasesResponse(
            aliases=[
                {"visitor_id": visitor.decode(), "user_id": user}
                for visitor, user in aliases.items()
            ],
            next_page_token=tokens.write_place(following),
        )

    def _type_of(self, event: pb.Event, now: float) -> int:
        validation.check_event(event, now)
        number = self._store.types.number(event.type.lower() or DEFAULT_TYPE)
        if number is None:
            raise InvalidError(f"type is new, and the limit of {MAX_TYPES} types has been reached")
        return number

    def _events(self, user_id: str, records: np.ndarray) -> Iterator[pb.Event]:
        types = self._store.types.names(records["type"].max(initial=0))
        for identity, item, kind, time_us, _ in records.tolist():
            item_id = self._replica.catalogue.ids[item]
            event = pb.Event(
                user_id=user_id, item_id=item_id, type=types[kind], event_id=event_id(identity)
            )
            event.time.FromMicroseconds(time_us)
            yield event


def _new_event(event: pb.Event, item: int, event_type: int, now: float) -> NewEvent:
    own_time = event.HasField("time")
    time_us = event.time.ToMicroseconds() if own_time else int(now * 1e6)
    return NewEvent(event.user_id, item, event_type, time_us, event.event_id, own_time)
