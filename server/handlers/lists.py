"""The calls that rank: from protobuf and Redis to the pipeline's requests, and back."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS
from ...core.user_history import UserHistory
from ...experiments.tally import Exposure
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.explain import explain
from ...ranking.pipeline import Request, recommend
from ...ranking.queries import Query, SimilarTo, Together, Trend
from ...store.connection import StoreError
from ...store.store import Store
from .. import metrics
from ..ledger import Ledger
from ..metrics import ListKind
from ..micro_batcher import MicroBatcher
from ..replica import Replica
from ..turns import next_turn
from . import replies, validation, variants
from .list_calls import ListCall, list_call
from .validation import InvalidError
from .variants import OLD_ROW, TRENDING, UNASSIGNED, Assignment

MAX_BATCH_ITEMS = 100_000
_LISTS_AT_ONCE, _BITS_AT_ONCE = 100, 2**25  # Each list has a bit for every item.
_PERSONAL = "recommend", "rank"

NewReply = Callable[[], pb.RecommendResponse]


class Outdated(NamedTuple):
    """A call must be made again: its scenario has changed, or its user has another variant."""

    assignment: Assignment | None


class ListCalls:
    def __init__(self, store: Store, replica: Replica, ledger: Ledger) -> None:
        self._replica = replica
        self._catalogue = replica.catalogue
        self._store = store
        self._ledger = ledger
        self._rng = np.random.default_rng()
        self._micro_batcher = MicroBatcher(self._answer_all)

    def handler(self, kind: ListKind) -> Callable[[Any], pb.RecommendResponse]:
        return partial(self._answer, kind)

    def batch_recommend(self, batch: pb.BatchRecommendRequest) -> pb.BatchRecommendResponse:
        def checked(request: pb.RecommendRequest) -> ListCall:
            next_turn()
            return self._call("recommend", request)

        calls = validation.all_of("requests", batch.requests, checked)
        if sum(call.page.arrangement.k for call in calls) > MAX_BATCH_ITEMS:
            raise InvalidError(f"requests ask for over {MAX_BATCH_ITEMS:,} items in all")
        reply, outcomes = pb.BatchRecommendResponse(), []
        step = min(_LISTS_AT_ONCE, 1 + _BITS_AT_ONCE // (1 + self._catalogue.size))
        try:
            for group in _groups(calls, step):
                next_turn()
                outcomes += self._answer_all(group, reply.lists.add)
        except StoreError:
            if not all(call.page.allow_degraded for call in calls):
                raise
            for call in calls[len(outcomes) :]:
                next_turn()
                reply.lists.append(self._degraded(call))
        for place, outcome in enumerate(outcomes):
            if isinstance(outcome, Outdated):
                next_turn()
                again = self._answer("recommend", batch.requests[place], *outcome)
                reply.lists[place].CopyFrom(again)
        return reply

    def preview(self, kind: ListKind, request: Any, variant: variants.Recipe) -> Any:
        call = list_call(kind, request, Assignment(variant), self._catalogue)
        return self._answer_all([call._replace(is_counted=False)])[0]

    def explain(
        self, request: pb.ExplainRequest, assignment: Assignment | None = None
    ) -> pb.ExplainResponse:
        validation.check_id("item_id", request.item_id)
        call = self._call("recommend", request, assignment)
        (current,), (user,) = self._read([call])
        if isinstance(current, Outdated):
            return self.explain(request, *current)
        if (variant := call.assignment.variant).list == OLD_ROW:
            return pb.ExplainResponse(removed_by="use_old_row", variant=variant.name)
        self._replica.catch_up()  # The history may name items that came while it was read.
        sources, item = self._replica.sources(), self._catalogue.numbers.get(request.item_id)
        now = time.time()
        fields = explain(self._request(call, user, now), item, sources, now)._asdict()
        fields["influences"] = [
            {
                "item_id": self._catalogue.ids[n],
                "title": self._catalogue.titles[n],
                "weight": weight,
            }
            for n, weight in fields["influences"]
        ]
        version = sources.model and sources.model.version
        return pb.ExplainResponse(model_version=version, variant=variant.name, **fields)

    def _call(self, kind: ListKind, request: Any, assignment: Assignment | None = None) -> ListCall:
        """By the scenarios as last read, and the hash of the id. `_read` checks that guess."""
        scenarios, name = self._store.scenarios, request.scenario
        if kind == "rank" or (name and name not in scenarios.known):
            self._replica.check_store()
            self._replica.catch_up()
        if name and not assignment:
            if not (scenario := scenarios.known.get(name)):
                raise variants.unknown(name)
            assignment = variants.assign(scenario, request.user_id)
        return list_call(kind, request, assignment or UNASSIGNED, self._catalogue)

    def _answer(
        self, kind: ListKind, request: Any, assignment: Assignment | None = None
    ) -> pb.RecommendResponse:
        call = self._call(kind, request, assignment)
        try:
            if call.may_take_long:
                (outcome,) = self._answer_all([call])
            else:
                outcome = self._micro_batcher.answer(call)
        except StoreError:
            if not call.page.allow_degraded:
                raise
            return self._degraded(call)
        return self._answer(kind, request, *outcome) if isinstance(outcome, Outdated) else outcome

    def _answer_all(
        self, calls: Sequence[ListCall], new: NewReply = pb.RecommendResponse
    ) -> list[pb.RecommendResponse | Outdated]:
        current, users = self._read(calls)
        made, now = [new() for _ in calls], time.time()
        ready = [
            (call, self._request(call, user, now), reply)
            for call, user, reply in zip(current, users, made, strict=True)
            if isinstance(call, ListCall)
        ]
        self._fill(ready, now)
        return [c if isinstance(c, Outdated) else r for c, r in zip(current, made, strict=True)]

    def _degraded(self, call: ListCall) -> pb.RecommendResponse:
        """A trending list that needs no Redis. What the call itself names is still left out."""
        (own_filter, _, boosts, _, only_seen), wanted, earlier, *_ = call.page
        if only_seen:  # Nothing is known of the user.
            own_filter = replace(own_filter, only_seen=NO_ITEMS)
        named = self._catalogue.known([*call.recent_item_ids, *call.basket])
        excluded = {"named": named, "earlier": earlier}
        request = Request(Trend(call.page.half_life_seconds), wanted, own_filter, excluded, boosts)
        reply = pb.RecommendResponse(degraded=True)
        self._fill([(call._replace(kind="trending"), request, reply)], time.time())
        metrics.DEGRADED.inc()
        return reply

    def _read(
        self, calls: Sequence[ListCall]
    ) -> tuple[Sequence[ListCall | Outdated], list[UserHistory]]:
        user_ids, asked = [call.user_id for call in calls], [call.page.rules for call in calls]
        seen = [[*own.seen, *own.only_seen] for own in asked]
        lacks_context = any(c.kind in _PERSONAL and not c.page.rules.context for c in calls)
        users = self._replica.user_histories(user_ids, seen, lacks_context)
        guesses = [call.assignment for call in calls]
        if not any(guess.scenario for guess in guesses):
            return calls, users
        actual = variants.reassign(guesses, [user.alias for user in users], self._store)
        return [
            call._replace(assignment=own) if own and own.place == guess.place else Outdated(own)
            for call, guess, own in zip(calls, guesses, actual, strict=True)
        ], users

    def _request(self, call: ListCall, user: UserHistory, now: float) -> Request:
        (own_filter, seen, boosts, context, only_seen), wanted, earlier, *_ = call.page
        context = context or user.context
        if call.recent_item_ids:
            user = user.then_viewed(self._catalogue.known(call.recent_item_ids), now)
        excluded, query = {}, user.positives._replace(context=context, now=now)
        query: Query
        if call.basket:
            excluded["basket"] = basket = np.unique(self._catalogue.known(call.basket))
            query = SimilarTo(basket) if call.kind == "similar" else Together(basket)
        if TRENDING in (call.kind, call.assignment.variant.list):
            query = Trend(call.page.half_life_seconds)
        if call.kind == "rank":
            return Request(query, wanted, own_filter, {}, boosts, demoted=user.disliked)
        if only_seen:
            own_filter = replace(own_filter, only_seen=user.seen(only_seen, now))
        excluded["disliked"], excluded["seen"] = user.disliked, user.seen(seen, now)
        excluded["earlier"] = earlier[len(wanted.earlier) :]
        return Request(query, wanted, own_filter, excluded, boosts)

    def _fill(
        self, ready: Sequence[tuple[ListCall, Request, pb.RecommendResponse]], now: float
    ) -> None:
        sources = self._replica.sources()
        version = sources.model.version if sources.model else 0
        asked = [own for call, own, _ in ready if call.assignment.variant.list != OLD_ROW]
        results = iter(recommend(asked, sources, now, self._rng) if asked else ())
        for call, _, reply in ready:
            reply.model_version, variant = version, call.assignment.variant
            if variant.name:
                reply.variant = variant.name
            if variant.list == OLD_ROW:
                reply.use_old_row = True
            else:
                replies.write(reply, next(results), call, self._catalogue)
            if call.is_counted:
                reply.recommendation_id = self._count(call, now)
        metrics.count_lists([call.kind for call, *_ in ready if call.is_counted])

    def _count(self, call: ListCall, now: float) -> str:
        """Returns the list's id."""
        _, scenario, user_id, place = call.assignment
        if scenario:
            self._ledger.count_list(scenario.name)
            if scenario.running and user_id:
                exposure = Exposure(int(now * 1e6), place, lists=1)
                self._ledger.count_exposure(scenario.running, user_id, exposure)
        return replies.new_list_id(call.kind, scenario.key if scenario else "")


def _groups(calls: Sequence[ListCall], budget: int) -> Iterator[Sequence[ListCall]]:
    """Each is about as much work as `budget` plain lists, so that none holds up others for long."""
    start = cost = 0
    for end, call in enumerate(calls, 1):
        cost += call.cost
        if cost >= budget or end == len(calls):
            yield calls[start:end]
            start, cost = end, 0
