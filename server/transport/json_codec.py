"""Protobuf JSON, a little more forgiving: ids may be integers, times and durations seconds."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ...protos.v1 import recommender_pb2 as pb
from ..handlers.validation import MAX_BATCH, MAX_REQUEST_BYTES, InvalidError, check_count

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
    for name, value in fields.items():
        field: Any = descriptor.fields_by_name.get(name) if name.isascii() else None
        field = field or next((f for f in descriptor.fields if f.json_name == name), None)
        if field is None:
            known = ", ".join(descriptor.fields_by_name)
            raise InvalidError(f"{name[:40]!a} is no field of {descriptor.name}, which has {known}")
        if value is not None and _holds_our_messages(field):
            _fill_nested(getattr(message, field.name), field, value)
            continue
        try:
            if field.name == "embedding" and _are_floats(value):  # Many times faster.
                getattr(message, field.name).extend(value)
            else:
                json_format.ParseDict({name: _canonical(field, value)}, message)
        except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
            detail = str(error)[:200].encode(errors="replace").decode()
            raise InvalidError(f"{field.name} cannot be read: {detail}") from error
    if isinstance(message, pb.Item):  # JSON, unlike protobuf, can tell an empty list from none.
        message.clear_tags |= fields.get("tags") == []
        message.clear_embedding |= fields.get("embedding") == []


def to_json(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def _are_floats(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {int, float}


def _holds_our_messages(field: FieldDescriptor) -> bool:
    inner = field.message_type
    return bool(inner and inner.file is pb.DESCRIPTOR and not inner.GetOptions().map_entry)


def _fill_nested(target: Any, field: FieldDescriptor, value: Any) -> None:
    if not field.is_repeated:
        target.SetInParent()
        fill(target, value)
    elif not isinstance(value, list):
        raise InvalidError(f"{field.name} must be a JSON array")
    else:
        check_count(field.name, value, MAX_BATCH)
        for entry in value:
            fill(target.add(), entry)


def _canonical(field: FieldDescriptor, value: Any) -> Any:
    if field.name.endswith("_id") and type(value) is int:
        return str(value)
    if field.name.endswith("_ids") and isinstance(value, list):
        return [str(entry) if type(entry) is int else entry for entry in value]
    if type(value) in (int, float) and field.message_type in (
        Timestamp.DESCRIPTOR,
        Duration.DESCRIPTOR,
    ):
        if value > 1e11:
            raise ValueError("a number is taken as seconds, and this is thousands of years")
        seconds = Timestamp() if field.message_type is Timestamp.DESCRIPTOR else Duration()
        seconds.FromMicroseconds(round(value * 10**6))
        return seconds.ToJsonString()
    return value
