"""A list as it is replied, and its id."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS, Floats
from ...core.catalogue import Catalogue
from ...ranking.pipeline import Result
from . import tokens
from .list_calls import ListCall

NO_RESULT = Result(NO_ITEMS, np.zeros(0, np.float32), [], has_more=False)


class ListReply(NamedTuple):
    """A RecommendResponse, with its items as columns, which are quicker to encode."""

    fields: dict[str, Any]  # All but `items`.
    catalogue: Catalogue
    items: list[int]
    reasons: list[str]
    unknown_item_ids: Sequence[str]  # They come last, as new.
    scores: Floats  # Of both.
    has_attributes: bool


def reply(result: Result, call: ListCall, catalogue: Catalogue, **fields: Any) -> ListReply:
    (items, scores, reasons, has_more), page, unknown = result, call.page, call.unknown_item_ids
    listed = np.append(page.earlier, items) if len(page.earlier) else items
    has_more = has_more and len(listed) < tokens.MAX_LISTED
    fields["next_page_token"] = tokens.write("list", listed) if has_more else ""
    if unknown:
        scores = np.append(scores, np.full(len(unknown), scores.min(initial=0)))
    scores = scores.astype(np.float32, copy=False)
    return ListReply(
        fields, catalogue, items.tolist(), reasons, unknown, scores, page.include_attributes
    )


def new_list_id(kind: str, scenario_key: str) -> str:
    """It holds all that an event which quotes it is counted by, so nobody has to store it."""
    list_id = f"{kind}-{random.getrandbits(64):016x}"
    return f"{list_id}-{scenario_key}" if scenario_key else list_id


def read_list_id(list_id: str) -> tuple[str, str]:
    """The kind and the scenario's key. An imported log may quote another system's ids."""
    kind, _, scenario_key, *_ = f"{list_id}--".split("-")
    return kind, scenario_key
