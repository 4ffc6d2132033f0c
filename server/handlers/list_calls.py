"""Checks a request for a list, and joins it with the rules of its variant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.catalogue import Catalogue
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.arrange import Arrangement
from ..metrics import ListKind
from . import rules, validation
from .rules import Page, Rules
from .validation import MAX_BATCH, MAX_ID_BYTES, MAX_RECENT_ITEMS, InvalidError
from .variants import Assignment

_ITEMS_PER_LIST, _CONDITIONS_PER_LIST, _DIVERSE_ITEM_COST = 50, 4, 8
_MOST_BATCHED_COST = 5


class ListCall(NamedTuple):
    """A request that has passed its checks."""

    kind: ListKind
    request: Any
    user_id: str
    page: Page
    assignment: Assignment
    recent_item_ids: Sequence[str] = ()
    basket: Sequence[str] = ()
    unknown_item_ids: Sequence[str] = ()  # RankItems lists them last.
    is_counted: bool = True

    @property
    def cost(self) -> int:
        """About how many plain lists it is worth."""
        (checked, wanted, *_), given = self.page, getattr(self.request, "item_ids", ())
        items = max(wanted.k, len(given)) * (_DIVERSE_ITEM_COST if wanted.diversity else 1)
        return 1 + items // _ITEMS_PER_LIST + _conditions(checked) // _CONDITIONS_PER_LIST

    @property
    def is_large(self) -> bool:
        return self.cost > _MOST_BATCHED_COST


def list_call(kind: ListKind, request: Any, assignment: Assignment) -> ListCall:
    """The request is the message of that kind of list. Explain's passes for Recommend's."""
    validation.check_length("user_id", user_id := request.user_id, MAX_ID_BYTES)
    page = rules.page(request, assignment.variant.preset)
    if kind == "trending":
        return ListCall(kind, request, user_id, page, assignment)
    if kind in ("similar", "together"):
        return ListCall(kind, request, user_id, page, assignment, basket=_basket(request))
    if recent := request.recent_item_ids:
        validation.check_ids("recent_item_ids", recent, MAX_RECENT_ITEMS)
    elif not user_id:
        raise InvalidError("user_id is empty; give it (a new visitor's will do) or recent_item_ids")
    if kind == "rank":
        validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
        page = page._replace(allow_degraded=False)
    return ListCall(kind, request, user_id, page, assignment, recent)


def _basket(request: pb.SimilarItemsRequest | pb.BoughtTogetherRequest) -> list[str]:
    validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
    if request.item_id or not request.item_ids:
        validation.check_id("item_id", request.item_id)
    return [*filter(None, [request.item_id]), *request.item_ids]


def narrowed_to_given(call: ListCall, catalogue: Catalogue) -> ListCall:
    """RankItems gives back every item, so rules that would choose among them are passed over."""
    (own, _, boosts, context, _), wanted, *_ = call.page
    items, unknown = catalogue.sifted(given := call.request.item_ids[:])
    if own.all_tags or own.tag_choices or own.ranges or own.added_within:  # They have none of it.
        unknown = []
    elif unknown:
        only, excluded = set(own.only_item_ids), set(own.exclude_item_ids)
        unknown = [
            i for i in dict.fromkeys(unknown) if i not in excluded and (not only or i in only)
        ]
    page = call.page._replace(
        rules=Rules(replace(own, only_items=items), [], boosts, context),
        arrangement=Arrangement(max(len(given), 1), wanted.diversity),
    )
    return call._replace(page=page, unknown_item_ids=unknown)


def _conditions(checked: Rules) -> int:
    """How many rules there are that may each scan much of the catalogue."""
    own, _, boosts, *_ = checked
    tags = len(own.all_tags) + sum(map(len, own.tag_choices)) + len(own.no_tags)
    return tags + len(own.ranges) + len(boosts)
