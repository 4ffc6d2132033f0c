"""The client's calls, written once, as coroutines."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal, TypeVar, Unpack

from ..protos.columns import MAX_COLUMN_EVENTS, EventColumns
from ..protos.v1 import recommender_pb2 as pb
from .connection import Connection, TiderankError
from .messages import (
    Boost,
    Diversity,
    Event,
    Filter,
    Item,
    ListOptions,
    ListRules,
    Rules,
    Seen,
    Span,
    Time,
    Variant,
    listed,
    message_fields,
    request_fields,
    seconds_and_nanos,
)
from .replies import (
    Alias,
    Explanation,
    Models,
    Recommendations,
    Rejection,
    Status,
    Written,
    from_proto,
)
from .scenarios import Participant, Report, Scenario, ScenarioChange

BATCH = 1000
_BATCH_BYTES = 3 * 1024 * 1024  # Safely under the server's limit on a request.
_ITEMS_PER_BATCH_CALL = 10_000
_LISTS_OF_UNKNOWN_LENGTH = 100  # A scenario may ask for 1,000 items each, and a call for 100,000.
_NO_TRAINER_SECONDS = 30  # Long enough for one to start.

Entry = TypeVar("Entry", pb.Event, pb.Item, pb.RecommendRequest)


class Calls:
    """Every call is idempotent, so a failed one is retried."""

    def __init__(self, connection: Connection) -> None:
        self._call, self._pages, self._sleep = connection.call, connection.pages, connection.sleep

    async def record_events(self, events: Iterable[Event]) -> Written:
        """Store any number of events. After a retry, some may be reported as duplicates."""
        batches = _batches(event.to_proto() for event in events)
        return await self._write(
            "RecordEvents", ((pb.RecordEventsRequest(events=b), len(b)) for b in batches)
        )

    async def record_columns(self, events: EventColumns) -> Written:
        """As `record_events`, and several times faster. Give times or ids, for a retry's sake."""
        requests = (
            (pb.RecordEventsRequest(columns=own), len(own.user_ids)) for own in _parts(events)
        )
        written = await self._write("RecordEvents", requests)
        _check_understood(
            written.accepted + written.duplicates + len(written.rejected) == len(events)
        )
        return written

    async def upsert_items(self, items: Iterable[Item]) -> Written:
        """Create or change any number of items."""
        batches = _batches(item.to_proto() for item in items)
        return await self._write(
            "UpsertItems", ((pb.UpsertItemsRequest(items=b), len(b)) for b in batches)
        )

    async def end_feed(self) -> None:
        """The whole catalogue has been sent, so items that only events name leave the lists."""
        await self._call("UpsertItems", pb.UpsertItemsRequest(ends_feed=True))

    async def restore(
        self,
        items: Iterable[Item] = (),
        events: Iterable[Event] = (),
        aliases: Iterable[Alias] = (),
        scenarios: Iterable[Scenario] = (),
        reports: Iterable[Report] = (),
        participants: Iterable[Participant] = (),
        columns: Iterable[EventColumns] = (),
    ) -> None:
        """Store what another server has listed, even what would be rejected as new input."""
        parts: dict[str, Iterable[Any]] = {
            "items": (item.to_proto() for item in items),
            "events": (event.to_proto() for event in events),
            "aliases": (pb.MergeUserRequest(**vars(alias)) for alias in aliases),
            "scenarios": (pb.Scenario(**message_fields(own)) for own in scenarios),
            "reports": (pb.Report(**message_fields(own)) for own in reports),
            "participants": (pb.Participant(**message_fields(own)) for own in participants),
        }
        for name, entries in parts.items():
            for batch in _batches(entries):
                fields: dict[str, Any] = {name: batch}
                await self._call("Restore", pb.RestoreRequest(**fields))
        for part in chain.from_iterable(map(_parts, columns)):
            reply = await self._call("Restore", pb.RestoreRequest(columns=part))
            _check_understood(reply.events == len(part.user_ids))

    async def list_events(self) -> AsyncIterator[Event]:
        """Every event that was stored when the listing began, once."""
        async for page in self.list_columns():
            for user_id, item_id, kind, time_us, *rest in zip(*vars(page).values(), strict=True):
                yield Event(user_id, item_id, kind, time_us / 1e6, *rest)

    async def list_columns(self) -> AsyncIterator[EventColumns]:
        """The same events, a page at a time."""
        async for reply in self._pages("ListEvents", pb.ListEventsRequest(as_columns=True)):
            _check_understood(not reply.events)
            yield EventColumns.from_proto(reply.columns)

    async def delete_events(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        user_id: str | None = None,
        item_id: str | None = None,
        type: str | None = None,
        dry_run: bool = False,
    ) -> int:
        """Delete the events that meet every condition, and count them. `end` itself is kept."""
        request = pb.DeleteEventsRequest(
            start=seconds_and_nanos(start),
            end=seconds_and_nanos(end),
            user_id=user_id,
            item_id=item_id,
            type=type,
            dry_run=dry_run,
        )
        return sum([reply.deleted async for reply in self._pages("DeleteEvents", request)])

    async def list_items(self) -> AsyncIterator[Item]:
        async for reply in self._pages("ListItems", pb.ListItemsRequest()):
            for item in reply.items:
                yield Item.from_proto(item)

    async def get_item(self, item_id: str) -> Item:
        return Item.from_proto(await self._call("GetItem", pb.GetItemRequest(item_id=item_id)))

    async def find_items(self, query: str) -> list[Item]:
        """Up to 20 items with that id, or all those words in their title."""
        reply = await self._call("FindItems", pb.FindItemsRequest(query=query))
        return [Item(own.item_id, own.title, list(own.tags)) for own in reply.items]

    async def delete_item(self, item_id: str) -> None:
        await self._call("DeleteItem", pb.DeleteItemRequest(item_id=item_id))

    async def history(self, user_id: str, limit: int | None = None) -> list[Event]:
        """Newest first."""
        request = pb.GetHistoryRequest(user_id=user_id, page_size=min(limit or BATCH, BATCH))
        events: list[Event] = []
        async for reply in self._pages("GetHistory", request):
            events += map(Event.from_proto, reply.events)
            if limit is not None and len(events) >= limit:
                break
        return events[:limit]

    async def merge_user(self, *, visitor_id: str, user_id: str) -> None:
        await self._call("MergeUser", pb.MergeUserRequest(visitor_id=visitor_id, user_id=user_id))

    async def delete_user(self, user_id: str) -> None:
        await self._call("DeleteUser", pb.DeleteUserRequest(user_id=user_id))

    async def list_aliases(self) -> AsyncIterator[Alias]:
        async for reply in self._pages("ListAliases", pb.ListAliasesRequest()):
            for alias in reply.aliases:
                yield from_proto(Alias, alias)

    async def recommend(
        self,
        user_id: str = "",
        k: int | None = None,
        *,
        recent_item_ids: Sequence[str] = (),
        only_seen: Sequence[Seen] = (),
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        fields = request_fields(
            user_id=user_id, k=k, recent_item_ids=recent_item_ids, only_seen=only_seen, **options
        )
        return await self._list("Recommend", pb.RecommendRequest(**fields))

    async def batch_recommend(
        self,
        user_ids: Sequence[str],
        k: int | None = None,
        *,
        only_seen: Sequence[Seen] = (),
        **options: Unpack[ListOptions],
    ) -> list[Recommendations]:
        """One list for each of any number of users."""
        fields = request_fields(k=k, only_seen=only_seen, **options)
        requests = (pb.RecommendRequest(user_id=u, **fields) for u in listed("user_ids", user_ids))
        most = _LISTS_OF_UNKNOWN_LENGTH if options.get("scenario") else BATCH
        most = most if k is None else min(BATCH, _ITEMS_PER_BATCH_CALL // max(k, 1))
        lists: list[Recommendations] = []
        for batch in _batches(requests, most):
            reply = await self._call("BatchRecommend", pb.BatchRecommendRequest(requests=batch))
            lists += from_proto(list[Recommendations], reply.lists)
        return lists

    async def similar_items(
        self,
        item_ids: str | Sequence[str],
        k: int | None = None,
        *,
        user_id: str = "",
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        """Items similar to one item, or to a basket."""
        fields = request_fields(item_ids=_basket(item_ids), k=k, user_id=user_id, **options)
        return await self._list("SimilarItems", pb.SimilarItemsRequest(**fields))

    async def bought_together(
        self,
        item_ids: str | Sequence[str],
        k: int | None = None,
        *,
        user_id: str = "",
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        """Items that are bought in the same visit as one item, or as a basket."""
        fields = request_fields(item_ids=_basket(item_ids), k=k, user_id=user_id, **options)
        return await self._list("BoughtTogether", pb.BoughtTogetherRequest(**fields))

    async def trending(
        self,
        k: int | None = None,
        *,
        user_id: str = "",
        half_life: Span | None = None,
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        fields = request_fields(k=k, user_id=user_id, half_life=half_life, **options)
        return await self._list("Trending", pb.TrendingRequest(**fields))

    async def rank_items(
        self,
        user_id: str,
        item_ids: Sequence[str],
        *,
        recent_item_ids: Sequence[str] = (),
        boosts: Sequence[Boost] = (),
        diversity: Diversity | None = None,
        include_attributes: bool | None = None,
        filter: Filter | None = None,
        context: Sequence[str] = (),
        scenario: str = "",
    ) -> Recommendations:
        fields = request_fields(
            item_ids=item_ids,
            recent_item_ids=recent_item_ids,
            boosts=boosts,
            diversity=diversity,
            filter=filter,
            context=context,
            scenario=scenario,
        )
        request = pb.RankItemsRequest(
            user_id=user_id, include_attributes=include_attributes, **fields
        )
        return await self._list("RankItems", request)

    async def explain(
        self,
        user_id: str,
        item_id: str,
        *,
        recent_item_ids: Sequence[str] = (),
        only_seen: Sequence[Seen] = (),
        **rules: Unpack[Rules],
    ) -> Explanation:
        fields = request_fields(recent_item_ids=recent_item_ids, only_seen=only_seen, **rules)
        request = pb.ExplainRequest(user_id=user_id, item_id=item_id, **fields)
        return from_proto(Explanation, await self._call("Explain", request))

    async def put_scenario(
        self,
        name: str,
        rules: ListRules | None = None,
        variants: Sequence[Variant] = (),
        *,
        dry_run: bool = False,
    ) -> ScenarioChange:
        """Any change to the variants ends the experiment that runs, and starts another."""
        fields = request_fields(name=name, rules=rules, variants=variants, dry_run=dry_run)
        reply = await self._call("PutScenario", pb.PutScenarioRequest(**fields))
        return from_proto(ScenarioChange, reply)

    async def list_scenarios(self) -> list[Scenario]:
        reply = await self._call("ListScenarios", pb.ListScenariosRequest())
        return from_proto(list[Scenario], reply.scenarios)

    async def delete_scenario(self, name: str) -> None:
        await self._call("DeleteScenario", pb.DeleteScenarioRequest(name=name))

    async def preview_scenario(
        self,
        user_id: str,
        rules: ListRules | None = None,
        variants: Sequence[Variant] = (),
        *,
        call: Literal["recommend", "similar", "together", "trending"] = "recommend",
        item_ids: Sequence[str] = (),
    ) -> list[Recommendations]:
        """A list for each variant. Nothing is stored or counted."""
        fields = request_fields(rules=rules, variants=variants, item_ids=item_ids)
        request = pb.PreviewScenarioRequest(user_id=user_id, call=call, **fields)
        reply = await self._call("PreviewScenario", request)
        return from_proto(list[Recommendations], reply.lists)

    async def get_report(self, name: str, experiment: int = 0) -> Report:
        """Of the scenario's experiment with that number, or by default of its latest."""
        request = pb.GetReportRequest(name=name, experiment=experiment)
        return from_proto(Report, await self._call("GetReport", request))

    async def list_participants(self, name: str, experiment: int = 0) -> AsyncIterator[Participant]:
        request = pb.ListParticipantsRequest(name=name, experiment=experiment)
        async for reply in self._pages("ListParticipants", request):
            for participant in reply.participants:
                yield from_proto(Participant, participant)

    async def status(self, mark: str = "") -> Status:
        """With the `mark` of an earlier status, only writes before that count as pending."""
        return from_proto(Status, await self._call("GetStatus", pb.GetStatusRequest(mark=mark)))

    async def list_models(self) -> Models:
        return from_proto(Models, await self._call("ListModels", pb.ListModelsRequest()))

    async def roll_back_model(self, version: int = 0) -> int:
        """To that checkpoint, or by default the one before the current. Returns its version."""
        reply = await self._call("RollBackModel", pb.RollBackModelRequest(version=version))
        return reply.version

    async def resume_training(self) -> None:
        await self._call("ResumeTraining", pb.ResumeTrainingRequest())

    async def refit_model(self) -> None:
        await self._call("RefitModel", pb.RefitModelRequest())

    async def wait_until_learned(
        self, timeout: float | None = None, on_status: Callable[[Status], None] | None = None
    ) -> Status:
        """Wait until the served model has learned all that was written before this call."""
        started = trainer_seen = time.monotonic()
        status = await self.status()
        mark = status.mark
        while status.pending_events or status.pending_items:
            now = time.monotonic()
            if on_status:
                on_status(status)
            if status.training_state == "failed":
                message = f"Training has failed: {status.training_error}"
                raise TiderankError("FAILED_PRECONDITION", message)
            if status.training_state == "held" and (await self.list_models()).held:
                raise TiderankError("FAILED_PRECONDITION", "Training is held after a rollback.")
            if status.training_state != "stopped":
                trainer_seen = now
            elif now - trainer_seen > _NO_TRAINER_SECONDS:
                raise TiderankError("FAILED_PRECONDITION", "No trainer is running.")
            if timeout is not None and now - started > timeout:
                raise TiderankError("DEADLINE_EXCEEDED", f"Still learning after {timeout} s.")
            await self._sleep(0.1)
            status = await self.status(mark)
        return status

    async def _list(self, name: str, request: Any) -> Recommendations:
        return from_proto(Recommendations, await self._call(name, request))

    async def _write(self, name: str, requests: Iterable[tuple[Any, int]]) -> Written:
        """Each request comes with its number of entries."""
        written, sent = Written(), 0
        for request, count in requests:
            reply = await self._call(name, request)
            written.accepted += reply.accepted
            written.duplicates += getattr(reply, "duplicates", 0)
            written.rejected += [Rejection(sent + r.index, r.reason) for r in reply.rejected]
            sent += count
        return written


def _basket(item_ids: str | Sequence[str]) -> Sequence[str]:
    return [item_ids] if isinstance(item_ids, str) else item_ids


def _check_understood(has_understood: bool) -> None:
    """A server ignores fields that it does not know, which would lose the events in silence."""
    if not has_understood:
        raise TiderankError("UNIMPLEMENTED", "The server is older than this client. Upgrade it.")


def _parts(events: EventColumns) -> Iterator[pb.EventColumns]:
    for start in range(0, len(events), MAX_COLUMN_EVENTS):
        part = events[start : start + MAX_COLUMN_EVENTS]
        if (message := part.to_proto()).ByteSize() <= _BATCH_BYTES or len(part) == 1:
            yield message
        else:
            yield from chain(_parts(part[: len(part) // 2]), _parts(part[len(part) // 2 :]))


def _batches(entries: Iterable[Entry], most: int = BATCH) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        entry_size = entry.ByteSize()
        if batch and (len(batch) >= most or size + entry_size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry_size
    if batch:
        yield batch
