"""A typed client of the gRPC API."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, TypeVar, Unpack

import grpc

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


class Client(Connection):
    """Safe to share between threads. Every call is idempotent, so a failed one is retried."""

    def record_events(self, events: Iterable[Event]) -> Written:
        """Store any number of events. After a retry, some may be reported as duplicates."""
        return self._write(
            (event.to_proto() for event in events),
            lambda batch: self._call(self._stub.RecordEvents, pb.RecordEventsRequest(events=batch)),
        )

    def upsert_items(self, items: Iterable[Item]) -> Written:
        """Create or change any number of items."""
        return self._write(
            (item.to_proto() for item in items),
            lambda batch: self._call(self._stub.UpsertItems, pb.UpsertItemsRequest(items=batch)),
        )

    def end_feed(self) -> None:
        """The whole catalogue has been sent, so items that only events name leave the lists."""
        self._call(self._stub.UpsertItems, pb.UpsertItemsRequest(ends_feed=True))

    def restore(
        self,
        items: Iterable[Item] = (),
        events: Iterable[Event] = (),
        aliases: Iterable[Alias] = (),
        scenarios: Iterable[Scenario] = (),
        reports: Iterable[Report] = (),
        participants: Iterable[Participant] = (),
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
                self._call(self._stub.Restore, pb.RestoreRequest(**{name: batch}))

    def stream_events(self, batches: Iterable[Iterable[Event]]) -> Iterator[Written]:
        """Store batches of up to 1,000 over one open call, and yield each one's reply.

        A broken stream is not reopened. Send again every batch that has had no reply.
        """
        failures: list[Exception] = []

        def requests() -> Iterator[pb.RecordEventsRequest]:
            try:
                for batch in batches:
                    yield pb.RecordEventsRequest(events=[event.to_proto() for event in batch])
            except Exception as failure:  # gRPC iterates on its own thread, and would swallow it.
                failures.append(failure)

        replies = self._stub.StreamEvents(requests(), metadata=self._metadata)
        try:
            yield from (from_proto(Written, reply) for reply in replies)
        except grpc.RpcError as error:
            raise TiderankError(error.code().name, error.details() or "") from None
        finally:
            replies.cancel()
        if failures:
            raise failures[0]

    def list_events(self) -> Iterator[Event]:
        """Every event that was stored when the listing began, once."""
        for reply in self._pages(self._stub.ListEvents, pb.ListEventsRequest()):
            yield from map(Event.from_proto, reply.events)

    def delete_events(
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
        return sum(reply.deleted for reply in self._pages(self._stub.DeleteEvents, request))

    def list_items(self) -> Iterator[Item]:
        for reply in self._pages(self._stub.ListItems, pb.ListItemsRequest()):
            yield from map(Item.from_proto, reply.items)

    def get_item(self, item_id: str) -> Item:
        return Item.from_proto(self._call(self._stub.GetItem, pb.GetItemRequest(item_id=item_id)))

    def find_items(self, query: str) -> list[Item]:
        """Up to 20 items with that id, or all those words in their title."""
        reply = self._call(self._stub.FindItems, pb.FindItemsRequest(query=query))
        return [Item(own.item_id, own.title, list(own.tags)) for own in reply.items]

    def delete_item(self, item_id: str) -> None:
        self._call(self._stub.DeleteItem, pb.DeleteItemRequest(item_id=item_id))

    def history(self, user_id: str, limit: int | None = None) -> list[Event]:
        """Newest first."""
        request = pb.GetHistoryRequest(user_id=user_id, page_size=min(limit or BATCH, BATCH))
        pages = self._pages(self._stub.GetHistory, request)
        return list(islice((Event.from_proto(e) for reply in pages for e in reply.events), limit))

    def merge_user(self, *, visitor_id: str, user_id: str) -> None:
        self._call(
            self._stub.MergeUser, pb.MergeUserRequest(visitor_id=visitor_id, user_id=user_id)
        )

    def delete_user(self, user_id: str) -> None:
        self._call(self._stub.DeleteUser, pb.DeleteUserRequest(user_id=user_id))

    def list_aliases(self) -> Iterator[Alias]:
        for reply in self._pages(self._stub.ListAliases, pb.ListAliasesRequest()):
            yield from from_proto(list[Alias], reply.aliases)

    def recommend(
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
        return self._list(self._stub.Recommend, pb.RecommendRequest(**fields))

    def batch_recommend(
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
        return [
            from_proto(Recommendations, reply)
            for batch in _batches(requests, most)
            for reply in self._call(
                self._stub.BatchRecommend, pb.BatchRecommendRequest(requests=batch)
            ).lists
        ]

    def similar_items(
        self,
        item_ids: str | Sequence[str],
        k: int | None = None,
        *,
        user_id: str = "",
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        """Items similar to one item, or to a basket."""
        fields = request_fields(item_ids=_basket(item_ids), k=k, user_id=user_id, **options)
        return self._list(self._stub.SimilarItems, pb.SimilarItemsRequest(**fields))

    def bought_together(
        self,
        item_ids: str | Sequence[str],
        k: int | None = None,
        *,
        user_id: str = "",
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        """Items that are bought in the same visit as one item, or as a basket."""
        fields = request_fields(item_ids=_basket(item_ids), k=k, user_id=user_id, **options)
        return self._list(self._stub.BoughtTogether, pb.BoughtTogetherRequest(**fields))

    def trending(
        self,
        k: int | None = None,
        *,
        user_id: str = "",
        half_life: Span | None = None,
        **options: Unpack[ListOptions],
    ) -> Recommendations:
        fields = request_fields(k=k, user_id=user_id, half_life=half_life, **options)
        return self._list(self._stub.Trending, pb.TrendingRequest(**fields))

    def rank_items(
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
        return self._list(self._stub.RankItems, request)

    def explain(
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
        return from_proto(Explanation, self._call(self._stub.Explain, request))

    def put_scenario(
        self,
        name: str,
        rules: ListRules | None = None,
        variants: Sequence[Variant] = (),
        *,
        dry_run: bool = False,
    ) -> ScenarioChange:
        """Any change to the variants ends the experiment that runs, and starts another."""
        fields = request_fields(name=name, rules=rules, variants=variants, dry_run=dry_run)
        reply = self._call(self._stub.PutScenario, pb.PutScenarioRequest(**fields))
        return from_proto(ScenarioChange, reply)

    def list_scenarios(self) -> list[Scenario]:
        reply = self._call(self._stub.ListScenarios, pb.ListScenariosRequest())
        return from_proto(list[Scenario], reply.scenarios)

    def delete_scenario(self, name: str) -> None:
        self._call(self._stub.DeleteScenario, pb.DeleteScenarioRequest(name=name))

    def preview_scenario(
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
        reply = self._call(self._stub.PreviewScenario, request)
        return from_proto(list[Recommendations], reply.lists)

    def get_report(self, name: str, experiment: int = 0) -> Report:
        """Of the scenario's experiment with that number, or by default of its latest."""
        request = pb.GetReportRequest(name=name, experiment=experiment)
        return from_proto(Report, self._call(self._stub.GetReport, request))

    def list_participants(self, name: str, experiment: int = 0) -> Iterator[Participant]:
        request = pb.ListParticipantsRequest(name=name, experiment=experiment)
        for reply in self._pages(self._stub.ListParticipants, request):
            yield from from_proto(list[Participant], reply.participants)

    def status(self, mark: str = "") -> Status:
        """With the `mark` of an earlier status, only writes before that count as pending."""
        return from_proto(Status, self._call(self._stub.GetStatus, pb.GetStatusRequest(mark=mark)))

    def list_models(self) -> Models:
        return from_proto(Models, self._call(self._stub.ListModels, pb.ListModelsRequest()))

    def roll_back_model(self, version: int = 0) -> int:
        """To that checkpoint, or by default the one before the current. Returns its version."""
        return self._call(
            self._stub.RollBackModel, pb.RollBackModelRequest(version=version)
        ).version

    def resume_training(self) -> None:
        self._call(self._stub.ResumeTraining, pb.ResumeTrainingRequest())

    def refit_model(self) -> None:
        self._call(self._stub.RefitModel, pb.RefitModelRequest())

    def wait_until_learned(
        self, timeout: float | None = None, on_status: Callable[[Status], None] | None = None
    ) -> Status:
        """Wait until the served model has learned all that was written before this call."""
        started = trainer_seen = time.monotonic()
        status = self.status()
        mark = status.mark
        while status.pending_events or status.pending_items:
            now = time.monotonic()
            if on_status:
                on_status(status)
            if status.training_state == "failed":
                message = f"Training has failed: {status.training_error}"
                raise TiderankError("FAILED_PRECONDITION", message)
            if status.training_state == "held" and self.list_models().held:
                raise TiderankError("FAILED_PRECONDITION", "Training is held after a rollback.")
            if status.training_state != "stopped":
                trainer_seen = now
            elif now - trainer_seen > _NO_TRAINER_SECONDS:
                raise TiderankError("FAILED_PRECONDITION", "No trainer is running.")
            if timeout is not None and now - started > timeout:
                raise TiderankError("DEADLINE_EXCEEDED", f"Still learning after {timeout} s.")
            time.sleep(0.1)
            status = self.status(mark)
        return status

    def _list(self, method: Any, request: Any) -> Recommendations:
        return from_proto(Recommendations, self._call(method, request))

    def _write(self, entries: Iterable[Entry], send: Callable[[list[Entry]], Any]) -> Written:
        written, sent = Written(), 0
        for batch in _batches(entries):
            reply = send(batch)
            written.accepted += reply.accepted
            written.duplicates += getattr(reply, "duplicates", 0)
            written.rejected += [Rejection(sent + r.index, r.reason) for r in reply.rejected]
            sent += len(batch)
        return written


def _basket(item_ids: str | Sequence[str]) -> Sequence[str]:
    return [item_ids] if isinstance(item_ids, str) else item_ids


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
