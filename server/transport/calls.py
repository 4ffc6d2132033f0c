"""The table of calls that both front ends serve, with their metrics and their errors."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode
from numpy.random import default_rng

from ...protos.v1 import recommender_pb2 as pb
from ...store.connection import StoreError, StoreFullError, StoreReplacedError, reason
from ...store.files import FilesUnavailableError
from ...store.merges import MergeRefusedError
from ...store.store import Store
from .. import metrics
from ..handlers.events import EventCalls
from ..handlers.items import ItemCalls
from ..handlers.lists import ListCalls
from ..handlers.operations import OperatorCalls
from ..handlers.reports import ReportCalls
from ..handlers.restore import restore
from ..handlers.scenarios import ScenarioCalls
from ..handlers.segment import SegmentCalls
from ..handlers.status import status
from ..handlers.validation import InvalidError, NotFoundError
from ..ledger import Ledger
from ..replica import Replica
from ..turns import AbandonedError
from .access import Keys, PermissionDeniedError, Scope, UnauthenticatedError

SERVICE = pb.DESCRIPTOR.services_by_name["Recommender"]
_CODES = {
    InvalidError: StatusCode.INVALID_ARGUMENT,
    NotFoundError: StatusCode.NOT_FOUND,
    UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    PermissionDeniedError: StatusCode.PERMISSION_DENIED,
    MergeRefusedError: StatusCode.FAILED_PRECONDITION,
    AbandonedError: StatusCode.CANCELLED,
    FilesUnavailableError: StatusCode.UNAVAILABLE,
}

Reply = TypeVar("Reply")

log = logging.getLogger(__name__)


class CallError(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Batching(NamedTuple):
    """How concurrent calls are answered as one batch. All that have one share its function."""

    kind: Any
    # From kinds and requests to replies or failures. None leaves a call to its own handler.
    answer_together: Callable[[list[tuple[Any, Any]]], Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Call(Generic[Reply]):
    """The handler of a streaming call takes one request of the stream."""

    name: str
    http_path: str
    scope: Scope
    handler: Callable[[Any], Reply]
    http_method: str = "POST"
    takes_turns: bool = False  # It may work for seconds, and calls `next_turn` between its steps.
    batching: Batching | None = None

    @property
    def is_rpc(self) -> bool:
        """The one call that is not in the proto speaks Segment's protocol, over HTTP only."""
        return self.name in SERVICE.methods_by_name

    @cached_property
    def method(self) -> MethodDescriptor:
        return SERVICE.methods_by_name[self.name]

    @cached_property
    def request_type(self) -> type[Message]:
        return GetMessageClass(self.method.input_type)

    def admit(self, keys: Keys, authorization: str) -> None:
        """Comes before the request is parsed, so that an unauthorised call is cheap."""
        try:
            keys.check(authorization, self.scope)
        except (UnauthenticatedError, PermissionDeniedError) as error:
            raise self.refused(explained(error)) from None

    def refused(self, error: CallError) -> CallError:
        metrics.CALLS.labels(self.name, error.code.name).inc()
        return error

    def run(self, parse: Callable[[], Any]) -> Reply:
        """Parse the request and handle it. Whatever goes wrong comes out as a CallError."""
        started = time.perf_counter()
        try:
            reply = self.handler(parse())
        except Exception as error:
            raise self.refused(explained(error)) from error
        finally:
            self.note_time(started)
        self.note_successes(1)
        return reply

    def note_time(self, started: float) -> None:
        metrics.labelled(metrics.CALL_SECONDS, self.name).observe(time.perf_counter() - started)

    def note_successes(self, count: int) -> None:
        metrics.labelled(metrics.CALLS, self.name, "OK").inc(count)


def explained(error: Exception) -> CallError:
    if code := _CODES.get(type(error)):
        return CallError(code, str(error))
    if isinstance(error, StoreFullError):
        return CallError(
            StatusCode.RESOURCE_EXHAUSTED, "Redis is full. Raise its maxmemory, or delete events."
        )
    if isinstance(error, StoreError | StoreReplacedError):
        return CallError(StatusCode.UNAVAILABLE, f"Redis failed; try again. {reason(error)}")
    log.error("A call failed.", exc_info=error)
    return CallError(StatusCode.INTERNAL, "The server failed; its log says why.")


def calls(store: Store, replica: Replica, ledger: Ledger) -> list[Call]:
    events, items = EventCalls(store, replica, ledger), ItemCalls(store, replica)
    lists, operator = ListCalls(store, replica, ledger, default_rng()), OperatorCalls(store)
    scenarios, reports = ScenarioCalls(store.scenarios, lists, ledger), ReportCalls(store, ledger)
    restoring = partial(restore, items=items, events=events, scenarios=scenarios, reports=reports)
    segment = SegmentCalls(events, store.types.event_types)
    long_call = partial(Call, takes_turns=True)

    def list_call(name: str, path: str, kind: metrics.ListKind) -> Call:
        batching = Batching(kind, lists.answer_together)
        return Call(name, path, read, partial(lists.answer, kind), batching=batching)

    read, write, admin = Scope
    return [
        Call("RecordEvents", "/v1/events", write, events.record_events),
        Call("StreamEvents", "/v1/events/stream", write, events.record_events),
        long_call("SegmentBatch", "/v1/batch", write, segment.batch),
        Call("ListEvents", "/v1/events/list", admin, events.list_events),
        Call("DeleteEvents", "/v1/events/delete", admin, events.delete_events),
        Call("UpsertItems", "/v1/items", write, items.upsert_items),
        Call("GetItem", "/v1/items/get", read, items.get_item),
        Call("DeleteItem", "/v1/items/delete", write, items.delete_item),
        Call("ListItems", "/v1/items/list", read, items.list_items),
        long_call("FindItems", "/v1/items/find", read, items.find_items),
        Call("GetHistory", "/v1/users/history", read, events.get_history),
        Call("MergeUser", "/v1/users/merge", write, events.merge_user),
        Call("DeleteUser", "/v1/users/delete", write, events.delete_user),
        Call("ListAliases", "/v1/users/aliases", admin, events.list_aliases),
        Call("Restore", "/v1/restore", admin, restoring),
        list_call("Recommend", "/v1/recommend", "recommend"),
        long_call("BatchRecommend", "/v1/recommend/batch", read, lists.batch_recommend),
        list_call("SimilarItems", "/v1/similar", "similar"),
        list_call("BoughtTogether", "/v1/together", "together"),
        list_call("Trending", "/v1/trending", "trending"),
        list_call("RankItems", "/v1/rank", "rank"),
        Call("Explain", "/v1/explain", read, lists.explain),
        Call("PutScenario", "/v1/scenarios", admin, scenarios.put),
        long_call("ListScenarios", "/v1/scenarios/list", read, scenarios.list_scenarios),
        Call("DeleteScenario", "/v1/scenarios/delete", admin, scenarios.delete),
        long_call("PreviewScenario", "/v1/scenarios/preview", read, scenarios.preview),
        long_call("GetReport", "/v1/scenarios/report", read, reports.get_report),
        Call("ListParticipants", "/v1/scenarios/participants", admin, reports.list_participants),
        Call("GetStatus", "/v1/status", read, lambda r: status(store, replica, r.mark), "GET"),
        Call("ListModels", "/v1/models/list", read, operator.list_models),
        Call("RollBackModel", "/v1/models/rollback", admin, operator.roll_back_model),
        Call("ResumeTraining", "/v1/models/resume", admin, operator.resume_training),
        Call("RefitModel", "/v1/models/refit", admin, operator.refit_model),
    ]
