"""The calls that rank: from protobuf and Redis to the pipeline's requests, and back."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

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
from ..replica import Replica
from ..turns import next_turn
from . import replies, validation, variants
from .list_calls import ListCall, list_call, narrowed_to_given
from .replies import NO_RESULT, ListReply
from .validation import InvalidError
from .variants import OLD_ROW, TRENDING, UNASSIGNED, Assignment

MAX_BATCH_ITEMS = 100_000
_LISTS_AT_ONCE, _BITS_AT_ONCE = 100, 2**25  # Each list has a bit for every item.
_PERSONAL = "recommend", "rank"

Outcome = ListReply | Exception
Other = TypeVar("Other")


class ListCalls:
    def __init__(
        self, store: Store, replica: Replica, ledger: Ledger, rng: np.random.Generator
    ) -> None:
        self._replica = replica
        self._catalogue = replica.catalogue
        self._store = store
        self._ledger = ledger
        self._rng = rng

    def answer(self, kind: ListKind, request: Any) -> ListReply:
        return _checked(*self._answer_all([self._call(kind, request)]))

    def answer_together(self, asked: Sequence[tuple[ListKind, Any]]) -> list[Outcome | None]:
        """None for a call that would hold up the others, and must be answered alone."""
        calls = [self._call_or_error(kind, request) for kind, request in asked]
        return self._answer_among(
            [None if isinstance(c, ListCall) and c.is_large else c for c in calls]
        )

    def batch_recommend(self, batch: pb.BatchRecommendRequest) -> list[ListReply]:
        def checked(request: pb.RecommendRequest) -> ListCall:
            next_turn()
            return self._call("recommend", request)

        calls = validation.all_of("requests", batch.requests, checked)
        if sum(call.page.arrangement.k for call in calls) > MAX_BATCH_ITEMS:
            raise InvalidError(f"requests ask for over {MAX_BATCH_ITEMS:,} items in all")
        lists: list[ListReply] = []
        step = min(_LISTS_AT_ONCE, 1 + _BITS_AT_ONCE // (1 + self._catalogue.size))
        for group in _groups(calls, step):
            next_turn()
            # Once Redis has failed, each further group would only wait for it again.
            is_down = lists and lists[-1].fields["degraded"]
            if is_down and all(call.page.allow_degraded for call in group):
                lists += map(self._degraded, group)
            else:
                lists += map(_checked, self._answer_all(group))
        return lists

    def preview(self, kind: ListKind, request: Any, variant: variants.Recipe) -> ListReply:
        call = list_call(kind, request, Assignment(variant))
        return _checked(*self._answer_all([call._replace(is_counted=False)]))

    def explain(
        self, request: pb.ExplainRequest, assignment: Assignment | None = None
    ) -> pb.ExplainResponse:
        validation.check_id("item_id", request.item_id)
        call = self._call("recommend", request, assignment)
        (actual,), (user,) = self._read([call])
        if not _holds(call, actual):
            return self.explain(request, actual)
        if (variant := call.assignment.variant).list == OLD_ROW:
            return pb.ExplainResponse(removed_by="use_old_row", variant=variant.name)
        if user.positives.items.max(initial=0) >= self._catalogue.size:
            self._replica.catch_up()  # That item came while the history was read.
        sources, item = self._replica.sources(), self._catalogue.numbers.get(request.item_id)
        now = time.time()
        fields = explain(self._request(call, user, now)[1], item, sources, now)._asdict()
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
        if name and not assignment:
            if name not in scenarios.known:
                self._replica.check_store()
                self._replica.catch_up()
            if not (scenario := scenarios.known.get(name)):
                raise variants.unknown(name)
            assignment = variants.assign(scenario, request.user_id)
        return list_call(kind, request, assignment or UNASSIGNED)

    def _call_or_error(
        self, kind: ListKind, request: Any, assignment: Assignment | None = None
    ) -> ListCall | Exception:
        try:
            return self._call(kind, request, assignment)
        except Exception as error:
            return error

    def _answer_among(self, entries: Sequence[ListCall | Other]) -> list[Outcome | Other]:
        """Answers those that are calls, and keeps the others."""
        calls = [own for own in entries if isinstance(own, ListCall)]
        outcomes = iter(self._answer_all(calls) if calls else ())
        return [next(outcomes) if isinstance(own, ListCall) else own for own in entries]

    def _answer_all(self, calls: Sequence[ListCall]) -> list[Outcome]:
        try:
            actual, users = self._read(calls)
        except StoreError as error:
            return [self._degraded(call) if call.page.allow_degraded else error for call in calls]
        now, holds = time.time(), [*map(_holds, calls, actual)]
        ready = [
            self._request(
                call if own is call.assignment else call._replace(assignment=own), user, now
            )
            for call, own, user in compress(zip(calls, actual, users, strict=True), holds)
        ]
        made = iter(self._replies(ready, now))
        return self._answer_among(
            [
                next(made) if is_held else self._call_or_error(call.kind, call.request, own)
                for call, own, is_held in zip(calls, actual, holds, strict=True)
            ]
        )

    def _degraded(self, call: ListCall) -> ListReply:
        """A trending list that needs no Redis. What the call itself names is still left out."""
        (own_filter, _, boosts, _, only_seen), wanted, earlier, *_ = call.page
        if only_seen:  # Nothing is known of the user.
            own_filter = replace(own_filter, only_items=NO_ITEMS)
        named = self._catalogue.known([*call.recent_item_ids, *call.basket])
        excluded = {"named": named, "earlier": earlier}
        request = Request(Trend(call.page.half_life_seconds), wanted, own_filter, excluded, boosts)
        (reply,) = self._replies([(call._replace(kind="trending"), request)], time.time())
        reply.fields["degraded"] = True
        metrics.DEGRADED.inc()
        return reply

    def _read(
        self, calls: Sequence[ListCall]
    ) -> tuple[Sequence[Assignment | None], list[UserHistory]]:
        """Each call's actual assignment, or None if its scenario has changed, and its user."""
        user_ids, asked = [call.user_id for call in calls], [call.page.rules for call in calls]
        seen = [[*own.seen, *own.only_seen] for own in asked]
        lacks_context = any(c.kind in _PERSONAL and not c.page.rules.context for c in calls)
        users = self._replica.user_histories(user_ids, seen, lacks_context)
        guesses = [call.assignment for call in calls]
        if not any(guess.scenario for guess in guesses):
            return guesses, users
        return variants.reassign(guesses, [user.alias for user in users], self._store), users

    def _request(self, call: ListCall, user: UserHistory, now: float) -> tuple[ListCall, Request]:
        if call.kind == "rank":  # Only now is the catalogue current.
            call = narrowed_to_given(call, self._catalogue)
        (own_filter, seen, boosts, context, only_seen), wanted, earlier, *_ = call.page
        context = context or user.context
        if call.recent_item_ids:
            user = user.then_viewed(self._catalogue.known(call.recent_item_ids), now)
        excluded, query = {}, user.positives._replace(context=context, now=now)
        query: Query
        if call.basket:
            excluded["basket"] = basket = self._catalogue.known(sorted({*call.basket}))
            query = SimilarTo(basket) if call.kind == "similar" else Together(basket)
        if TRENDING in (call.kind, call.assignment.variant.list):
            query = Trend(call.page.half_life_seconds)
        if call.kind == "rank":
            return call, Request(query, wanted, own_filter, {}, boosts, demoted=user.disliked)
        if only_seen:
            own_filter = replace(own_filter, only_items=user.seen(only_seen, now))
        excluded["disliked"], excluded["seen"] = user.disliked, user.seen(seen, now)
        excluded["earlier"] = earlier[len(wanted.earlier) :]
        return call, Request(query, wanted, own_filter, excluded, boosts)

    def _replies(self, ready: Sequence[tuple[ListCall, Request]], now: float) -> list[ListReply]:
        sources = self._replica.sources()
        version = sources.model.version if sources.model else 0
        asked = [own for call, own in ready if call.assignment.variant.list != OLD_ROW]
        results, made = iter(recommend(asked, sources, now, self._rng) if asked else ()), []
        for call, _ in ready:
            variant, is_old_row = call.assignment.variant, call.assignment.variant.list == OLD_ROW
            made.append(
                replies.reply(
                    NO_RESULT if is_old_row else next(results),
                    call._replace(unknown_item_ids=()) if is_old_row else call,
                    self._catalogue,
                    model_version=version,
                    recommendation_id=self._count(call, now) if call.is_counted else "",
                    degraded=False,
                    variant=variant.name,
                    use_old_row=is_old_row,
                )
            )
        metrics.count_lists([call.kind for call, _ in ready if call.is_counted])
        return made

    def _count(self, call: ListCall, now: float) -> str:
        """Returns the list's id."""
        _, scenario, user_id, place = call.assignment
        if scenario:
            self._ledger.count_list(scenario.name)
            if scenario.running and user_id:
                exposure = Exposure(int(now * 1e6), place, lists=1)
                self._ledger.count_exposure(scenario.running, user_id, exposure)
        return replies.new_list_id(call.kind, scenario.key if scenario else "")


def _holds(call: ListCall, actual: Assignment | None) -> bool:
    """Otherwise the call must be made again, under other rules."""
    return actual is not None and actual.place == call.assignment.place


def _checked(outcome: Outcome) -> ListReply:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _groups(calls: Sequence[ListCall], budget: int) -> Iterator[Sequence[ListCall]]:
    """Each is about as much work as `budget` plain lists, so that none holds up others for long."""
    start = cost = 0
    for end, call in enumerate(calls, 1):
        cost += call.cost
        if cost >= budget or end == len(calls):
            yield calls[start:end]
            start, cost = end, 0
