"""Stores a batch from a library of Segment's or RudderStack's, through the usual handlers."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from ...core.event_types import EventTypes
from ...protos.v1 import recommender_pb2 as pb
from ...store.merges import MergeRefusedError
from .. import metrics
from ..turns import next_turn
from .events import EventCalls
from .segment_messages import Json, as_object, event_of, merge_of, products_of, text
from .validation import MAX_BATCH, InvalidError, check_count

Outcome = Literal["recorded", "merged", "rejected", "other_type", "other_event", "no_product"]

_PASSED_OVER: tuple[Outcome, ...] = "other_type", "other_event", "no_product"
_EVENTS_PER_STEP = 250
_LOG_EVERY_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass
class _Progress:
    """An index is a message's place in the batch."""

    unstored: list[tuple[int, pb.Event]] = field(default_factory=list)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)  # The first for each message.
    accepted: int = 0
    duplicates: int = 0

    def reject(self, index: int, reason: str) -> None:
        self.outcomes[index] = "rejected"
        self.reasons.setdefault(index, reason)


class SegmentCalls:
    def __init__(self, events: EventCalls, types: EventTypes) -> None:
        self._events = events
        self._types = types
        self._next_log_at = 0.0

    def batch(self, body: Any) -> Json:
        """Every step is idempotent, so a batch that fails half-way can be sent again whole."""
        if not isinstance(messages := as_object("body", body).get("batch"), list):
            raise InvalidError("batch must be a JSON array of messages")
        check_count("batch", messages, MAX_BATCH)
        progress = _Progress()
        for index, message in enumerate(messages):
            try:
                outcome = self._take(as_object("message", message), index, progress)
                progress.outcomes.setdefault(index, outcome)
            except (InvalidError, MergeRefusedError) as error:
                progress.reject(index, str(error))
            next_turn()
        self._store(progress)
        return self._report(progress)

    def _take(self, message: Json, index: int, progress: _Progress) -> Outcome:
        if not (message_type := text(message, "type")):
            raise InvalidError("type is empty")
        if message_type == "track":
            return self._track(message, index, progress)
        if message_type in ("identify", "alias") and (merge := merge_of(message)):
            self._events.merge_user(merge)
            return "merged"
        return "other_type"

    def _track(self, message: Json, index: int, progress: _Progress) -> Outcome:
        if not self._types.is_known(text(message, "event")):
            return "other_event"
        outcome: Outcome = "no_product"
        for line, product in enumerate(products_of(message)):
            try:
                if event := event_of(message, product, line):
                    progress.unstored.append((index, event))
                    outcome = "recorded"
            except InvalidError as error:  # The order's other lines are kept.
                progress.reject(index, str(error))
            if len(progress.unstored) == _EVENTS_PER_STEP:
                self._store(progress)
            next_turn()
        return outcome

    def _store(self, progress: _Progress) -> None:
        if not progress.unstored:
            return
        indexes, events = zip(*progress.unstored, strict=True)
        reply = self._events.record_events(pb.RecordEventsRequest(events=events))
        progress.unstored.clear()
        progress.accepted += reply.accepted
        progress.duplicates += reply.duplicates
        for rejection in reply.rejected:
            progress.reject(indexes[rejection.index], rejection.reason)

    def _report(self, progress: _Progress) -> Json:
        counts, reasons = Counter(progress.outcomes.values()), sorted(progress.reasons.items())
        metrics.count_segment_messages(counts.items())
        if reasons and time.monotonic() >= self._next_log_at:  # The libraries show no reply.
            self._next_log_at = time.monotonic() + _LOG_EVERY_SECONDS
            log.warning("/v1/batch rejected %d of a batch, as: %s", len(reasons), reasons[0][1])
        return {
            "success": True,  # Segment's own reply, which its Java library reads.
            "accepted": progress.accepted,
            "duplicates": progress.duplicates,
            "merged": counts["merged"],
            "passed_over": {outcome: counts[outcome] for outcome in _PASSED_OVER},
            "rejected": [{"index": index, "reason": reason} for index, reason in reasons],
        }
