"""Turns the messages of Segment's spec, which RudderStack shares, into events and merges."""

import math
import re
from datetime import datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from ...core.event_types import IMPRESSION, kind_of
from ...protos.placeholders import PLACEHOLDERS
from ...protos.v1 import recommender_pb2 as pb
from .validation import MAX_BATCH, InvalidError, check_count

Json = dict[str, Any]

_PRODUCT_ID = "product_id", "productId", "sku"
_RECOMMENDATION_ID = "recommendation_id", "recommendationId"
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can hold half of a pair, and UTF-8 cannot.


def merge_of(message: Json) -> pb.MergeUserRequest | None:
    """None for an `identify` that links no two ids, and so only sets traits."""
    visitor_id, user_id = _id(message, "previousId", "anonymousId"), _id(message, "userId")
    if message["type"] == "identify" and not (_is_real(visitor_id) and _is_real(user_id)):
        return None
    return pb.MergeUserRequest(visitor_id=visitor_id, user_id=user_id)


def products_of(message: Json) -> list[Any]:
    """The lines of an order, a cart or a list, or else the one product of the event."""
    properties = as_object("properties", message.get("properties") or {})
    if products := properties.get("products"):
        if not isinstance(products, list):
            raise InvalidError("products must be a JSON array")
        check_count("products", products, MAX_BATCH)
        return products
    # In other events, a bare `id` is that of the order, the list or the promotion.
    name = text(message, "event")
    is_about_a_product = "product" in name.lower() and kind_of(name) != IMPRESSION
    return [properties] if is_about_a_product or _id(properties, *_PRODUCT_ID) else []


def event_of(message: Json, product: Any, line: int) -> pb.Event | None:
    """None for a line of an order with a quantity of 0."""
    product, time = as_object("product", product), _time(message)
    event = pb.Event(
        user_id=_id(message, "userId", "anonymousId"),
        item_id=_id(product, *_PRODUCT_ID, "id"),
        type=text(message, "event"),
        time=time,
        event_id=_event_id(message, time, line),
        recommendation_id=_id(product, *_RECOMMENDATION_ID)
        or _id(message.get("properties") or {}, *_RECOMMENDATION_ID),
    )
    if (kind := kind_of(event.type)) in ("purchase", "refund"):
        price, quantity = _number(product, "price"), _number(product, "quantity")
        if quantity == 0:
            return None
        if kind == "purchase" and quantity and quantity < 0:
            event.type = "refund"
        if price is not None:
            event.value = price * abs(quantity or 1)
    return event


def as_object(field: str, value: Any) -> Json:
    if not isinstance(value, dict):
        raise InvalidError(f"{field} must be a JSON object")
    return value


def text(fields: Json, name: str) -> str:
    """A whole number becomes its digits, even if it is written as 42.0."""
    value = fields.get(name)
    if value is None:
        return ""
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) <= 2**53):
        return str(int(value))
    if not isinstance(value, str) or _SURROGATE.search(value):
        raise InvalidError(f"{name} must be text or a whole number")
    return value


def _id(fields: Json, *names: str) -> str:
    """The first real id. Failing that a placeholder, so that the rejection can name it."""
    placeholder = ""
    for name in names:
        if _is_real(found := text(fields, name)):
            return found
        placeholder = placeholder or found
    return placeholder


def _is_real(any_id: str) -> bool:
    return bool(any_id) and any_id not in PLACEHOLDERS


def _event_id(message: Json, time: Timestamp | None, line: int) -> str:
    """Differs by line, or a second line of one product would be taken for a duplicate."""
    if not _is_real(mark := text(message, "messageId")):
        mark = str(time.ToMicroseconds()) if time else ""
    return f"{mark}#{line}" if mark and line else mark


def _time(message: Json) -> Timestamp | None:
    """`sentAt` could correct a wrong clock, but some libraries keep it through their retries."""
    name = "timestamp" if message.get("timestamp") else "originalTimestamp"
    if not (written := message.get(name)):
        return None
    try:
        (time := Timestamp()).FromDatetime(datetime.fromisoformat(written))
    except (TypeError, ValueError, OverflowError):
        raise InvalidError(f"{name} must be in ISO 8601, such as 2024-01-31T18:05:00Z") from None
    return time


def _number(product: Json, name: str) -> float | None:
    """Decimal types often arrive as text."""
    if (value := product.get(name)) in (None, ""):
        return None
    try:
        if type(value) is not bool and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidError(f"{name} must be a finite number")
