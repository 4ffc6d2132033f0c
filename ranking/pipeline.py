"""Makes lists. Every list call, `tiderank evaluate` and the live NDCG go through `recommend`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints
from ..core.catalogue import Boost, Catalogue, Filter
from ..core.events import History
from ..core.sets import ItemSet, ItemSets
from .arrange import Arrangement, arrange, draw_for
from .explore import NO_DRAW
from .model import Model
from .queries import Query, embed
from .rank import rank, retrieved_count
from .reasons import reasons
from .retrieve import QueryKind, Scorer, Search, retrieve


class Request(NamedTuple):
    query: Query
    arrangement: Arrangement
    filter: Filter = Filter()
    excluded: Mapping[str, Ints] = {}  # By the reason, which Explain reports.
    boosts: Sequence[Boost] = ()
    demoted: Ints = NO_ITEMS  # These come after all other items.


class Sources(NamedTuple):
    """Before the first model, lists follow the boosts alone. Without an index, they are exact."""

    catalogue: Catalogue
    model: Model | None
    search: Search | None = None


class Result(NamedTuple):
    items: Ints
    scores: Floats
    reasons: list[str]
    has_more: bool  # Whether any eligible item was left out.


def recommend(
    requests: Sequence[Request], sources: Sources, now: float, rng: np.random.Generator
) -> list[Result]:
    """Each stage runs on the whole batch, which takes half as long as request by request."""
    catalogue, wanted = sources.catalogue, [request.arrangement for request in requests]

    eligible = eligible_items(requests, catalogue, now)
    scorers = scorers_for(requests, sources)  # Second, so that boosts cover every eligible item.
    demoted = _demoted(requests, scorers, eligible)
    preferred = eligible.without(demoted)
    scorers = [own.limited(scorer, catalogue) for own, scorer in zip(wanted, scorers, strict=True)]
    counts = [
        retrieved_count(s, own.candidate_count) for s, own in zip(scorers, wanted, strict=True)
    ]
    draws = [
        draw_for(own, scorer, eligible[n], catalogue, now, rng) if own.explore_share else NO_DRAW
        for n, (own, scorer) in enumerate(zip(wanted, scorers, strict=True))
    ]
    retrieved = retrieve(scorers, preferred, counts)
    candidates = rank(scorers, retrieved, preferred, [own.items for own in draws])
    lists = [
        arrange(candidates[n], draws[n], scorer, catalogue, preferred[n], demoted.get(n), wanted[n])
        for n, scorer in enumerate(scorers)
    ]
    whys = reasons(scorers, lists)
    return [
        Result(items, scores, whys[n], wanted[n].has_more(eligible[n], items))
        for n, (items, scores) in enumerate(lists)
    ]


def recommend_offline(
    model: Model, histories: Sequence[History], excluded: Sequence[Ints], k: int
) -> list[Result]:
    """Recommends among all of the model's items, with no catalogue and no index."""
    requests = [
        Request(history, Arrangement(k), excluded={"seen": own})
        for history, own in zip(histories, excluded, strict=True)
    ]
    sources = Sources(Catalogue.listing(model.items), model)
    return recommend(requests, sources, model.clock, np.random.default_rng(0))


def eligible_items(requests: Sequence[Request], catalogue: Catalogue, now: float) -> ItemSets:
    return catalogue.eligible([r.filter for r in requests], [r.excluded for r in requests], now)


def scorers_for(requests: Sequence[Request], sources: Sources) -> list[Scorer]:
    catalogue, model, index = sources
    scorers = embed([request.query for request in requests], model, index)
    for n, (request, scorer) in enumerate(zip(requests, scorers, strict=True)):
        if request.boosts or scorer.boosts is not None:
            scorers[n] = scorer._replace(boosts=catalogue.boosts(request.boosts, scorer.boosts))
    return scorers


def _demoted(
    requests: Sequence[Request], scorers: Sequence[Scorer], eligible: ItemSets
) -> dict[int, ItemSet]:
    """The items to list last, by request index, for the requests that have any."""
    demoted = {}
    for n, (model, _, _, kind, boosts, *_) in enumerate(scorers):
        if len(requests[n].demoted):
            demoted[n] = eligible[n] & ItemSet.of(requests[n].demoted)
        elif model and kind is QueryKind.TREND:  # An item without events has only a prior.
            cold = eligible[n] - model.with_events
            demoted[n] = cold if boosts is None else cold - boosts.raised()
    return demoted
