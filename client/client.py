"""A typed client of the gRPC API."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, Self, TypeVar

import grpc

from ..protos.v1 import recommender_pb2 as pb
from ..protos.v1.recommender_pb2_grpc import RecommenderStub
from .messages import (
    Event,
    Filter,
    Item,
    Recommendations,
    Rejection,
    ScoredItem,
    Status,
    Written,
    listed,
)

BATCH = 1000
_BATCH_BYTES = 3 * 1024 * 1024  # Safely under the server's limit on a request.
_WORTH_RETRYING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_NO_TRAINER_SECONDS = 30  # Long enough for one to start.

Entry = TypeVar("Entry", pb.Event, pb.Item)


class TiderankError(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "INVALID_ARGUMENT"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Client:
    """Safe to share between threads. Every call is idempotent, so a failed one is retried."""

    def __init__(
        self, server: str = "127.0.0.1:50051", *, timeout: float = 30, retry_seconds: float = 10
    ) -> None:
        """`timeout` bounds one attempt; no attempt starts later than `retry_seconds`."""
        options = {
            "grpc.enable_http_proxy": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
        }
        self._server = server
        self._channel = grpc.insecure_channel(server, list(options.items()))
        self._stub = RecommenderStub(self._channel)
        self._timeout = timeout
        self._retry_seconds = retry_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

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

    def recommend(
        self,
        user_id: str = "",
        k: int = 10,
        *,
        recent_item_ids: Sequence[str] = (),
        filter: Filter | None = None,
        include_seen: bool = False,
    ) -> Recommendations:
        request = pb.RecommendRequest(
            user_id=user_id,
            recent_item_ids=listed("recent_item_ids", recent_item_ids),
            k=k,
            filter=filter.to_proto() if filter else None,
            include_seen=include_seen,
        )
        reply = self._call(self._stub.Recommend, request)
        items = [ScoredItem(item.item_id, item.score, item.title) for item in reply.items]
        return Recommendations(items, reply.model_version)

    def status(self, mark: str = "") -> Status:
        """With the `mark` of an earlier status, only writes before that count as pending."""
        reply = self._call(self._stub.GetStatus, pb.GetStatusRequest(mark=mark))
        values = {field.name: getattr(reply, field.name) for field in fields(Status)}
        values["event_types"] = dict(sorted(reply.event_types.items()))
        values["gpu_problems"] = dict(sorted(reply.gpu_problems.items()))
        return Status(**values)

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
            if status.training_state != "stopped":
                trainer_seen = now
            elif now - trainer_seen > _NO_TRAINER_SECONDS:
                raise TiderankError("FAILED_PRECONDITION", "No trainer is running.")
            if timeout is not None and now - started > timeout:
                raise TiderankError("DEADLINE_EXCEEDED", f"Still learning after {timeout} s.")
            time.sleep(0.1)
            status = self.status(mark)
        return status

    def _write(self, entries: Iterable[Entry], send: Callable[[list[Entry]], Any]) -> Written:
        written, sent = Written(), 0
        for batch in _batches(entries):
            reply = send(batch)
            written.accepted += reply.accepted
            written.duplicates += getattr(reply, "duplicates", 0)
            written.rejected += [Rejection(sent + r.index, r.reason) for r in reply.rejected]
            sent += len(batch)
        return written

    def _call(self, method: Any, request: Any) -> Any:
        give_up, pause = time.monotonic() + self._retry_seconds, 0.05
        while True:
            try:
                return method(request, timeout=self._timeout)
            except grpc.RpcError as error:
                code, message = error.code(), error.details() or ""
                if code not in _WORTH_RETRYING:
                    raise TiderankError(code.name, message) from None
                if time.monotonic() >= give_up:
                    message = f"No answer from {self._server}. Is Tiderank running? ({message})"
                    raise TiderankError(code.name, message) from None
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 1)


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        entry_size = entry.ByteSize()
        if batch and (len(batch) == BATCH or size + entry_size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry_size
    if batch:
        yield batch
