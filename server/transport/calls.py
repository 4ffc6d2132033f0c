"""The table of calls that both front ends serve, with their metrics and their errors."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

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
from ..handlers.restore import restore
from ..handlers.status import status
from ..handlers.validation import InvalidError, NotFoundError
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

log = logging.getLogger(__name__)


class CallError(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Call:
    """The handler of a streaming call takes one request of the stream."""

    name: str
    http_path: str
    scope: Scope
    handler: Callable[[Any], Message]
    http_method: str = "POST"
    takes_turns: bool = False  # It may work for seconds, and calls `next_turn` between its steps.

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

    def run(self, parse: Callable[[], Message]) -> Message:
        """Parse the request and handle it. Whatever goes wrong comes out as a CallError."""
        started = time.perf_counter()
        try:
            reply = self.handler(parse())
        except Exception as error:
            raise self.refused(explained(error)) from error
        finally:
            metrics.labelled(metrics.CALL_SECONDS, self.name).observe(time.perf_counter() - started)
        metrics.labelled(metrics.CALLS, self.name, "OK").inc()
        return reply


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


def calls(store: Store, replica: Replica) -> list[Call]:
    events, items = EventCalls(store, replica), ItemCalls(store, replica)
    lists, operator = ListCalls(replica), OperatorCalls(store)
    read, write, admin = Scope
    return [
        Call("RecordEvents", "/v1/events", write, events.record_events),
        Call("StreamEvents", "/v1/events/stream", write, events.record_events),
        Call("ListEvents", "/v1/events/list", admin, events.list_events),
        Call("DeleteEvents", "/v1/events/delete", admin, events.delete_events),
        Call("UpsertItems", "/v1/items", write, items.upsert_items),
        Call("GetItem", "/v1/items/get", read, items.get_item),
        Call("DeleteItem", "/v1/items/delete", write, items.delete_item),
        Call("ListItems", "/v1/items/list", read, items.list_items),
        Call("GetHistory", "/v1/users/history", read, events.get_history),
        Call("MergeUser", "/v1/users/merge", write, events.merge_user),
        Call("DeleteUser", "/v1/users/delete", write, events.delete_user),
        Call("ListAliases", "/v1/users/aliases", admin, events.list_aliases),
        Call("Restore", "/v1/restore", admin, lambda r: restore(r, items, events)),
        Call("Recommend", "/v1/recommend", read, lists.recommend),
        Call(
            "BatchRecommend", "/v1/recommend/batch", read, lists.batch_recommend, takes_turns=True
        ),
        Call("SimilarItems", "/v1/similar", read, lists.similar_items),
        Call("BoughtTogether", "/v1/together", read, lists.bought_together),
        Call("Trending", "/v1/trending", read, lists.trending),
        Call("RankItems", "/v1/rank", read, lists.rank_items),
        Call("Explain", "/v1/explain", read, lists.explain),
        Call("GetStatus", "/v1/status", read, lambda r: status(store, replica, r.mark), "GET"),
        Call("ListModels", "/v1/models/list", read, operator.list_models),
        Call("RollBackModel", "/v1/models/rollback", admin, operator.roll_back_model),
        Call("ResumeTraining", "/v1/models/resume", admin, operator.resume_training),
        Call("RefitModel", "/v1/models/refit", admin, operator.refit_model),
    ]
