"""The calls that rank. Each chooses a query; all share eligibility, scoring and order."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ..protos.v1 import recommender_pb2 as pb
from ..ranking import explain, queries
from ..ranking.arrange import Arrangement, arrange
from ..ranking.arrays import Floats, Ints
from ..ranking.catalogue import Boost, Filter
from ..ranking.model import Model
from ..ranking.past import Past
from ..ranking.recommend import Ranking, Scorer
from ..ranking.sets import ItemSet
from ..store.connection import StoreError
from ..store.store import Store
from . import metrics, rules, tokens, validation
from .replica import Replica
from .rules import Page, Rules
from .validation import MAX_BATCH, InvalidError

MAX_BATCH_ITEMS = 100_000
_HISTORIES_AT_ONCE = 100
_DEFAULT_HALF_LIFE_SECONDS = 16 * 3600

Visit = pb.RecommendRequest | pb.RankItemsRequest | pb.ExplainRequest
Query = Callable[[Model], Floats]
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

    @_degradable
    def recommend(self, request: pb.RecommendRequest) -> pb.RecommendResponse:
        return self._recommend(request, _checked(request), next(self._visits([request])))

    def batch_recommend(self, batch: pb.BatchRecommendRequest) -> pb.BatchRecommendResponse:
        pages, rejected = validation.sift("requests", batch.requests, _checked)
        if rejected:
            raise InvalidError(f"requests[{rejected[0].index}].{rejected[0].reason}")
        if sum(page.arrangement.k for page in pages) > MAX_BATCH_ITEMS:
            raise InvalidError(f"requests ask for over {MAX_BATCH_ITEMS:,} items in all")
        try:
            lists = list(map(self._recommend, batch.requests, pages, self._visits(batch.requests)))
        except StoreError:
            if not all(request.allow_degraded for request in batch.requests):
                raise
            lists = list(map(self.degraded, batch.requests))
        return pb.BatchRecommendResponse(lists=lists)

    @_degradable
    def similar_items(self, request: pb.SimilarItemsRequest) -> pb.RecommendResponse:
        validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
        if request.item_id or not request.item_ids:
            validation.check_id("item_id", request.item_id)
        page, past = rules.page(request), next(self._pasts([request.user_id]))
        basket = np.unique(self._catalogue.known([request.item_id, *request.item_ids]))
        eligible = self._eligible(page.rules, past, basket=basket)
        query = partial(queries.likeness, items=basket, index=self._replica.search)
        scorer = self._scorer(query, page.rules.boosts, basket)
        return self._page("similar", request, page, scorer, eligible)

    @_degradable
    def trending(self, request: pb.TrendingRequest) -> pb.RecommendResponse:
        half_life = validation.seconds_or(request, "half_life", _DEFAULT_HALF_LIFE_SECONDS)
        page = rules.page(request)
        eligible = self._eligible(page.rules, next(self._pasts([request.user_id])))
        return self._trending(request, page, eligible, half_life)

    def degraded(self, request: rules.ListRequest) -> pb.RecommendResponse:
        """From this replica's memory alone. What the request itself names is still left out."""
        named = (getattr(request, field, []) for field in ("recent_item_ids", "item_ids"))
        barred = {"named": self._catalogue.known(chain([getattr(request, "item_id", "")], *named))}
        page = rules.page(request)
        eligible = self._catalogue.eligible(page.rules.filter, barred, time.time())
        reply = self._trending(request, page, eligible, _DEFAULT_HALF_LIFE_SECONDS)
        reply.degraded = True
        metrics.DEGRADED.inc()
        return reply

    def rank_items(self, request: pb.RankItemsRequest) -> pb.RecommendResponse:
        rules.check_visitor(request)
        validation.check_ids("item_ids", request.item_ids, MAX_BATCH)
        wanted = Arrangement(len(request.item_ids), rules.diversity(request))
        boosts, past = rules.boosts(request), next(self._visits([request]))
        unknown = [i for i in dict.fromkeys(request.item_ids) if i not in self._catalogue.numbers]
        known = [*{*request.item_ids} - {*unknown}]
        given = Filter(only_item_ids=known or [""])  # An empty list would set no condition.
        eligible = self._catalogue.eligible(given, {}, time.time())
        scorer, disliked = self._taste(past, boosts), ItemSet.of(past.disliked)
        ranking = arrange(scorer, self._catalogue, eligible, wanted, self._rng, last=disliked)
        reply = self._reply("rank", scorer, ranking, request.include_attributes)
        for item_id in unknown:
            reply.items.add(item_id=item_id, score=ranking.scores.min(initial=0), reason="new")
        return reply

    def explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        rules.check_visitor(request)
        validation.check_id("item_id", request.item_id)
        checked, past, now = rules.rules(request), next(self._visits([request])), time.time()
        item, barred = self._catalogue.numbers.get(request.item_id), _barred(checked, past, now)
        eligible = self._catalogue.eligible(checked.filter, barred, now)
        scorer = self._taste(past, checked.boosts)
        facts: dict[str, Any] = {"eligible": len(eligible), "model_version": _version(scorer)}
        if item is None:
            return pb.ExplainResponse(removed_by="unknown", **facts)

        removed_by = self._catalogue.removed_by(item, checked.filter, barred, now)
        rank = 0 if removed_by else explain.rank(scorer, eligible, item)
        parts = explain.explanation(scorer, item)._asdict()
        reply = pb.ExplainResponse(removed_by=removed_by, rank=rank, **facts | parts)
        if scorer.model:
            for number, weight in explain.influences(scorer.model, past.history, item):
                source = self._catalogue.item(number)
                reply.influences.add(item_id=source.item_id, title=source.title, weight=weight)
        return reply

    def _recommend(
        self, request: pb.RecommendRequest, page: Page, past: Past
    ) -> pb.RecommendResponse:
        eligible = self._eligible(page.rules, past)
        return self._page(
            "recommend", request, page, self._taste(past, page.rules.boosts), eligible
        )

    def _trending(
        self, request: rules.ListRequest, page: Page, eligible: ItemSet, half_life: float
    ) -> pb.RecommendResponse:
        scorer = self._scorer(
            partial(queries.trend, half_life_seconds=half_life), page.rules.boosts
        )
        # Items without events borrow counts, which suits a taste but would be no trend.
        untouched = eligible - scorer.model.with_events if scorer.model else eligible
        if scorer.boosts is not None:
            untouched -= ItemSet.where(scorer.boosts > 0)
        return self._page("trending", request, page, scorer, eligible, last=untouched)

    def _pasts(self, user_ids: Sequence[str]) -> Iterator[Past]:
        for start in range(0, len(user_ids), _HISTORIES_AT_ONCE):
            for _, records in self._replica.histories(user_ids[start : start + _HISTORIES_AT_ONCE]):
                yield self._store.types.past(records)

    def _visits(self, visits: Sequence[Visit]) -> Iterator[Past]:
        for visit, past in zip(visits, self._pasts([v.user_id for v in visits]), strict=True):
            yield past.then_viewed(self._catalogue.known(visit.recent_item_ids), time.time())

    def _eligible(self, checked: Rules, past: Past, **also_barred: Ints) -> ItemSet:
        now = time.time()
        return self._catalogue.eligible(
            checked.filter, _barred(checked, past, now) | also_barred, now
        )

    def _taste(self, past: Past, boosts: Sequence[Boost]) -> Scorer:
        return self._scorer(lambda model: model.query(past.history), boosts, past.history.items)

    def _scorer(self, query: Query, boosts: Sequence[Boost], seeds: Ints | None = None) -> Scorer:
        """Comes after the eligible set, so that the boosts cover every item of that."""
        model, amounts = self._replica.model, self._catalogue.boosts(boosts)
        if model is None:
            return Scorer(None, None, np.zeros(0, np.float32), amounts)
        follows_taste = seeds is not None and any(seed < model.size for seed in seeds)
        return Scorer(model, self._replica.search, query(model), amounts, follows_taste)

    def _page(
        self,
        kind: metrics.ListKind,
        request: rules.ListRequest,
        page: Page,
        scorer: Scorer,
        eligible: ItemSet,
        last: ItemSet | None = None,
    ) -> pb.RecommendResponse:
        if len(page.earlier):
            eligible = eligible.without(page.earlier)
        ranking = arrange(scorer, self._catalogue, eligible, page.arrangement, self._rng, last)
        reply = self._reply(kind, scorer, ranking, request.include_attributes)
        listed = np.concatenate([page.earlier, ranking.items])
        if len(eligible) > len(ranking.items) and len(listed) < tokens.MAX_LISTED:
            reply.next_page_token = tokens.write("list", listed)
        return reply

    def _reply(
        self,
        kind: metrics.ListKind,
        scorer: Scorer,
        ranking: Ranking,
        with_attributes: bool,
    ) -> pb.RecommendResponse:
        reply = pb.RecommendResponse(
            model_version=_version(scorer), recommendation_id=metrics.count_list(kind)
        )
        reasons = explain.reasons(scorer, ranking.items)
        listed = zip(ranking.items.tolist(), ranking.scores.tolist(), reasons, strict=True)
        ids, titles, add = self._catalogue.ids, self._catalogue.titles, reply.items.add
        for number, score, reason in listed:
            entry = add(item_id=ids[number], score=score, title=titles[number], reason=reason)
            if with_attributes:
                item = self._catalogue.item(number)
                entry.tags.extend(item.tags)
                entry.numbers.update(item.numbers)
        return reply


def _checked(request: pb.RecommendRequest) -> Page:
    rules.check_visitor(request)
    return rules.page(request)


def _barred(checked: Rules, past: Past, now: float) -> dict[str, Ints]:
    return {"disliked": past.disliked, "seen": past.seen(checked.seen, now)}


def _version(scorer: Scorer) -> int:
    return scorer.model.version if scorer.model else 0
