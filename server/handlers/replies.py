"""Writes ranked items into a reply."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.catalogue import Catalogue
from ...core.sets import ItemSet
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.explain import reasons
from ...ranking.item_table import Ranking
from ...ranking.retrieve import Scorer
from .. import metrics
from . import tokens
from .rules import Page

NewReply = Callable[[], pb.RecommendResponse]


def listing(
    kind: metrics.ListKind,
    catalogue: Catalogue,
    scorers: Sequence[Scorer],
    rankings: Sequence[Ranking],
    new: NewReply = pb.RecommendResponse,
) -> list[pb.RecommendResponse]:
    """A reply for each of one model's lists. Each is counted, and has its id."""
    list_ids, replies = metrics.count_lists(kind, len(rankings)), []
    ids, titles, version = catalogue.ids, catalogue.titles, scorers[0].version
    why = iter(reasons(scorers, rankings))
    for list_id, (items, scores) in zip(list_ids, rankings, strict=True):
        replies.append(reply := new())
        reply.recommendation_id, reply.model_version, add = list_id, version, reply.items.add
        for number, score in zip(items.tolist(), scores.tolist(), strict=True):
            entry = add()
            entry.item_id, entry.score, entry.reason = ids[number], score, next(why)
            if title := titles[number]:
                entry.title = title
    return replies


def add_attributes(reply: pb.RecommendResponse, catalogue: Catalogue, ranking: Ranking) -> None:
    for entry, item in zip(reply.items, map(catalogue.item, ranking.items.tolist()), strict=True):
        entry.tags.extend(item.tags)
        entry.numbers.update(item.numbers)


def add_token(reply: pb.RecommendResponse, page: Page, eligible: ItemSet, ranking: Ranking) -> None:
    listed = np.append(page.earlier, ranking.items) if len(page.earlier) else ranking.items
    if len(eligible) > len(ranking.items) and len(listed) < tokens.MAX_LISTED:
        reply.next_page_token = tokens.write("list", listed)
