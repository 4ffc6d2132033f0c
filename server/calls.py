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

from ..protos.v1 import recommender_pb2 as pb
from ..store.connection import StoreError, StoreReplacedError
from ..store.store import Store
from ..store.users import MergeRefusedError
from . import metrics
from .events import EventCalls
from .items import ItemCalls
from .lists import ListCalls
from .replica import Replica
from .status import status
from .validation import InvalidError, NotFoundError

SERVICE = pb.DESCRIPTOR.services_by_name["Recommender"]
_CODES = {
    InvalidError: StatusCode.INVALID_ARGUMENT,
    NotFoundError: StatusCode.NOT_FOUND,
    MergeRefusedError: StatusCode.FAILED_PRECONDITION,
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
    handler: Callable[[Any], Message]
    http_method: str = "POST"

    @cached_property
    def method(self) -> MethodDescriptor:
        return SERVICE.methods_by_name[self.name]

    @cached_property
    def request_type(self) -> type[Message]:
        return GetMessageClass(self.method.input_type)

    def run(self, parse: Callable[[], Message]) -> Message:
        """Parse the request and handle it. Whatever goes wrong comes out as a CallError."""
        started, code = time.perf_counter(), StatusCode.OK
        try:
            return self.handler(parse())
        except Exception as error:
            failure = self._explained(error)
            code = failure.code
            raise failure from error
        finally:
            metrics.CALLS.labels(self.name, code.name).inc()
            metrics.CALL_SECONDS.labels(self.name).observe(time.perf_counter() - started)

    def _explained(self, error: Exception) -> CallError:
        if code := _CODES.get(type(error)):
            return CallError(code, str(error))
        if isinstance(error, StoreError | StoreReplacedError):
            return CallError(StatusCode.UNAVAILABLE, f"Redis failed; try again. {error}"[:500])
        log.exception("%s failed", self.name)
        return CallError(StatusCode.INTERNAL, "The server failed; its log says why.")


def calls(store: Store, replica: Replica) -> list[Call]:
    events, items, lists = (
        EventCalls(store, replica),
        ItemCalls(store, replica),
        ListCalls(store, replica),
    )
    return [
        Call("RecordEvents", "/v1/events", events.record_events),
        Call("StreamEvents", "/v1/events/stream", events.record_events),
        Call("ListEvents", "/v1/events/list", events.list_events),
        Call("UpsertItems", "/v1/items", items.upsert_items),
        Call("GetItem", "/v1/items/get", items.get_item),
        Call("DeleteItem", "/v1/items/delete", items.delete_item),
        Call("ListItems", "/v1/items/list", items.list_items),
        Call("GetHistory", "/v1/users/history", events.get_history),
        Call("MergeUser", "/v1/users/merge", events.merge_user),
        Call("DeleteUser", "/v1/users/delete", events.delete_user),
        Call("Recommend", "/v1/recommend", lists.recommend),
        Call("BatchRecommend", "/v1/recommend/batch", lists.batch_recommend),
        Call("SimilarItems", "/v1/similar", lists.similar_items),
        Call("Trending", "/v1/trending", lists.trending),
        Call("RankItems", "/v1/rank", lists.rank_items),
        Call("Explain", "/v1/explain", lists.explain),
        Call(
            "GetStatus", "/v1/status", lambda request: status(store, replica, request.mark), "GET"
        ),
    ]
