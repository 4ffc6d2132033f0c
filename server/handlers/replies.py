"""Writes a list into its reply."""

import numpy as np

from ...core.catalogue import Catalogue
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.pipeline import Result
from . import tokens
from .rules import Page


def write(reply: pb.RecommendResponse, result: Result, page: Page, catalogue: Catalogue) -> None:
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
    listed = np.append(page.earlier, items) if len(page.earlier) else items
    if result.has_more and len(listed) < tokens.MAX_LISTED:
        reply.next_page_token = tokens.write("list", listed)
