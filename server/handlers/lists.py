"""The calls that rank. Each chooses a query; all share eligibility, scoring and order."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ...core.arrays import NO_ITEMS, Floats, Ints
from ...core.catalogue import Boost, Filter
from ...core.sets import ItemSet
from ...core.user_history import Seen, UserHistory
from ...protos.v1 import recommender_pb2 as pb
from ...ranking import explain, queries
from ...ranking.arrange import Arrangement, arrange, arrange_each
from ...ranking.item_table import Ranking
from ...ranking.model import Model
from ...ranking.retrieve import Scorer
from ...store.connection import StoreError
from ...store.store import Store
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
_NO_QUERY = np.zeros(0, np.float32)
_DEFAULT_HALF_LIFE_SECONDS = 16 * 3600

Visit = pb.RecommendRequest | pb.RankItemsRequest | pb.ExplainRequest
Asked = tuple[pb.RecommendRequest, Page]
Request = TypeVar("Request", bound=rules.ListRequest)
Handler = Callable[["ListCalls", Request], pb.RecommendResponse]


def _degradable(handler: Handler[Request]) -> Handler[Request]:
    @wraps(handler)
    def handle(calls: "ListCalls", request: Request) -> pb.RecommendResponse:
        try:
            return handler(calls, request)
        except StoreError:
            if not request.allow_degraded:
                raise
            return calls.degraded(request)

    return handle


class ListCalls:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica
        self._catalogue = replica.catalogue
        self._rng = np.random.default_rng()
        self._micro_batcher = MicroBatcher(self._recommend)

    @_degradable
    def recommend(self, request: pb.RecommendRequest) -> pb.RecommendResponse:
        page = rules.visitors_page(request)
        if _may_take_long(page):
            return self._recommend([(request, page)])[0]
        return self._micro_batcher.answer((request, page))

    def batch_recommend(self, batch: pb.BatchRecommendRequest) -> pb.BatchRecommendResponse:
        asked = validation.all_of("requests", batch.requests, _checked)
        if sum(page.arrangement.k for _, page in asked) > MAX_BATCH_ITEMS:
            raise InvalidError(f"requests ask for over {MAX_BATCH_ITEMS:,} items in all")
        reply = pb.BatchRecommendResponse()
        step = min(_LISTS_AT_ONCE, 1 + _BITS_AT_ONCE // (1 + self._catalogue.size))
        try:
            for group in _groups(asked, step):
                next_turn()
                self._recommend(group, reply.lists.add)
        except StoreError:
            if not all(request.allow_degraded for request in batch.requests):
                raise
            reply.Clear()
            for request in batch.requests:
                next_turn()
                reply.lists.append(self.degraded(request))
        return reply

    @_degradable
    def similar_items(self, request: pb.SimilarItemsRequest) -> pb.RecommendResponse:
        validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
        if request.item_id or not request.item_ids:
            validation.check_id("item_id", request.item_id)
        page = rules.page(request)
        (user_history,) = self._replica.user_histories([request.user_id], [page.rules.seen])
        basket = np.unique(self._catalogue.known([request.item_id, *request.item_ids]))
        eligible, model = self._eligible(page, user_history, basket=basket), self._replica.model
        query = queries.likeness(model, basket, self._replica.search) if model else _NO_QUERY
        scorer = self._scorer(model, query, page.rules.boosts, basket)
        return self._page("similar", request, page, scorer, eligible)

    @_degradable
    def trending(self, request: pb.TrendingRequest) -> pb.RecommendResponse:
        half_life = validation.seconds_or(request, "half_life", _DEFAULT_HALF_LIFE_SECONDS)
        page = rules.page(request)
        (user_history,) = self._replica.user_histories([request.user_id], [page.rules.seen])
        return self._trending(request, page, self._eligible(page, user_history), half_life)

    def degraded(self, request: rules.ListRequest) -> pb.RecommendResponse:
        """From this replica's memory alone. What the request itself names is still left out."""
        named = (getattr(request, field, []) for field in ("recent_item_ids", "item_ids"))
        excluded = {
            "named": self._catalogue.known(chain([getattr(request, "item_id", "")], *named))
        }
        page = rules.page(request)
        excluded["earlier"] = page.earlier
        eligible = self._catalogue.eligible(page.rules.filter, excluded, time.time())
        reply = self._trending(request, page, eligible, _DEFAULT_HALF_LIFE_SECONDS)
        reply.degraded = True
        metrics.DEGRADED.inc()
        return reply

    def rank_items(self, request: pb.RankItemsRequest) -> pb.RecommendResponse:
        rules.check_visitor(request)
        validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
        wanted = Arrangement(len(request.item_ids), rules.diversity(request))
        boosts, user_history = rules.boosts(request), self._visits([request], [()])[0]
        unknown = [i for i in dict.fromkeys(request.item_ids) if self._catalogue.lacks(i)]
        known = [*{*request.item_ids} - {*unknown}]
        given = Filter(only_item_ids=known or [""])  # An empty list would set no condition.
        eligible = self._catalogue.eligible(given, {}, time.time())
        scorer, disliked = (
            self._tastes([user_history], [boosts])[0],
            ItemSet.of(user_history.disliked),
        )
        ranking = arrange(scorer, self._catalogue, eligible, wanted, self._rng, last=disliked)
        (reply,) = replies.listing("rank", self._catalogue, [scorer], [ranking])
        if request.include_attributes:
            replies.add_attributes(reply, self._catalogue, ranking)
        for item_id in unknown:
            reply.items.add(item_id=item_id, score=ranking.scores.min(initial=0), reason="new")
        return reply

    def explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        rules.check_visitor(request)
        validation.check_id("item_id", request.item_id)
        checked = rules.rules(request)
        user_history, now = self._visits([request], [checked.seen])[0], time.time()
        self._replica.catch_up()  # The past may name items that came while it was read.
        item, excluded = (
            self._catalogue.numbers.get(request.item_id),
            _excluded(checked, user_history, now),
        )
        eligible = self._catalogue.eligible(checked.filter, excluded, now)
        (scorer,) = self._tastes([user_history], [checked.boosts])
        facts: dict[str, Any] = {"eligible": len(eligible), "model_version": scorer.version}
        if item is None:
            return pb.ExplainResponse(removed_by="unknown", **facts)

        removed_by = self._catalogue.removed_by(item, checked.filter, excluded, now)
        rank = 0 if removed_by else explain.rank(scorer, eligible, item)
        parts = explain.explanation(scorer, item)._asdict()
        reply = pb.ExplainResponse(removed_by=removed_by, rank=rank, **facts | parts)
        if scorer.model:
            for number, weight in explain.influences(scorer.model, user_history.history, item):
                source = self._catalogue.item(number)
                reply.influences.add(item_id=source.item_id, title=source.title, weight=weight)
        return reply

    def _recommend(
        self, asked: Sequence[Asked], new: replies.NewReply = pb.RecommendResponse
    ) -> list[pb.RecommendResponse]:
        """Stage by stage, which takes half as long as list by list."""
        requests, pages = zip(*asked, strict=True)
        user_histories, now = (
            self._visits(requests, [page.rules.seen for page in pages]),
            time.time(),
        )
        excluded = [
            _excluded_from(page, user_history, now)
            for page, user_history in zip(pages, user_histories, strict=True)
        ]
        eligible = self._catalogue.eligible_for_each([p.rules.filter for p in pages], excluded, now)
        scorers = self._tastes(user_histories, [page.rules.boosts for page in pages])
        wanted = [page.arrangement for page in pages]
        rankings = arrange_each(scorers, self._catalogue, eligible, wanted, self._rng)
        lists = replies.listing("recommend", self._catalogue, scorers, rankings, new)
        for parts in zip(lists, requests, pages, eligible, rankings, strict=True):
            self._finish(*parts)
        return lists

    def _trending(
        self, request: rules.ListRequest, page: Page, eligible: ItemSet, half_life: float
    ) -> pb.RecommendResponse:
        model = self._replica.model
        query = queries.trend(model, half_life) if model else _NO_QUERY
        scorer = self._scorer(model, query, page.rules.boosts, NO_ITEMS)
        # Items without events borrow counts, which suits a taste but would be no trend.
        untouched = eligible - scorer.model.with_events if scorer.model else eligible
        if scorer.boosts is not None:
            untouched -= ItemSet.where(scorer.boosts > 0)
        return self._page("trending", request, page, scorer, eligible, last=untouched)

    def _visits(self, visits: Sequence[Visit], seen: Sequence[Sequence[Seen]]) -> list[UserHistory]:
        user_histories = self._replica.user_histories([visit.user_id for visit in visits], seen)
        known = self._catalogue.known
        return [
            user_history.then_viewed(known(ids), time.time())
            if (ids := visit.recent_item_ids)
            else user_history
            for visit, user_history in zip(visits, user_histories, strict=True)
        ]

    def _eligible(self, page: Page, user_history: UserHistory, **also_excluded: Ints) -> ItemSet:
        now = time.time()
        excluded = _excluded_from(page, user_history, now) | also_excluded
        return self._catalogue.eligible(page.rules.filter, excluded, now)

    def _tastes(
        self, user_histories: Sequence[UserHistory], boosts: Sequence[Sequence[Boost]]
    ) -> list[Scorer]:
        model, histories = (
            self._replica.model,
            [user_history.history for user_history in user_histories],
        )
        queries = model.queries(histories) if model else [_NO_QUERY] * len(user_histories)
        seeds = [history.items for history in histories]
        return list(map(partial(self._scorer, model), queries, boosts, seeds))

    def _scorer(
        self, model: Model | None, query: Floats, boosts: Sequence[Boost], seeds: Ints
    ) -> Scorer:
        """Comes after the eligible set, so that the boosts cover every item of that."""
        known = model.size if model else 0
        follows_taste = len(seeds) > 0 and (seeds.item(0) < known or bool(seeds.min() < known))
        return Scorer(
            model, self._replica.search, query, self._catalogue.boosts(boosts), follows_taste
        )

    def _page(
        self,
        kind: metrics.ListKind,
        request: rules.ListRequest,
        page: Page,
        scorer: Scorer,
        eligible: ItemSet,
        last: ItemSet | None = None,
    ) -> pb.RecommendResponse:
        ranking = arrange(scorer, self._catalogue, eligible, page.arrangement, self._rng, last)
        (reply,) = replies.listing(kind, self._catalogue, [scorer], [ranking])
        self._finish(reply, request, page, eligible, ranking)
        return reply

    def _finish(
        self,
        reply: pb.RecommendResponse,
        request: rules.ListRequest,
        page: Page,
        eligible: ItemSet,
        ranking: Ranking,
    ) -> None:
        if request.include_attributes:
            replies.add_attributes(reply, self._catalogue, ranking)
        replies.add_token(reply, page, eligible, ranking)


def _checked(request: pb.RecommendRequest) -> Asked:
    next_turn()
    return request, rules.visitors_page(request)


def _groups(asked: Sequence[Asked], budget: int) -> Iterator[Sequence[Asked]]:
    """Each is about as much work as `budget` plain lists, so that none holds up others for long."""
    start = cost = 0
    for end, (_, page) in enumerate(asked, 1):
        cost += _SLOW_LIST_COST + _conditions(page) if _may_take_long(page) else 1
        if cost >= budget or end == len(asked):
            yield asked[start:end]
            start, cost = end, 0


def _conditions(page: Page) -> int:
    """How many may each go through much of the catalogue."""
    own, boosts = page.rules.filter, page.rules.boosts
    return len(own.all_tags) + len(own.any_tags) + len(own.no_tags) + len(own.ranges) + len(boosts)


def _may_take_long(page: Page) -> bool:
    """Such a list is made by itself, so that it holds up no others."""
    wanted = page.arrangement
    is_large = wanted.k > _LONGEST_BATCHED or _conditions(page) > _MOST_CONDITIONS_BATCHED
    return bool(is_large or wanted.diversity or page.rules.boosts)


def _excluded(checked: Rules, user_history: UserHistory, now: float) -> dict[str, Ints]:
    return {"disliked": user_history.disliked, "seen": user_history.seen(checked.seen, now)}


def _excluded_from(page: Page, user_history: UserHistory, now: float) -> dict[str, Ints]:
    return _excluded(page.rules, user_history, now) | {"earlier": page.earlier}
