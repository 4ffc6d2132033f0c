"""The limits of the API, and the checks that turn messages into trusted values."""

from collections.abc import Sequence, Sized

from ..protos.v1 import recommender_pb2 as pb
from ..ranking.catalogue import Filter
from ..ranking.events import MAX_FUTURE_SECONDS
from ..store.items import ItemChange

MAX_REQUEST_BYTES = 4 * 1024 * 1024
MAX_BATCH = 1000
MAX_ID_BYTES = 256
MAX_TYPE_BYTES = 64
MAX_TITLE_BYTES = 1024
MAX_TAGS = 100
MAX_FILTER_IDS = 10_000
MAX_RECENT_ITEMS = 1000
DEFAULT_K, MAX_K = 10, 1000


class InvalidError(ValueError):
    """The caller's fault. The message starts with the field's name."""


def check_count(field: str, values: Sized, limit: int) -> None:
    if len(values) > limit:
        raise InvalidError(f"{field} has {len(values):,} entries; send at most {limit:,} at a time")


def check_event(event: pb.Event, now: float) -> None:
    _check_id("user_id", event.user_id)
    _check_id("item_id", event.item_id)
    _check_length("type", event.type, MAX_TYPE_BYTES)
    _check_length("event_id", event.event_id, MAX_ID_BYTES)
    if event.time.seconds > now + MAX_FUTURE_SECONDS:
        raise InvalidError("time is over an hour in the future; check its unit and its time zone")
    if event.time.seconds < 0:
        raise InvalidError("time is before 1970; leave it out to use the time of arrival")
    if not 0 <= event.time.nanos < 10**9:
        raise InvalidError("time has nanos outside 0 to 999,999,999")


def item_change(item: pb.Item) -> ItemChange:
    _check_id("item_id", item.item_id)
    _check_length("title", item.title, MAX_TITLE_BYTES)
    _check_ids("tags", item.tags, MAX_TAGS)
    if item.tags and item.clear_tags:
        raise InvalidError("clear_tags cannot go with tags, which replace the old ones anyway")
    change = ItemChange(item_id=item.item_id)
    if item.HasField("title"):
        change["title"] = item.title
    if item.HasField("hidden"):
        change["hidden"] = item.hidden
    if item.tags or item.clear_tags:
        change["tags"] = sorted(set(item.tags))
    return change


def check_visitor(request: pb.RecommendRequest) -> None:
    if not request.user_id and not request.recent_item_ids:
        raise InvalidError("user_id is empty; give it (a new visitor's will do) or recent_item_ids")
    _check_length("user_id", request.user_id, MAX_ID_BYTES)
    _check_ids("recent_item_ids", request.recent_item_ids, MAX_RECENT_ITEMS)


def list_length(request: pb.RecommendRequest) -> int:
    k = request.k if request.HasField("k") else DEFAULT_K
    if not 1 <= k <= MAX_K:
        raise InvalidError(f"k is {k}; it must be from 1 to {MAX_K:,}")
    return k


def filter_rules(message: pb.Filter) -> Filter:
    rules = {field.name: list(values) for field, values in message.ListFields()}
    for name, values in rules.items():
        _check_ids(f"filter.{name}", values, MAX_TAGS if name.endswith("tags") else MAX_FILTER_IDS)
    return Filter(**rules)


def _check_ids(field: str, values: Sequence[str], limit: int) -> None:
    check_count(field, values, limit)
    for place, value in enumerate(values):
        _check_id(f"{field}[{place}]", value)


def _check_id(field: str, value: str) -> None:
    if not value:
        raise InvalidError(f"{field} is empty")
    _check_length(field, value, MAX_ID_BYTES)


def _check_length(field: str, value: str, limit: int) -> None:
    if (size := len(value.encode())) > limit:
        raise InvalidError(f"{field} has {size:,} bytes; the limit is {limit:,}")
