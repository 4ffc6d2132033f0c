"""Turns a reply into protobuf's wire format or into JSON.

An item's entry differs between lists only in its score and reason, so the rest is kept encoded.
"""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from operator import getitem
from typing import Any

import orjson
from google.protobuf.message import Message
from google.protobuf.wrappers_pb2 import BytesValue

from ...core.catalogue import Item
from ...protos.v1 import recommender_pb2 as pb
from ..handlers.replies import ListReply
from ..turns import next_turn
from .json_codec import to_json

_SOME_SCORE, _SCORE_BYTES = pb.ScoredItem(score=1).SerializeToString(), 4

Reply = Message | ListReply | list[ListReply]  # The last is a message with the one field `lists`.
Start = Callable[[Item, str, bool], bytes]


def as_wire(reply: Reply) -> bytes:
    if isinstance(reply, ListReply):
        entries = zip(_starts(_wire_start, reply), reply.scores.view("V4").tolist(), strict=True)
        rest = pb.RecommendResponse(**reply.fields).SerializeToString()
        return b"".join(chain.from_iterable(entries)) + rest
    if isinstance(reply, list):
        return b"".join([_as_first_field(own) for own in _in_turns(as_wire, reply)])
    return reply.SerializeToString()


def as_json(reply: Reply) -> bytes:
    if isinstance(reply, ListReply):
        scores = orjson.dumps(reply.scores, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
        items = b"},".join(map(bytes.__add__, _starts(_json_start, reply), scores))
        rest = orjson.dumps(reply.fields | {"model_version": str(reply.fields["model_version"])})
        return b'{"items":[%b%b],%b' % (items, b"}" if items else b"", rest[1:])
    if isinstance(reply, list):
        return b'{"lists":[%b]}' % b",".join(_in_turns(as_json, reply))
    return orjson.dumps(to_json(reply))


def _in_turns(encode: Callable[[Reply], bytes], lists: list[ListReply]) -> Iterable[bytes]:
    for own in lists:
        next_turn()
        yield encode(own)


def _starts(start: Start, reply: ListReply) -> list[bytes]:
    """Each entry up to its score's value."""
    memos = {
        reason: reply.catalogue.memo(_with(start, reason, reply.has_attributes))
        for reason in {*reply.reasons}
    }
    known = [*map(getitem, map(memos.__getitem__, reply.reasons), reply.items)]
    return known + [start(Item(-1, own), "new", False) for own in reply.unknown_item_ids]


@cache
def _with(start: Start, reason: str, has_attributes: bool) -> Callable[[Item], bytes]:
    return lambda item: start(item, reason, has_attributes)


def _wire_start(item: Item, reason: str, has_attributes: bool) -> bytes:
    """Fields may come in any order, so the score comes last, and its value is cut off."""
    entry = pb.ScoredItem(**_fields(item, reason, has_attributes)).SerializeToString()
    return _as_first_field(entry + _SOME_SCORE)[:-_SCORE_BYTES]


def _json_start(item: Item, reason: str, has_attributes: bool) -> bytes:
    return orjson.dumps(_fields(item, reason, has_attributes))[:-1] + b',"score":'


def _fields(item: Item, reason: str, has_attributes: bool) -> dict[str, Any]:
    tags, numbers = (item.tags, item.numbers) if has_attributes else ((), {})
    return {
        "item_id": item.item_id,
        "title": item.title,
        "reason": reason,
        "tags": tags,
        "numbers": numbers,
    }


def _as_first_field(message: bytes) -> bytes:
    """On the wire, a nested message is the same as its bytes."""
    return BytesValue(value=message).SerializeToString()
