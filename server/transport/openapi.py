"""The OpenAPI document, made from the table of calls and from the proto with its comments."""

import re
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field

from ...protos import v1
from ...protos.v1 import recommender_pb2 as pb
from .calls import SERVICE, Call

Json = dict[str, Any]

_SCALARS: dict[int, Json] = {
    Field.TYPE_STRING: {"type": "string"},
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_INT32: {"type": "integer"},
    Field.TYPE_INT64: {"type": "string", "format": "int64"},
    Field.TYPE_FLOAT: {"type": "number"},
    Field.TYPE_DOUBLE: {"type": "number"},
}
_WELL_KNOWN: dict[str, Json] = {
    "Timestamp": {"type": ["string", "number"], "format": "date-time"},
    "Duration": {"type": ["string", "number"], "examples": ["3600s", 3600]},
}
_ERROR = {
    "type": "object",
    "properties": dict.fromkeys(("code", "message"), _SCALARS[Field.TYPE_STRING]),
}
_DECLARATION = re.compile(
    r"((?:^ *//.*\n)+) *(?:(service|message) (\w+)|rpc (\w+)|.* (\w+) = \d+;)", re.M
)


def document(calls: list[Call]) -> Json:
    comments = _comments()
    schemas = {
        name: {
            "type": "object",
            "description": comments[name],
            "additionalProperties": False,
            "properties": {
                field.name: _schema(field) | {"description": comments[f"{name}.{field.name}"]}
                for field in message.fields
            },
        }
        for name, message in pb.DESCRIPTOR.message_types_by_name.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Tiderank",
            "version": version("tiderank"),
            "description": comments[SERVICE.name],
        },
        "paths": {c.http_path: {c.http_method.lower(): _operation(c, comments)} for c in calls},
        "security": [{}, {"key": []}],
        "components": {
            "schemas": schemas | {"Error": _ERROR},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(call: Call, comments: dict[str, str]) -> Json:
    request, reply = call.method.input_type, call.method.output_type
    operation: Json = {
        "operationId": call.name,
        "summary": comments[f"{SERVICE.name}.{call.name}"],
        "description": f"Needs the {call.scope.name.lower()} scope, if the server has keys.",
        "responses": {
            "200": {"description": "The reply."} | _content(reply.name),
            "default": {"description": "The call failed."} | _content("Error"),
        },
    }
    if call.http_method == "GET":
        return operation | {
            "parameters": [
                {"name": f.name, "in": "query", "schema": _schema(f)} for f in request.fields
            ]
        }
    if call.method.client_streaming:
        operation["summary"] = "Stores events, one on each line, as they arrive, and replies once."
        return operation | {
            "requestBody": {"required": True} | _content("Event", "application/jsonl")
        }
    return operation | {"requestBody": {"required": True} | _content(request.name)}


def _content(message: str, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": _reference(message)}}}


def _reference(message: str) -> Json:
    return _WELL_KNOWN.get(message, {"$ref": f"#/components/schemas/{message}"})


def _schema(field: Any) -> Json:
    inner = field.message_type
    if inner and inner.GetOptions().map_entry:
        return {"type": "object", "additionalProperties": _schema(inner.fields_by_name["value"])}
    one = _reference(inner.name) if inner else _SCALARS[field.type]
    return {"type": "array", "items": one} if field.is_repeated else one


def _comments() -> dict[str, str]:
    """By `Message`, `Message.field` and `Service.Call`. The generated code keeps none of them."""
    comments, outer = {}, ""
    for text, kind, *names in _DECLARATION.findall(
        (files(v1) / "recommender.proto").read_text("utf-8")
    ):
        name = "".join(names)
        outer = name if kind else outer
        comments[name if kind else f"{outer}.{name}"] = " ".join(text.replace("//", "").split())
    return comments
