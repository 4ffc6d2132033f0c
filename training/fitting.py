"""Fits both stages to a log."""

from collections.abc import Callable

import numpy as np

from ..core.events import Events
from ..core.user_history import NumberedTypes
from ..ranking.model import Model
from .deltas import NO_POSITIONS, DeltaMaker
from .learner import Learner
from .ranker.learner import RankerLearner

_EFFORT = 4  # A fit has few rounds, so it makes more lists in each.


def fit(
    learner: Learner,
    ranker: RankerLearner,
    events: Events,
    types: NumberedTypes,
    before_training: Callable[[], None] = lambda: None,
) -> None:
    """The ranker trains on the events that retrieval holds out, as they are replayed."""
    events = learner.in_order(events)
    learner.remember(events.positive, are_in_order=True)
    before_training()
    places = np.append(np.flatnonzero(events.weights > 0), len(events))
    delta_maker, model, done = DeltaMaker(learner), None, 0

    def take_in(end: int) -> None:
        nonlocal done
        ranker.learn(ranker.log.add(events[done:end], types), model, _EFFORT)
        done = end

    def before_round(start: int, end: int) -> None:
        nonlocal model
        take_in(places[start])
        draft = delta_maker.delta if model else delta_maker.snapshot
        model = Model(ranker.added_to(draft(NO_POSITIONS, 0)(), is_snapshot=not model), model)
        take_in(places[end])

    learner.fit(before_round)
    take_in(len(events))
