"""Writes ranked items into a reply."""

from collections.abc import Callable

import numpy as np

from ..protos.v1 import recommender_pb2 as pb
from ..ranking.catalogue import Catalogue
from ..ranking.explain import reasons
from ..ranking.recommend import Scorer
from ..ranking.sets import ItemSet
from ..ranking.table import Ranking
from . import metrics, tokens
from .rules import Page

NewReply = Callable[[], pb.RecommendResponse]


def blank(
    kind: metrics.ListKind, count: int = 1, new: NewReply = pb.RecommendResponse
) -> list[pb.RecommendResponse]:
    """Each is counted, and has its id."""
    replies = [new() for _ in range(count)]
    for reply, list_id in zip(replies, metrics.count_lists(kind, count), strict=True):
        reply.recommendation_id = list_id
    return replies


def add_items(
    reply: pb.RecommendResponse,
    catalogue: Catalogue,
    scorer: Scorer,
    ranking: Ranking,
    with_attributes: bool,
) -> None:
    reply.model_version = scorer.version
    numbers, scores = ranking.items.tolist(), ranking.scores.tolist()
    ids, titles, add = catalogue.ids, catalogue.titles, reply.items.add
    for number, score, reason in zip(numbers, scores, reasons(scorer, ranking), strict=True):
        entry = add()  # Keywords would take a third longer.
        entry.item_id, entry.title = ids[number], titles[number]
        entry.score, entry.reason = score, reason
    if with_attributes:
        for entry, item in zip(reply.items, map(catalogue.item, numbers), strict=True):
            entry.tags.extend(item.tags)
            entry.numbers.update(item.numbers)


def add_token(reply: pb.RecommendResponse, page: Page, eligible: ItemSet, ranking: Ranking) -> None:
    listed = np.append(page.earlier, ranking.items) if len(page.earlier) else ranking.items
    if len(eligible) > len(ranking.items) and len(listed) < tokens.MAX_LISTED:
        reply.next_page_token = tokens.write("list", listed)
