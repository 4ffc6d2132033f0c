"""Writes a list into its reply, and names it."""

import random

import numpy as np

from ...core.catalogue import Catalogue
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.pipeline import Result
from . import tokens
from .list_calls import ListCall


def write(
    reply: pb.RecommendResponse, result: Result, call: ListCall, catalogue: Catalogue
) -> None:
    page = call.page
    ids, titles, add, items = catalogue.ids, catalogue.titles, reply.items.add, result.items
    for number, score, reason in zip(
        items.tolist(), result.scores.tolist(), result.reasons, strict=True
    ):
        entry = add()
        entry.item_id, entry.score, entry.reason = ids[number], score, reason
        if title := titles[number]:
            entry.title = title
        if page.include_attributes:
            item = catalogue.item(number)
            entry.tags.extend(item.tags)
            entry.numbers.update(item.numbers)
    if call.unknown_item_ids:
        lowest = result.scores.min(initial=0).item()
        for item_id in call.unknown_item_ids:
            add(item_id=item_id, score=lowest, reason="new")
    listed = np.append(page.earlier, items) if len(page.earlier) else items
    if result.has_more and len(listed) < tokens.MAX_LISTED:
        reply.next_page_token = tokens.write("list", listed)


def new_list_id(kind: str, scenario_key: str) -> str:
    """It holds all that an event which quotes it is counted by, so nobody has to store it."""
    list_id = f"{kind}-{random.getrandbits(64):016x}"
    return f"{list_id}-{scenario_key}" if scenario_key else list_id


def read_list_id(list_id: str) -> tuple[str, str]:
    """The kind and the scenario's key. An imported log may quote another system's ids."""
    kind, _, scenario_key, *_ = f"{list_id}--".split("-")
    return kind, scenario_key
