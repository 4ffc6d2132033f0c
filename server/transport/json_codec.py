"""Protobuf JSON, a little more forgiving: ids may be integers, times and durations seconds."""

import json
import math
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ...protos.v1 import recommender_pb2 as pb
from ..handlers.validation import MAX_BATCH, MAX_REQUEST_BYTES, InvalidError, check_count

Setter = Callable[[Message, str, Any], None]

_BATCH_FIELDS: dict[type[Message], str] = {
    pb.RecordEventsRequest: "events",
    pb.UpsertItemsRequest: "items",
}


def check_size(body: bytes) -> None:
    if len(body) > MAX_REQUEST_BYTES:
        raise InvalidError(f"body is over {MAX_REQUEST_BYTES:,} bytes; send less at a time")


def decoded(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"body is not JSON: {error}") from error


def parse_request(body: bytes, request: Message) -> dict[int, str]:
    """Fill the request. Returns the error for each unreadable entry of its batch, by index."""
    fields, batch = decoded(body), _BATCH_FIELDS.get(type(request), "")
    batched = isinstance(fields, dict) and batch and isinstance(fields.get(batch), list)
    entries = fields.pop(batch) if batched else []
    check_count(batch, entries, MAX_BATCH)
    fill(request, fields)
    return fill_each(getattr(request, batch), entries) if entries else {}


def fill_each(
    batch: Any, entries: Iterable[Any], decode: Callable[[Any], Any] = lambda entry: entry
) -> dict[int, str]:
    """An entry that cannot be read is left blank, so that only it is rejected, at its index."""
    unreadable = {}
    for index, entry in enumerate(entries):
        message = batch.add()
        try:
            fill(message, decode(entry))
        except InvalidError as error:
            message.Clear()
            unreadable[index] = str(error)
    return unreadable


def fill(message: Message, fields: Any) -> None:
    descriptor = message.DESCRIPTOR
    if not isinstance(fields, dict):
        raise InvalidError(f"{descriptor.name} must be a JSON object")
    known = _fields(descriptor)
    for name, value in fields.items():
        if name not in known:
            names = ", ".join(descriptor.fields_by_name)
            raise InvalidError(f"{name[:40]!a} is no field of {descriptor.name}, which has {names}")
        field, setters = known[name]
        try:
            setters.get(type(value), _set_any)(message, field, value)
        except InvalidError:
            raise
        except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
            detail = str(error)[:200].encode(errors="replace").decode()
            raise InvalidError(f"{field} cannot be read: {detail}") from error
    if type(message) is pb.Item:  # JSON, unlike protobuf, can tell an empty list from none.
        message.clear_tags |= fields.get("tags") == []
        message.clear_embedding |= fields.get("embedding") == []


def to_json(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


@cache
def _fields(descriptor: Descriptor) -> dict[str, tuple[str, dict[type, Setter]]]:
    """By either spelling, each field's name and its setters."""
    fields: Any = descriptor.fields
    return {name: (own.name, _setters(own)) for own in fields for name in (own.name, own.json_name)}


def _setters(field: FieldDescriptor) -> dict[type, Setter]:
    """For the usual types of value. Protobuf's own parser takes the rest, many times slower."""
    inner, is_id = field.message_type, field.name.endswith(("_id", "_ids"))
    if inner in (Timestamp.DESCRIPTOR, Duration.DESCRIPTOR):
        return {int: _set_seconds, float: _set_seconds, str: _set_time}
    if inner and not inner.GetOptions().map_entry:
        nested = _add_nested if field.is_repeated else _set_nested
        return dict.fromkeys([dict, list, str, int, float, bool], nested)
    if field.is_repeated:
        return {list: partial(_extend, _ENTRY_TYPES.get(field.type, set()), is_id)}
    if field.type == field.TYPE_STRING:
        return {str: setattr, int: _set_digits} if is_id else {str: setattr}
    return _SCALAR_SETTERS.get(field.type, {})


def _set_any(message: Message, field: str, value: Any) -> None:
    json_format.ParseDict({field: value}, message)


def _set_digits(message: Message, field: str, value: int) -> None:
    setattr(message, field, str(value))


def _set_double(message: Message, field: str, value: float) -> None:
    (setattr if math.isfinite(value) else _set_any)(message, field, value)


def _set_seconds(message: Message, field: str, value: float) -> None:
    if abs(value) > 1e11:
        raise ValueError("a number is taken as seconds, and this is thousands of years")
    getattr(message, field).FromMicroseconds(round(value * 10**6))


def _set_time(message: Message, field: str, value: str) -> None:
    getattr(message, field).FromJsonString(value)


def _extend(types: set[type], are_ids: bool, message: Message, field: str, values: list) -> None:
    if are_ids and int in map(type, values):
        values = [str(own) if type(own) is int else own for own in values]
    if types and types.issuperset(map(type, values)):
        getattr(message, field).extend(values)
    else:
        _set_any(message, field, values)


def _set_nested(message: Message, field: str, value: Any) -> None:
    (nested := getattr(message, field)).SetInParent()
    fill(nested, value)


def _add_nested(message: Message, field: str, values: Any) -> None:
    if not isinstance(values, list):
        raise InvalidError(f"{field} must be a JSON array")
    check_count(field, values, MAX_BATCH)
    for value in values:
        fill(getattr(message, field).add(), value)


_ENTRY_TYPES = {FieldDescriptor.TYPE_STRING: {str}, FieldDescriptor.TYPE_FLOAT: {int, float}}
_SCALAR_SETTERS: dict[int, dict[type, Setter]] = {
    FieldDescriptor.TYPE_BOOL: {bool: setattr},
    FieldDescriptor.TYPE_INT32: {int: setattr},
    FieldDescriptor.TYPE_DOUBLE: {int: _set_double, float: _set_double},
}
