"""The table of calls that both front ends serve, with their metrics and their errors."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from grpc import StatusCode

from ..protos.v1 import recommender_pb2 as pb
from ..store.connection import StoreError, StoreReplacedError
from . import metrics
from .service import Service
from .validation import InvalidError

log = logging.getLogger(__name__)


class CallError(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Call:
    name: str
    http_method: str
    http_path: str
    request_type: type[Message]
    handler: Callable[[Any], Message]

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
        if isinstance(error, InvalidError):
            return CallError(StatusCode.INVALID_ARGUMENT, str(error))
        if isinstance(error, StoreError | StoreReplacedError):
            return CallError(StatusCode.UNAVAILABLE, f"Redis failed; try again. {error}"[:500])
        log.exception("%s failed", self.name)
        return CallError(StatusCode.INTERNAL, "The server failed; its log says why.")


def calls(service: Service) -> list[Call]:
    return [
        Call("RecordEvents", "POST", "/v1/events", pb.RecordEventsRequest, service.record_events),
        Call("UpsertItems", "POST", "/v1/items", pb.UpsertItemsRequest, service.upsert_items),
        Call("Recommend", "POST", "/v1/recommend", pb.RecommendRequest, service.recommend),
        Call("GetStatus", "GET", "/v1/status", pb.GetStatusRequest, service.get_status),
    ]
