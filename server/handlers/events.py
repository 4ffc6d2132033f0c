"""The calls on events and users."""

import time
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import compress

from ...core.event_types import OUTCOMES, kind_of
from ...protos.columns import EventColumns
from ...protos.v1 import recommender_pb2 as pb
from ...store.deletions import Selection
from ...store.histories import Owned
from ...store.store import Store
from ...store.timelines import END, Key
from ...store.type_registry import MAX_TYPES
from ...store.walks import Place, Span
from .. import metrics
from ..ledger import Ledger
from ..replica import Replica
from . import event_batches, replies, tokens, validation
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
        events = event_batches.read(request)
        check = partial(validation.check_event, now=now, is_upserted=is_upserted)
        reasons = event_batches.faults(request, events, now, check)
        names = event_batches.type_names(sound := _without(events, reasons))
        numbers = self._store.types.numbers(names.values())
        if refused := {sent for sent, name in names.items() if name not in numbers}:
            rows = (row for row, sent in enumerate(events.types) if sent in refused)
            reasons = dict.fromkeys(rows, _NO_ROOM) | reasons
            sound = _without(events, reasons)
        is_new = self._record(sound, numbers, now)
        accepted, duplicates = sum(is_new), is_new.count(False)
        metrics.count_events(accepted=accepted, duplicate=duplicates, rejected=len(reasons))
        if any(sound.recommendation_ids):
            quoting = zip(sound.recommendation_ids, sound.types, sound.values, strict=True)
            for list_id, sent, value in compress(quoting, is_new):
                self._count_outcome(list_id, names[sent], value or 0)
        rejected = [pb.Rejection(index=row, reason=reasons[row]) for row in sorted(reasons)]
        return pb.RecordEventsResponse(accepted=accepted, duplicates=duplicates, rejected=rejected)

    def restore(self, events: EventColumns, aliases: Sequence[pb.MergeUserRequest]) -> None:
        names = event_batches.type_names(events).values()
        numbers = self._store.types.numbers(names, is_limited=False)
        self._record(events, numbers, now=0)  # When an item was added is for the backup to say.
        for alias in aliases:
            self._store.merges.merge(alias.visitor_id, alias.user_id)

    def list_events(self, request: pb.ListEventsRequest) -> pb.ListEventsResponse:
        page, following = self._store.walks.page(self._place(request.page_token), with_details=True)
        events, token = self._columns(page), tokens.write_place(following)
        if request.as_columns:
            return pb.ListEventsResponse(columns=events.to_proto(), next_page_token=token)
        return pb.ListEventsResponse(events=events.events(), next_page_token=token)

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
        return pb.GetHistoryResponse(
            events=self._columns([owned])[::-1].events(),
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

    def _record(self, events: EventColumns, numbers: Mapping[str, int], now: float) -> list[bool]:
        types = {sent: numbers[name] for sent, name in event_batches.type_names(events).items()}
        items = self._replica.item_numbers(events.item_ids, now)
        return self._store.histories.record(event_batches.new_events(events, items, types))

    def _count_outcome(self, list_id: str, event_type: str, value: float) -> None:
        list_kind, scenario_key = replies.read_list_id(list_id)
        metrics.count_outcome(list_kind, kind := kind_of(event_type))
        if kind in OUTCOMES and (scenario := self._store.scenarios.by_key.get(scenario_key)):
            self._ledger.count_outcome(scenario.name, kind, value)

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

    def _columns(self, page: Sequence[Owned]) -> EventColumns:
        self._replica.catch_up()
        return event_batches.stored(page, self._replica.catalogue.ids, self._store.types)


def _without(events: EventColumns, rows: Collection[int]) -> EventColumns:
    return events.where([row not in rows for row in range(len(events))]) if rows else events
