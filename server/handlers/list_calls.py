"""Checks a request for a list, and joins it with the rules of its variant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.catalogue import NO_ITEM_IDS, Catalogue
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.arrange import Arrangement
from ..metrics import ListKind
from . import rules, validation
from .rules import Page, Rules
from .validation import MAX_BATCH, MAX_ID_BYTES, MAX_RECENT_ITEMS, InvalidError
from .variants import Assignment

_LONGEST_BATCHED, _MOST_CONDITIONS_BATCHED = 100, 16
_SLOW_LIST_COST = 10  # In plain lists.


class ListCall(NamedTuple):
    """A request that has passed its checks."""

    kind: ListKind
    user_id: str
    page: Page
    assignment: Assignment
    recent_item_ids: Sequence[str] = ()
    basket: Sequence[str] = ()
    unknown_item_ids: Sequence[str] = ()  # RankItems lists them last.
    is_counted: bool = True

    @property
    def may_take_long(self) -> bool:
        """Such a call bypasses the micro-batcher, so that it holds up no others."""
        checked, wanted, *_ = self.page
        is_large = wanted.k > _LONGEST_BATCHED or _conditions(checked) > _MOST_CONDITIONS_BATCHED
        searches_again = wanted.diversity or len(self.basket) > 1 or self.kind == "together"
        return bool(is_large or searches_again or checked.boosts)

    @property
    def cost(self) -> int:
        """About how many plain lists it is worth."""
        return _SLOW_LIST_COST + _conditions(self.page.rules) if self.may_take_long else 1


def list_call(
    kind: ListKind, request: Any, assignment: Assignment, catalogue: Catalogue
) -> ListCall:
    """The request is the message of that kind of list. Explain's passes for Recommend's."""
    validation.check_length("user_id", request.user_id, MAX_ID_BYTES)
    page = rules.page(request, assignment.variant.preset)
    if kind == "trending":
        return ListCall(kind, request.user_id, page, assignment)
    if kind in ("similar", "together"):
        return ListCall(kind, request.user_id, page, assignment, basket=_basket(request))
    if request.recent_item_ids:
        validation.check_ids("recent_item_ids", request.recent_item_ids, MAX_RECENT_ITEMS)
    elif not request.user_id:
        raise InvalidError("user_id is empty; give it (a new visitor's will do) or recent_item_ids")
    call = ListCall(kind, request.user_id, page, assignment, request.recent_item_ids)
    return _rank_call(call, request.item_ids, catalogue) if kind == "rank" else call


def _basket(request: pb.SimilarItemsRequest | pb.BoughtTogetherRequest) -> list[str]:
    validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
    if request.item_id or not request.item_ids:
        validation.check_id("item_id", request.item_id)
    return [*filter(None, [request.item_id]), *request.item_ids]


def _rank_call(call: ListCall, item_ids: Sequence[str], catalogue: Catalogue) -> ListCall:
    """Every given item comes back, so rules that would choose among them are passed over."""
    validation.check_ids("item_ids", item_ids, MAX_BATCH)
    (own, _, boosts, context, _), wanted, *_ = call.page
    only, excluded = set(own.only_item_ids), set(own.exclude_item_ids)
    passed = [i for i in item_ids if i not in excluded and (not only or i in only)]
    unknown = dict.fromkeys(filter(catalogue.lacks, passed))
    known = [item_id for item_id in passed if item_id not in unknown]
    if own.all_tags or own.tag_choices or own.ranges or own.added_within:  # They have none of it.
        unknown.clear()
    page = call.page._replace(
        rules=Rules(replace(own, only_item_ids=known or NO_ITEM_IDS), [], boosts, context),
        arrangement=Arrangement(max(len(item_ids), 1), wanted.diversity),
        allow_degraded=False,
    )
    return call._replace(page=page, unknown_item_ids=[*unknown])


def _conditions(checked: Rules) -> int:
    """How many rules there are that may each scan much of the catalogue."""
    own, _, boosts, *_ = checked
    tags = len(own.all_tags) + sum(map(len, own.tag_choices)) + len(own.no_tags)
    return tags + len(own.ranges) + len(boosts)
