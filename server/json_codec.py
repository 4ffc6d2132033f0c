"""Protobuf JSON, a little more forgiving: an id may be an integer, and a time epoch seconds."""

import json
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ..protos.v1 import recommender_pb2 as pb
from .validation import MAX_BATCH, InvalidError, check_count

_BATCH_FIELDS: dict[type[Message], str] = {
    pb.RecordEventsRequest: "events",
    pb.UpsertItemsRequest: "items",
}


def parse_request(body: bytes, request: Message) -> dict[int, str]:
    """Fill the request, and return why each entry of its batch that could not be read was not.

    Such an entry is left blank, so the service rejects it in its place and keeps the others.
    """
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"body is not JSON: {error}") from error
    batch = _BATCH_FIELDS.get(type(request), "")
    batched = isinstance(fields, dict) and batch and isinstance(fields.get(batch), list)
    entries = fields.pop(batch) if batched else []
    check_count(batch, entries, MAX_BATCH)
    fill(request, fields)
    unreadable = {}
    for index, entry in enumerate(entries):
        message = getattr(request, batch).add()
        try:
            fill(message, entry)
        except InvalidError as error:
            message.Clear()
            unreadable[index] = str(error)
    return unreadable


def fill(message: Message, fields: Any) -> None:
    descriptor = message.DESCRIPTOR
    if not isinstance(fields, dict):
        raise InvalidError(f"{descriptor.name} must be a JSON object")
    for name, value in fields.items():
        field = descriptor.fields_by_name.get(name) if name.isascii() else None
        field = field or next((f for f in descriptor.fields if f.json_name == name), None)
        if field is None:
            known = ", ".join(descriptor.fields_by_name)
            raise InvalidError(f"{name[:40]!a} is no field of {descriptor.name}, which has {known}")
        if field.name == "filter" and value is not None:
            fill(getattr(message, field.name), value)
            continue
        try:
            json_format.ParseDict({name: _canonical(field.name, value)}, message)
        except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
            detail = str(error)[:200].encode(errors="replace").decode()
            raise InvalidError(f"{field.name} cannot be read: {detail}") from error
    if isinstance(message, pb.Item) and fields.get("tags") == []:
        message.clear_tags = True  # JSON, unlike protobuf, can tell an empty list from none.


def to_json(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def _canonical(name: str, value: Any) -> Any:
    if name.endswith("_id") and type(value) is int:
        return str(value)
    if name.endswith("_ids") and isinstance(value, list):
        return [str(entry) if type(entry) is int else entry for entry in value]
    if name == "time" and type(value) in (int, float):
        if value > 1e11:
            raise ValueError("a number is taken as epoch seconds, and this is far in the future")
        time = Timestamp()
        time.FromMicroseconds(round(value * 10**6))
        return time.ToJsonString()
    return value
