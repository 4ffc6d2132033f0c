"""The fields that the requests for lists share, checked and turned into ranking's types."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS, Ints
from ...core.catalogue import Boost, Filter
from ...core.facets import Range
from ...core.user_history import Seen
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.arrange import Arrangement, Diversity
from ...ranking.shortlists import RETRIEVED
from . import tokens
from .validation import (
    MAX_FILTER_IDS,
    MAX_ID_BYTES,
    MAX_RECENT_ITEMS,
    MAX_RULES,
    MAX_TAGS,
    InvalidError,
    check_context,
    check_count,
    check_id,
    check_ids,
    check_length,
    count_or,
    seconds_or,
)

DEFAULT_K = 10
_MAX_BOOST = 1000
_LONGEST_KNOWN_BYTES = 512

ListRequest = (
    pb.RecommendRequest | pb.SimilarItemsRequest | pb.BoughtTogetherRequest | pb.TrendingRequest
)


class Rules(NamedTuple):
    """Which items may be listed, and what is added to their scores."""

    filter: Filter
    seen: list[Seen]
    boosts: list[Boost]
    context: Sequence[str] = ()
    only_seen: Sequence[Seen] = ()


class Page(NamedTuple):
    rules: Rules
    arrangement: Arrangement
    earlier: Ints = NO_ITEMS  # The items of the pages before.
    include_attributes: bool = False


def page(request: ListRequest) -> Page:
    if not 0 <= request.explore_share <= 1:
        raise InvalidError(f"explore_share is {request.explore_share}; it must be from 0 to 1")
    k, earlier = count_or(request, "k", DEFAULT_K), tokens.read("list", request.page_token)
    wanted = Arrangement(k, diversity(request), request.explore_share, earlier[:RETRIEVED])
    return Page(rules(request), wanted, earlier, request.include_attributes)


def visitors_page(request: pb.RecommendRequest) -> Page:
    """An app sends the same rules for many users, so the parsed rules are cached."""
    check_visitor(request)
    (asked := pb.RecommendRequest()).CopyFrom(request)
    asked.ClearField("user_id")
    asked.ClearField("recent_item_ids")
    wire = asked.SerializeToString()
    return _known_page(wire) if len(wire) <= _LONGEST_KNOWN_BYTES else page(request)


@lru_cache(maxsize=1024)
def _known_page(wire: bytes) -> Page:
    return page(pb.RecommendRequest.FromString(wire))


def rules(request: ListRequest | pb.ExplainRequest) -> Rules:
    check_length("user_id", request.user_id, MAX_ID_BYTES)
    if request.include_seen and request.seen:
        raise InvalidError("seen cannot go with include_seen, which makes nothing count as seen")
    seen = _seen("seen", request.seen)
    only_seen = _seen("only_seen", getattr(request, "only_seen", ()))
    if not (seen or only_seen or request.include_seen):
        seen = [Seen()]
    return Rules(filter_of(request.filter), seen, boosts(request), context(request), only_seen)


def context(request: ListRequest | pb.RankItemsRequest | pb.ExplainRequest) -> tuple[str, ...]:
    check_context("context", request.context)
    return tuple(request.context)


def _seen(field: str, given: Sequence[pb.Seen]) -> list[Seen]:
    check_count(field, given, MAX_RULES)
    return [Seen(rule.type.lower(), seconds_or(rule, "within", np.inf)) for rule in given]


def check_visitor(request: pb.RecommendRequest | pb.RankItemsRequest | pb.ExplainRequest) -> None:
    if not request.user_id and not request.recent_item_ids:
        raise InvalidError("user_id is empty; give it (a new visitor's will do) or recent_item_ids")
    check_length("user_id", request.user_id, MAX_ID_BYTES)
    if request.recent_item_ids:
        check_ids("recent_item_ids", request.recent_item_ids, MAX_RECENT_ITEMS)


def boosts(request: ListRequest | pb.RankItemsRequest | pb.ExplainRequest) -> list[Boost]:
    check_count("boosts", request.boosts, MAX_RULES)
    for place, boost in enumerate(request.boosts):
        if bool(boost.tag) == bool(boost.item_id):
            raise InvalidError(f"boosts[{place}] needs either a tag or an item_id")
        if not abs(boost.amount) <= _MAX_BOOST:
            raise InvalidError(f"boosts[{place}].amount must be from -1,000 to 1,000")
    return [Boost(boost.amount, boost.tag, boost.item_id) for boost in request.boosts]


def diversity(request: ListRequest | pb.RankItemsRequest) -> Diversity | None:
    if not request.HasField("diversity"):
        return None
    if request.diversity.max_per_tag < 1:
        raise InvalidError("diversity.max_per_tag must be at least 1")
    return Diversity(request.diversity.max_per_tag, request.diversity.tag_prefix)


def filter_of(message: pb.Filter) -> Filter:
    given = message.ListFields()
    lists = {f.name: list(values) for f, values in given if f.type == f.TYPE_STRING}
    for name, values in lists.items():
        check_ids(f"filter.{name}", values, MAX_TAGS if name.endswith("tags") else MAX_FILTER_IDS)
    check_count("filter.ranges", message.ranges, MAX_RULES)
    ranges = [_range(f"filter.ranges[{n}]", bounds) for n, bounds in enumerate(message.ranges)]
    within = message.added_within.ToNanoseconds() / 1e9
    if message.HasField("added_within") and within <= 0:
        raise InvalidError("filter.added_within must be longer than 0 seconds")
    return Filter(**lists, ranges=ranges, added_within=within, only_seen=None)


def _range(field: str, message: pb.Range) -> Range:
    check_id(f"{field}.name", message.name)
    bounds = Range(**{given.name: value for given, value in message.ListFields()})
    if not bounds.min <= bounds.max:
        raise InvalidError(f"{field} has a min above its max, or a bound that is no number")
    return bounds
