"""The limits of the API, and the checks that turn messages into trusted values."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import TypeVar

import numpy as np
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ...core.events import MAX_FUTURE_SECONDS
from ...protos.limits import (
    MAX_CONTEXT_TAGS,
    MAX_DESCRIPTION_BYTES,
    MAX_EMBEDDING_LENGTH,
    MAX_ID_BYTES,
    MAX_TAGS,
    YEAR_10000,
)
from ...protos.placeholders import PLACEHOLDERS
from ...protos.v1 import recommender_pb2 as pb
from ...store.items import ItemChange

MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_BATCH = 1000
MAX_TYPE_BYTES = 64
MAX_TITLE_BYTES = 1024
MAX_NUMBERS, MAX_RULES = MAX_TAGS, 100
MAX_FILTER_IDS = 10_000
MAX_RECENT_ITEMS = 1000
MAX_K = 1000
ITEM_TIMES = ("available_from", "available_until", "added_at")

Entry = TypeVar("Entry")
Checked = TypeVar("Checked")


class InvalidError(ValueError):
    """The caller's fault. The message starts with the field's name."""


class NotFoundError(Exception):
    """What the request names is not there."""


@contextlib.contextmanager
def within(field: str) -> Iterator[None]:
    """Puts this field's name before that of the one at fault."""
    try:
        yield
    except InvalidError as error:
        raise InvalidError(f"{field}.{error}") from None


def sift(
    field: str, batch: Sequence[Entry], check: Callable[[Entry], Checked]
) -> tuple[list[Checked], list[pb.Rejection]]:
    """Split a batch into what passes the check and what does not."""
    check_count(field, batch, MAX_BATCH)
    good, rejected = [], []
    for index, entry in enumerate(batch):
        try:
            good.append(check(entry))
        except InvalidError as error:
            rejected.append(pb.Rejection(index=index, reason=str(error)))
    return good, rejected


def all_of(field: str, batch: Sequence[Entry], check: Callable[[Entry], Checked]) -> list[Checked]:
    """The first entry that fails the check fails the whole batch."""
    good, rejected = sift(field, batch, check)
    if rejected:
        raise InvalidError(f"{field}[{rejected[0].index}].{rejected[0].reason}")
    return good


def check_merge(request: pb.MergeUserRequest) -> None:
    check_id("visitor_id", request.visitor_id)
    check_id("user_id", request.user_id)


def check_event(event: pb.Event, now: float, is_upserted: Callable[[str], bool]) -> None:
    check_stored_event(event)
    check_real("user_id", event.user_id)
    if event.item_id in PLACEHOLDERS and not is_upserted(event.item_id):
        check_real("item_id", event.item_id)
    check_length("type", event.type, MAX_TYPE_BYTES)
    if event.time.seconds > now + MAX_FUTURE_SECONDS:
        raise InvalidError("time is over an hour in the future; check its unit and its time zone")


def check_stored_event(event: pb.Event) -> None:
    """What holds for every event that a server has ever accepted."""
    check_id("user_id", event.user_id)
    check_id("item_id", event.item_id)
    check_length("event_id", event.event_id, MAX_ID_BYTES)
    check_length("recommendation_id", event.recommendation_id, MAX_ID_BYTES)
    if not math.isfinite(event.value):
        raise InvalidError("value must be finite; leave it out if there is none")
    if event.context:
        check_context("context", event.context)
    time = event.time
    if time.seconds < 0:
        raise InvalidError("time is before 1970; leave it out to use the time of arrival")
    if not 0 <= time.nanos < 10**9:
        raise InvalidError("time has nanos outside 0 to 999,999,999")


def check_context(field: str, tags: Sequence[str]) -> None:
    if len(tags) > MAX_CONTEXT_TAGS:
        raise InvalidError(f"{field} has {len(tags):,} tags; the limit is {MAX_CONTEXT_TAGS}")
    check_ids(field, tags, MAX_CONTEXT_TAGS)


def item_change(item: pb.Item) -> ItemChange:
    check_id("item_id", item.item_id)
    if item.deleted:
        change = ItemChange(item_id=item.item_id, deleted=True)
        if item.HasField("added_at"):
            change["added_at"] = moment("added_at", item.added_at)
        return change
    check_length("title", item.title, MAX_TITLE_BYTES)
    check_length("description", item.description, MAX_DESCRIPTION_BYTES)
    check_ids("tags", item.tags, MAX_TAGS)
    if item.tags and item.clear_tags:
        raise InvalidError("clear_tags cannot go with tags, which replace the old ones anyway")
    change = ItemChange(item_id=item.item_id, deleted=False, numbers=_numbers(item))
    if not item.events_only or item.description or item.embedding:
        change["upserted"] = True
    if item.HasField("title"):
        change["title"] = item.title
    if item.HasField("description"):
        change["description"] = item.description
    if item.embedding or item.clear_embedding:
        change["embedding"] = _embedding(item)
    if item.tags or item.clear_tags:
        change["tags"] = sorted(set(item.tags))
    if item.HasField("hidden"):
        change["hidden"] = item.hidden
    if item.HasField("missing") or change.get("hidden") is False:
        change["missing"] = item.missing
    for field in ITEM_TIMES:
        if item.HasField(field):
            change[field] = moment(field, getattr(item, field))
    return change


def count_or(request: Message, field: str, default: int) -> int:
    count = getattr(request, field) if request.HasField(field) else default
    if not 1 <= count <= MAX_K:
        raise InvalidError(f"{field} is {count}; it must be from 1 to {MAX_K:,}")
    return count


def seconds_or(message: Message, field: str, default: float) -> float:
    duration = getattr(message, field)
    seconds = duration.seconds + duration.nanos / 1e9 if message.HasField(field) else default
    if seconds <= 0:
        raise InvalidError(f"{field} must be longer than 0 seconds")
    return seconds


def check_count(field: str, values: Sized, limit: int) -> None:
    if len(values) > limit:
        raise InvalidError(f"{field} has {len(values):,} entries; send at most {limit:,} at a time")


def check_ids(field: str, values: Sequence[str], limit: int) -> None:
    check_count(field, values, limit)
    sizes = [*map(len, map(str.encode, values))]
    if sizes and not 0 < min(sizes) <= max(sizes) <= MAX_ID_BYTES:
        for place, value in enumerate(values):
            check_id(f"{field}[{place}]", value)


def check_id(field: str, value: str) -> None:
    if not 0 < len(value.encode()) <= MAX_ID_BYTES:
        check_length(field, value, MAX_ID_BYTES)
        raise InvalidError(f"{field} is empty")


def check_real(field: str, value: str) -> None:
    if value in PLACEHOLDERS:
        raise InvalidError(f"{field} is {value!r}, which stands for a missing id")


def check_length(field: str, value: str, limit: int) -> None:
    if (size := len(value.encode())) > limit:
        raise InvalidError(f"{field} has {size:,} bytes; the limit is {limit:,}")


def _numbers(item: pb.Item) -> dict[str, float | None]:
    check_ids("numbers", list(item.numbers), MAX_NUMBERS)
    check_ids("clear_numbers", item.clear_numbers, MAX_NUMBERS)
    if not all(map(math.isfinite, item.numbers.values())):
        raise InvalidError("numbers must be finite; name one in clear_numbers to remove it")
    return {**dict.fromkeys(item.clear_numbers), **item.numbers}


def _embedding(item: pb.Item) -> bytes:
    if item.clear_embedding:
        if item.embedding:
            raise InvalidError("clear_embedding cannot go with embedding, which replaces the old")
        return b""
    if (length := len(item.embedding)) > MAX_EMBEDDING_LENGTH:
        raise InvalidError(
            f"embedding has {length:,} numbers; the limit is {MAX_EMBEDDING_LENGTH:,}"
        )
    values = np.array(item.embedding, "<f4")
    if not np.isfinite(values).all():
        raise InvalidError("embedding must have finite numbers, within the range of float32")
    if not values.any():
        raise InvalidError("embedding is all zeros; leave it out if the item has none")
    return values.tobytes()


def moment(field: str, time: Timestamp) -> float:
    if not (0 <= time.seconds < YEAR_10000 and 0 <= time.nanos < 10**9):
        raise InvalidError(f"{field} must be from 1970 to the year 9999")
    return min(time.ToMicroseconds() / 1e6, YEAR_10000 - 1)
