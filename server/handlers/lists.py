"""The calls that rank: from protobuf and Redis to the pipeline's requests, and back."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS
from ...core.user_history import UserHistory
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.arrange import Arrangement
from ...ranking.explain import explain
from ...ranking.pipeline import Request, recommend
from ...ranking.queries import Query, SimilarTo, Together, Trend
from ...store.connection import StoreError
from .. import metrics
from ..micro_batcher import MicroBatcher
from ..replica import Replica
from ..turns import next_turn
from . import replies, rules, validation
from .rules import Page, Rules
from .validation import MAX_BATCH, InvalidError

MAX_BATCH_ITEMS = 100_000
_LISTS_AT_ONCE, _BITS_AT_ONCE = 100, 2**25  # Each list has a bit for every item.
_LONGEST_BATCHED, _MOST_CONDITIONS_BATCHED = 100, 16
_SLOW_LIST_COST = 10  # In plain lists.
_DEFAULT_HALF_LIFE_SECONDS = 16 * 3600
_PERSONAL = "recommend", "rank"

NewReply = Callable[[], pb.RecommendResponse]


class ListCall(NamedTuple):
    """A request that has passed its checks."""

    kind: metrics.ListKind
    user_id: str
    page: Page
    recent_item_ids: Sequence[str] = ()
    basket: Sequence[str] = ()
    half_life_seconds: float = _DEFAULT_HALF_LIFE_SECONDS


class ListCalls:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._catalogue = replica.catalogue
        self._rng = np.random.default_rng()
        self._micro_batcher = MicroBatcher(self._answer_all)

    def recommend(self, request: pb.RecommendRequest) -> pb.RecommendResponse:
        return self._answer(_recommend_call(request), request.allow_degraded)

    def batch_recommend(self, batch: pb.BatchRecommendRequest) -> pb.BatchRecommendResponse:
        calls = validation.all_of("requests", batch.requests, _in_turn)
        if sum(call.page.arrangement.k for call in calls) > MAX_BATCH_ITEMS:
            raise InvalidError(f"requests ask for over {MAX_BATCH_ITEMS:,} items in all")
        reply = pb.BatchRecommendResponse()
        step = min(_LISTS_AT_ONCE, 1 + _BITS_AT_ONCE // (1 + self._catalogue.size))
        try:
            for group in _groups(calls, step):
                next_turn()
                self._answer_all(group, reply.lists.add)
        except StoreError:
            if not all(request.allow_degraded for request in batch.requests):
                raise
            reply.Clear()
            for call in calls:
                next_turn()
                reply.lists.append(self._degraded(call))
        return reply

    def similar_items(self, request: pb.SimilarItemsRequest) -> pb.RecommendResponse:
        return self._answer(_basket_call("similar", request), request.allow_degraded)

    def bought_together(self, request: pb.BoughtTogetherRequest) -> pb.RecommendResponse:
        return self._answer(_basket_call("together", request), request.allow_degraded)

    def trending(self, request: pb.TrendingRequest) -> pb.RecommendResponse:
        half_life = validation.seconds_or(request, "half_life", _DEFAULT_HALF_LIFE_SECONDS)
        call = ListCall(
            "trending", request.user_id, rules.page(request), half_life_seconds=half_life
        )
        return self._answer(call, request.allow_degraded)

    def rank_items(self, request: pb.RankItemsRequest) -> pb.RecommendResponse:
        rules.check_visitor(request)
        validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
        wanted = Arrangement(max(len(request.item_ids), 1), rules.diversity(request))
        own, boosts = rules.filter_of(request.filter), rules.boosts(request)
        self._replica.check_store()
        self._replica.catch_up()
        only, excluded = set(own.only_item_ids), set(own.exclude_item_ids)
        passed = [i for i in request.item_ids if i not in excluded and (not only or i in only)]
        unknown = dict.fromkeys(filter(self._catalogue.lacks, passed))
        known = [item_id for item_id in passed if item_id not in unknown]
        if own.all_tags or own.any_tags or own.ranges or own.added_within:  # They have none of it.
            unknown.clear()
        own = replace(own, only_item_ids=known or [""])  # Empty would mean all.
        given = Rules(own, [], boosts, rules.context(request))
        page = Page(given, wanted, include_attributes=request.include_attributes)
        reply = self._answer(ListCall("rank", request.user_id, page, request.recent_item_ids))
        lowest = min([0, *(item.score for item in reply.items)])
        for item_id in unknown:
            reply.items.add(item_id=item_id, score=lowest, reason="new")
        return reply

    def explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        rules.check_visitor(request)
        validation.check_id("item_id", request.item_id)
        page = Page(rules.rules(request), Arrangement(1))
        call = ListCall("recommend", request.user_id, page, request.recent_item_ids)
        (asked,) = self._requests([call])
        self._replica.catch_up()  # The history may name items that came while it was read.
        sources, item = self._replica.sources(), self._catalogue.numbers.get(request.item_id)
        fields = explain(asked, item, sources, time.time())._asdict()
        fields["influences"] = [
            {
                "item_id": self._catalogue.ids[n],
                "title": self._catalogue.titles[n],
                "weight": weight,
            }
            for n, weight in fields["influences"]
        ]
        return pb.ExplainResponse(model_version=sources.model and sources.model.version, **fields)

    def _answer(self, call: ListCall, allow_degraded: bool = False) -> pb.RecommendResponse:
        try:
            if _may_take_long(call):
                return self._answer_all([call])[0]
            return self._micro_batcher.answer(call)
        except StoreError:
            if not allow_degraded:
                raise
            return self._degraded(call)

    def _answer_all(
        self, calls: Sequence[ListCall], new: NewReply = pb.RecommendResponse
    ) -> list[pb.RecommendResponse]:
        return self._replies(calls, self._requests(calls), new)

    def _degraded(self, call: ListCall) -> pb.RecommendResponse:
        """A trending list that needs no Redis. What the call itself names is still left out."""
        (own_filter, _, boosts, _, only_seen), wanted, earlier, _ = call.page
        if only_seen:  # Nothing is known of the user.
            own_filter = replace(own_filter, only_seen=NO_ITEMS)
        named = self._catalogue.known([*call.recent_item_ids, *call.basket])
        excluded = {"named": named, "earlier": earlier}
        request = Request(Trend(_DEFAULT_HALF_LIFE_SECONDS), wanted, own_filter, excluded, boosts)
        (reply,) = self._replies([call._replace(kind="trending")], [request], pb.RecommendResponse)
        reply.degraded = True
        metrics.DEGRADED.inc()
        return reply

    def _requests(self, calls: Sequence[ListCall]) -> list[Request]:
        user_ids, asked = [call.user_id for call in calls], [call.page.rules for call in calls]
        seen = [[*own.seen, *own.only_seen] for own in asked]
        lacks_context = any(c.kind in _PERSONAL and not c.page.rules.context for c in calls)
        histories, now = self._replica.user_histories(user_ids, seen, lacks_context), time.time()
        return [self._request(*pair, now) for pair in zip(calls, histories, strict=True)]

    def _request(self, call: ListCall, user: UserHistory, now: float) -> Request:
        (own_filter, seen, boosts, context, only_seen), wanted, earlier, _ = call.page
        context = context or user.context
        if call.recent_item_ids:
            user = user.then_viewed(self._catalogue.known(call.recent_item_ids), now)
        query: Query = user.positives._replace(context=context, now=now)
        if call.kind == "rank":
            return Request(query, wanted, own_filter, {}, boosts, demoted=user.disliked)
        if only_seen:
            own_filter = replace(own_filter, only_seen=user.seen(only_seen, now))
        excluded = {"disliked": user.disliked, "seen": user.seen(seen, now)}
        excluded["earlier"] = earlier[len(wanted.earlier) :]
        if call.kind == "trending":
            query = Trend(call.half_life_seconds)
        elif call.kind != "recommend":
            excluded["basket"] = basket = np.unique(self._catalogue.known(call.basket))
            query = SimilarTo(basket) if call.kind == "similar" else Together(basket)
        return Request(query, wanted, own_filter, excluded, boosts)

    def _replies(
        self, calls: Sequence[ListCall], requests: Sequence[Request], new: NewReply
    ) -> list[pb.RecommendResponse]:
        sources, made = self._replica.sources(), [new() for _ in calls]
        results = recommend(requests, sources, time.time(), self._rng)
        list_ids = metrics.count_lists([call.kind for call in calls])
        version = sources.model.version if sources.model else 0
        for reply, call, result, list_id in zip(made, calls, results, list_ids, strict=True):
            reply.recommendation_id, reply.model_version = list_id, version
            replies.write(reply, result, call.page, self._catalogue)
        return made


def _recommend_call(request: pb.RecommendRequest) -> ListCall:
    return ListCall(
        "recommend", request.user_id, rules.visitors_page(request), request.recent_item_ids
    )


def _basket_call(
    kind: metrics.ListKind, request: pb.SimilarItemsRequest | pb.BoughtTogetherRequest
) -> ListCall:
    validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
    if request.item_id or not request.item_ids:
        validation.check_id("item_id", request.item_id)
    basket = [*filter(None, [request.item_id]), *request.item_ids]
    return ListCall(kind, request.user_id, rules.page(request), basket=basket)


def _in_turn(request: pb.RecommendRequest) -> ListCall:
    next_turn()
    return _recommend_call(request)


def _groups(calls: Sequence[ListCall], budget: int) -> Iterator[Sequence[ListCall]]:
    """Each is about as much work as `budget` plain lists, so that none holds up others for long."""
    start = cost = 0
    for end, call in enumerate(calls, 1):
        cost += _SLOW_LIST_COST + _conditions(call.page.rules) if _may_take_long(call) else 1
        if cost >= budget or end == len(calls):
            yield calls[start:end]
            start, cost = end, 0


def _conditions(checked: Rules) -> int:
    """How many rules there are that may each scan much of the catalogue."""
    own, _, boosts, *_ = checked
    return len(own.all_tags) + len(own.any_tags) + len(own.no_tags) + len(own.ranges) + len(boosts)


def _may_take_long(call: ListCall) -> bool:
    """Such a call bypasses the micro-batcher, so that it holds up no others."""
    checked, wanted, *_ = call.page
    is_large = wanted.k > _LONGEST_BATCHED or _conditions(checked) > _MOST_CONDITIONS_BATCHED
    searches_again = wanted.diversity or len(call.basket) > 1 or call.kind == "together"
    return bool(is_large or searches_again or checked.boosts)
