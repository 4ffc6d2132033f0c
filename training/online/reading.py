"""Reads events from the store, in the form that training takes."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Ints, Mask
from ...core.events import Events
from ...store.details import Context
from ...store.store import Store
from ...store.streams import StreamGapError
from ...store.walks import Place, is_up_to
from ..data.past import Past


class Update(NamedTuple):
    """What has happened up to some positions in the streams."""

    past: Past
    positions: Ints
    merges: Sequence[tuple[int, int]] = ()
    forgotten: Sequence[int] = ()  # Tokens.
    skipped_from: Ints | None = None  # If the streams have lost some: the positions before those.

    @classmethod
    def skipping(cls, positions: Ints, heads: Ints) -> "Update":
        return cls(Past(Events.none()), heads, skipped_from=positions)


def read_streams(store: Store, positions: Ints, heads: Ints, about: int) -> Update:
    try:
        news = store.streams.read(positions, heads, about)
    except StreamGapError:
        return Update.skipping(positions, heads)
    events, teach = _events(store, news.events, news.contexts)
    return Update(Past(events[teach]), news.positions, news.merges)


def read_histories(
    store: Store, start: Place, end: int, positions: Ints, heads: Ints
) -> Iterator[tuple[int, Past, Past]]:
    """For each page: its size, its events up to `positions`, and those from there to `heads`."""
    for streamed, places, contexts in store.walks.scan(start, end):
        events, teach = _events(store, streamed, contexts)
        is_learned = is_up_to(places, positions)
        is_later = ~is_learned & is_up_to(places, heads)
        yield len(events), Past(events[teach & is_learned]), Past(events[teach & is_later])


def _events(
    store: Store, streamed: np.ndarray, contexts: Mapping[int, Context]
) -> tuple[Events, Mask]:
    """And which of them teach something: all but the impressions."""
    events = store.types.events(streamed, contexts)
    # A sender whose clock runs fast must not age everybody else's trend.
    events = replace(events, times=np.minimum(events.times, time.time()))
    return events, ~store.types.known.are_impressions[events.types]
