"""The calls on events and users."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.event_types import DEFAULT_TYPE, OUTCOMES, kind_of
from ...protos.placeholders import PLACEHOLDERS
from ...protos.v1 import recommender_pb2 as pb
from ...store.deletions import Selection
from ...store.histories import NewEvent, Owned, event_id
from ...store.store import Store
from ...store.timelines import END, Key
from ...store.type_registry import MAX_TYPES
from ...store.walks import Place, Span
from .. import metrics
from ..ledger import Ledger
from ..replica import Replica
from . import replies, tokens, validation
from .validation import InvalidError

_DEFAULT_PAGE_SIZE = 100
_NO_ROOM = f"type is new, and events of {MAX_TYPES} types are stored; delete those of one first"


class EventCalls:
    def __init__(self, store: Store, replica: Replica, ledger: Ledger) -> None:
        self._store = store
        self._replica = replica
        self._ledger = ledger

    def record_events(self, request: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        self._replica.check_store()
        self._replica.catch_up()
        now, is_upserted = time.time(), self._replica.catalogue.is_upserted

        def checked(event: pb.Event) -> pb.Event:
            validation.check_event(event, now, is_upserted)
            return event

        def with_room(event: pb.Event) -> pb.Event:
            if _type_of(checked(event)) not in types:
                raise InvalidError(_NO_ROOM)
            return event

        events, rejected = validation.sift("events", request.events, checked)
        names = dict.fromkeys(map(_type_of, events))
        if len(types := self._store.types.numbers(names)) < len(names):
            events, rejected = validation.sift("events", request.events, with_room)
        is_new = self._record(events, types, now)
        accepted, duplicates = sum(is_new), is_new.count(False)
        metrics.count_events(accepted=accepted, duplicate=duplicates, rejected=len(rejected))
        for event, was_new in zip(events, is_new, strict=True):
            if was_new and event.recommendation_id:
                self._count_outcome(event)
        return pb.RecordEventsResponse(accepted=accepted, duplicates=duplicates, rejected=rejected)

    def restore(self, events: Sequence[pb.Event], aliases: Sequence[pb.MergeUserRequest]) -> None:
        types = self._store.types.numbers(map(_type_of, events), is_limited=False)
        self._record(events, types, now=0)  # When an item was added is for the backup to say.
        for alias in aliases:
            self._store.merges.merge(alias.visitor_id, alias.user_id)

    def list_events(self, request: pb.ListEventsRequest) -> pb.ListEventsResponse:
        page, following = self._store.walks.page(self._place(request.page_token), with_details=True)
        self._replica.catch_up()
        reply = pb.ListEventsResponse(next_page_token=tokens.write_place(following))
        for owned in page:
            reply.events.extend(self._events(owned))
        return reply

    def delete_events(self, request: pb.DeleteEventsRequest) -> pb.DeleteEventsResponse:
        selection, deletions = self._selection(request), self._store.deletions
        if selection is None:
            return pb.DeleteEventsResponse()
        if request.user_id:
            count = deletions.delete_of_user(request.user_id, selection, request.dry_run)
            return pb.DeleteEventsResponse(deleted=count)
        place = self._place(request.page_token)
        count, following = deletions.delete_page(place, selection, request.dry_run)
        return pb.DeleteEventsResponse(deleted=count, next_page_token=tokens.write_place(following))

    def get_history(self, request: pb.GetHistoryRequest) -> pb.GetHistoryResponse:
        """A token names the last event given, so new events do not shift the pages."""
        validation.check_id("user_id", request.user_id)
        size = validation.count_or(request, "page_size", _DEFAULT_PAGE_SIZE)
        before = Key(*tokens.read("history", request.page_token).tolist() or END)
        self._replica.check_store()
        owned, has_more, total = self._store.histories.newest(request.user_id, before, size)
        self._replica.catch_up()
        return pb.GetHistoryResponse(
            events=[*self._events(owned)][::-1],
            next_page_token=tokens.write("history", Key.of(owned.records[0]) if has_more else ()),
            total=total,
        )

    def merge_user(self, request: pb.MergeUserRequest) -> pb.MergeUserResponse:
        validation.check_merge(request)
        validation.check_real("visitor_id", request.visitor_id)
        validation.check_real("user_id", request.user_id)
        self._store.merges.merge(request.visitor_id, request.user_id)
        if self._store.scenarios.open_experiments():  # The user's next list is in their variant.
            self._ledger.flush()
            for any_id in (request.visitor_id, self._store.merges.resolve(request.user_id)):
                self._store.tallies.settle([any_id])
        return pb.MergeUserResponse()

    def delete_user(self, request: pb.DeleteUserRequest) -> pb.DeleteUserResponse:
        validation.check_id("user_id", request.user_id)
        self._ledger.flush()  # So that only lists from before the deletion are dropped.
        self._store.deletions.delete_user(request.user_id)
        return pb.DeleteUserResponse()

    def list_aliases(self, request: pb.ListAliasesRequest) -> pb.ListAliasesResponse:
        partition, cursor = tokens.read("aliases", request.page_token).tolist() or (0, 0)
        aliases, following = self._store.walks.aliases(partition, cursor)
        return pb.ListAliasesResponse(
            aliases=[{"visitor_id": visitor, "user_id": user} for visitor, user in aliases.items()],
            next_page_token=tokens.write("aliases", following or ()),
        )

    def _record(
        self, events: Sequence[pb.Event], types: Mapping[str, int], now: float
    ) -> list[bool]:
        items = self._replica.item_numbers([event.item_id for event in events], now)
        return self._store.histories.record(
            _new_event(event, item, types[_type_of(event)])
            for event, item in zip(events, items, strict=True)
        )

    def _count_outcome(self, event: pb.Event) -> None:
        list_kind, scenario_key = replies.read_list_id(event.recommendation_id)
        metrics.count_outcome(list_kind, kind := kind_of(_type_of(event)))
        if kind in OUTCOMES and (scenario := self._store.scenarios.by_key.get(scenario_key)):
            self._ledger.count_outcome(scenario.name, kind, event.value)

    def _place(self, token: str) -> Place:
        return tokens.read_place(token) if token else self._store.walks.start()

    def _selection(self, request: pb.DeleteEventsRequest) -> Selection | None:
        """None if it names an item or a type that no event has."""
        named = [field for field in ("user_id", "item_id", "type") if request.HasField(field)]
        for field in named:  # An empty one must never widen a deletion.
            validation.check_id(field, getattr(request, field))
        times = {f: getattr(request, f) for f in ("start", "end") if request.HasField(f)}
        if not named and len(times) < 2:
            raise InvalidError("start and end must both be given, or else user_id, item_id or type")
        for field, own in times.items():
            validation.moment(field, own)
        span = Span(**{f"{field}_us": own.ToMicroseconds() for field, own in times.items()})
        if span.start_us >= span.end_us:
            raise InvalidError("end must be after start")
        self._replica.catch_up()
        item = self._replica.catalogue.numbers.get(request.item_id)
        kind = self._store.types.current().numbers.get(request.type.lower())
        is_unknown = (request.item_id and item is None) or (request.type and kind is None)
        return None if is_unknown else Selection(span, item, kind)

    def _events(self, owned: Owned) -> Iterator[pb.Event]:
        user_id, records, details = owned
        types, ids = self._store.types.covering(records["type"]).names, self._replica.catalogue.ids
        rows: list[tuple[int, ...]] = records.tolist()
        for (identity, item, kind, time_us, *_), own in zip(rows, details, strict=True):
            event = pb.Event(
                user_id=user_id,
                item_id=ids[item],
                type=types[kind],
                event_id=event_id(identity),
                **(json.loads(own) if own else {}),
            )
            event.time.FromMicroseconds(time_us)
            yield event


def _type_of(event: pb.Event) -> str:
    return event.type.lower() or DEFAULT_TYPE


def _new_event(event: pb.Event, item: int, event_type: int) -> NewEvent:
    """An event id such as "null" is ignored, or all such events would count as duplicates."""
    time_us = event.time.ToMicroseconds() if event.HasField("time") else None
    own_id, quoted = event.event_id, event.recommendation_id
    details: dict[str, Any] = {}
    if quoted and quoted not in PLACEHOLDERS:
        details["recommendation_id"] = quoted
    if event.HasField("value"):
        details["value"] = event.value
    if event.context:
        details["context"] = list(event.context)
    own_id = "" if own_id in PLACEHOLDERS else own_id
    return NewEvent(event.user_id, item, event_type, time_us, own_id, details)
