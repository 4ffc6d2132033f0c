"""The ranker's features. The server and the trainer both compute them here.

To add one, write a function under `@feature`. It fills a zeroed row of `out` for each of its
names, with a column for each candidate, and keeps its values near the range of -3 to 3.
No feature depends on the other candidates, so an item has the same score in any list.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.compiled import Matrix, compiled, dot, inlined, slot_for, squash, widen_vectors
from ..core.events import BOUGHT, UNDATED, WANTED
from .candidates import Situations
from .cooccurrence import TAG_BUCKETS, Cooccurrence
from .histories import Histories
from .layout import BLANKNESS
from .trend import TREND_TERMS

_DAY = 86_400


class Shortlists(NamedTuple):
    """The candidates of a batch of requests, with all that their features come from."""

    situations: Situations
    counts: Cooccurrence
    # One entry for each request:
    ends: Ints
    queries: Matrix
    # One entry for each candidate:
    items: Ints
    item_rows: Matrix  # As in `layout.py`.
    keys: Ints  # With `places`, a hash table from a request and an item to the candidate.
    places: Ints
    # Ragged arrays, each with its entries' requests:
    compared: Matrix  # The rows of the newest and the disliked items,
    compared_rows: Ints
    compared_ages: Ints  # with -1 for a dislike.
    shown: Ints
    shown_rows: Ints


Feature = Callable[[Shortlists, Matrix], None]

NAMES: list[str] = []
# Each fills the features up to its own. Handing `Shortlists` to a loop costs more than most do.
_CHAIN: list[Feature] = [inlined(lambda lists, out: None)]


def feature(*names: str) -> Callable[[Feature], None]:
    def register(function: Feature) -> None:
        earlier, own, start = _CHAIN[-1], inlined(function), len(NAMES)
        NAMES.extend(names)
        end = len(NAMES)

        def fill(lists: Shortlists, out: Matrix) -> None:
            earlier(lists, out)
            own(lists, out[start:end])

        _CHAIN.append(inlined(fill))

    return register


def features(lists: Shortlists) -> Floats:
    """[names, candidates]"""
    _fill(lists, out := np.zeros((len(NAMES), len(lists.items)), np.float32))
    return out


@inlined
def _find(lists: Shortlists, row: int, item: int) -> int:
    """The candidate that this item is for this request, or -1."""
    slot = slot_for(lists.keys, row << 32 | item)
    return lists.places[slot] if lists.keys[slot] >= 0 else -1


@inlined
def _days_ago(histories: Histories, event: int) -> float:
    row = histories.rows[event]
    last = histories.times[histories.ends[row] - 1]
    return (histories.idle[row] + last - histories.times[event]) / _DAY


@inlined
def _squash_all(out: Matrix) -> None:
    for name in range(len(out)):
        for place in range(out.shape[1]):
            out[name, place] = squash(out[name, place])


@feature("taste", "trend", "scale", *(f"count {term}" for term in range(TREND_TERMS)))
def _retrieval(lists: Shortlists, out: Matrix) -> None:
    widen_vectors()
    for row, end in enumerate(lists.ends):
        user, weights = lists.queries[row, :-TREND_TERMS], lists.queries[row, -TREND_TERMS:]
        scale = -lists.queries[row, BLANKNESS]
        for place in range(lists.ends[row - 1] if row else 0, end):
            counts = lists.item_rows[place, -TREND_TERMS:]
            out[0, place] = dot(user, lists.item_rows[place]) / 2
            out[1, place], out[2, place] = dot(counts, weights) / 2, scale / 4
            for term in range(TREND_TERMS):
                out[3 + term, place] = counts[term] / 2


@feature("little evidence", "no events", "others return", "others buy", "blank")
def _evidence(lists: Shortlists, out: Matrix) -> None:
    near, together = lists.counts.near, lists.counts.together
    for place, item in enumerate(lists.items):
        users = near.totals[item, 0] if item < len(near.totals) else 0
        out[0, place], out[1, place] = 2 / (1 + max(users, 1)), users == 0
        out[4, place] = 2 * lists.item_rows[place, BLANKNESS]
        if users > 1:
            out[2, place] = 4 * near.totals[item, 1] / (users + 3)
            if item < len(together.totals):
                out[3, place] = 2 * together.totals[item, 0] / (users + 3)


@feature("idle days", "history", "this visit", "visits", "last wanted", "last bought")
def _moment(lists: Shortlists, out: Matrix) -> None:
    histories = lists.situations.histories
    for row, end in enumerate(histories.ends):
        start = histories.ends[row - 1] if row else 0
        own = out[:, lists.ends[row - 1] if row else 0 : lists.ends[row]]
        if start < end:
            in_visit = stage = 0
            for event in range(start, end):
                in_visit += histories.visits[event] == 0
                stage = max(stage, histories.stages[event] * (histories.ages[event, 0] == 0))
            own[0], own[1] = squash(histories.idle[row] / _DAY), squash(end - start) / 2
            own[2], own[3] = squash(in_visit) / 2, squash(histories.visits[start]) / 2
            own[4], own[5] = stage == WANTED, stage == BOUGHT


@feature(
    *("events", "purchases", "in this visit", "just now", "wanted since bought", "newest"),
    *("in 15 days", "in 60 days", "in 3 visits", "in 12 visits"),
)
def _repeats(lists: Shortlists, out: Matrix) -> None:
    """The user's own events on the candidate. Decays are hyperbolic, which is cheap."""
    histories = lists.situations.histories
    for event, row in enumerate(histories.rows):
        place = _find(lists, row, histories.items[event])
        if place >= 0:
            own, stage, visits = out[:, place], histories.stages[event], histories.visits[event]
            days = _days_ago(histories, event)
            own[0] += 1
            own[1] += stage == BOUGHT
            own[2] += visits == 0
            own[3] += 8 / (1 + histories.ages[event, 0] + histories.ages[event, 1])
            own[4] = 3 if stage == WANTED else 0 if stage == BOUGHT else own[4]
            own[5] = 8 / (1 + histories.ages[event, 0] + histories.ages[event, 1])
            own[6] += 2 / (1 + days / 30) ** 2
            own[7] += 2 / (1 + days / 120) ** 2
            own[8] += 2 / (1 + visits / 6) ** 2
            own[9] += 2 / (1 + visits / 24) ** 2
    _squash_all(out[:4])
    _squash_all(out[6:])


@feature("visits with it", "visits since", "days since", "usual days", "due", "share of visits")
def _rhythm(lists: Shortlists, out: Matrix) -> None:
    histories = lists.situations.histories
    count, visits_since, days_since, usual_days, due, share = 0, 1, 2, 3, 4, 5
    # The last two rows first hold the days and the visits since the oldest event on the item.
    days_known, visits_known = due, share
    for event, row in enumerate(histories.rows):
        place = _find(lists, row, histories.items[event])
        if place >= 0 and histories.times[event] != UNDATED:
            own, visits, days = out[:, place], histories.visits[event], _days_ago(histories, event)
            if not own[count]:
                own[days_known], own[visits_known] = days, visits
            own[count] += not own[count] or own[visits_since] != visits
            own[visits_since], own[days_since] = visits, days
    for place in range(out.shape[1]):
        own = out[:, place]
        if own[count]:
            own[usual_days] = (own[days_known] - own[days_since]) / max(own[count] - 1, 1)
            own[due] = own[days_since] / (own[usual_days] + 1) * (own[count] > 1)
            own[share] = 8 * own[count] / (own[visits_known] + 4)
    _squash_all(out)


@feature(
    *(
        f"{side} {what}{scaled}"
        for what in ("the last", "the newest", "the recent")
        for scaled in ("", " per user")
        for side in ("follows", "precedes")
    )
)
def _pairs(lists: Shortlists, out: Matrix) -> None:
    near, situations = lists.counts.near, lists.situations
    for recent, item in enumerate(situations.recent):
        if item < len(near.spans):
            per_user = 30 / (3 + near.totals[item, 0])
            for entry in range(near.spans[item, 0], near.spans[item, 1]):
                place = _find(lists, situations.recent_rows[recent], near.columns[entry])
                for decay in range(3 if place >= 0 else 0):
                    for side in range(2):
                        weight = situations.recency[recent, decay] * near.weights[entry, side]
                        out[4 * decay + side, place] += weight
                        out[4 * decay + 2 + side, place] += weight * per_user
    _squash_all(out)


@feature("like the last", "like one of the last 5", "like one of the last 20", "like a dislike")
def _likeness(lists: Shortlists, out: Matrix) -> None:
    """The greatest cosine to some of the user's items, other than the candidate itself."""
    widen_vectors()
    for other, row in enumerate(lists.compared_rows):
        embedding, age = lists.compared[other, :BLANKNESS], lists.compared_ages[other]
        own = out[3 if age < 0 else (age > 0) + (age >= 5)]
        for place in range(lists.ends[row - 1] if row else 0, lists.ends[row]):
            cosine = dot(embedding, lists.item_rows[place])
            own[place] = max(own[place], np.float32(3) * cosine * (cosine < 0.9999))
    for name in (1, 2):
        for place in range(out.shape[1]):
            out[name, place] = max(out[name, place], out[name - 1, place])


@feature("best context", "worst context", "context")
def _context(lists: Shortlists, out: Matrix) -> None:
    """The log of how many more users of the item had the request's tags than chance would give."""
    item_tags, tag_items = lists.counts.item_tags, lists.counts.tag_items
    for tag, row in enumerate(lists.situations.tag_rows):
        if len(tag_items.totals) <= TAG_BUCKETS:
            return
        bucket = lists.situations.tags[tag]
        share = tag_items.totals[bucket, 0] / tag_items.totals[TAG_BUCKETS, 0]
        for place in range(lists.ends[row - 1] if row else 0, lists.ends[row]):
            item = lists.items[place]
            if item < len(item_tags.spans):
                users = 0
                for entry in range(item_tags.spans[item, 0], item_tags.spans[item, 1]):
                    users += item_tags.weights[entry, 0] * (item_tags.columns[entry] == bucket)
                lift = squash(users) - squash(min(share, 1) * item_tags.totals[item, 0])
                out[0, place], out[1, place] = max(out[0, place], lift), min(out[1, place], lift)
                out[2, place] += lift


@feature("ignored")
def _impressions(lists: Shortlists, out: Matrix) -> None:
    """0 for an item that was shown once, and 1 at five times. An item of the history stays at 0."""
    if len(lists.shown):
        histories = lists.situations.histories
        for shown, row in enumerate(lists.shown_rows):
            place = _find(lists, row, lists.shown[shown])
            if place >= 0:
                out[0, place] += 1
        for event, row in enumerate(histories.rows):
            place = _find(lists, row, histories.items[event])
            if place >= 0:
                out[0, place] = 0
        for place in range(out.shape[1]):
            out[0, place] = min((max(out[0, place] - 1, 0) / 4) ** 2, 2)


_fill_all = _CHAIN[-1]


@compiled
def _fill(lists: Shortlists, out: Matrix) -> None:
    _fill_all(lists, out)


# Weights name the features that they were trained on, so that a release may change those.
FINGERPRINT = zlib.crc32(repr(NAMES).encode())
