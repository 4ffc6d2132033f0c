"""A walk meets each event once, whatever is merged between any two of its round trips."""

import random

import pytest
from stored import before_each_round_trip, crashing_after, items_of, pages, record, scanned

from tiderank.store import timelines, walks
from tiderank.store.deletions import Selection
from tiderank.store.histories import NewEvent
from tiderank.store.walks import Span


@pytest.fixture(params=range(8))
def merging(request, store, monkeypatch):
    """Yields the number of events, each on an item of its own, while visitors get merged."""
    monkeypatch.setattr(walks, "_IDS_PER_READ", 2)
    monkeypatch.setattr(walks, "_EVENTS_PER_PAGE", 7)
    monkeypatch.setattr(walks, "_EVENTS_PER_SCAN", 7)
    monkeypatch.setattr(timelines, "_PAGES_PER_PART", 6)
    rng = random.Random(request.param)
    visitors, users = [f"cookie-{n}" for n in range(40)], [f"user-{n}" for n in range(8)]
    owners = [own for own in visitors + users[:6] for _ in range(3)]
    owners += [*visitors[:2], users[0]] * 1100
    store.histories.record(
        NewEvent(
            own,
            item,
            item % 2,
            rng.randrange(40),
            details={"context": [str(item)]} if item % 3 else None,
        )
        for item, own in enumerate(owners)
    )
    rng.shuffle(visitors)

    def merge_one(_):
        if visitors and rng.random() < 0.2:
            with crashing_after(store, rng.choice([5, 6, 99, 99])):
                store.merges.merge(visitors.pop(), rng.choice(users))

    with before_each_round_trip(store, merge_one):
        yield len(owners)
    assert len(visitors) < 25


@pytest.mark.parametrize("page_bytes", [10**6, 300])
def test_a_listing_has_each_event_once_with_its_details(store, merging, page_bytes, monkeypatch):
    monkeypatch.setattr(walks, "_DETAILS_BYTES_PER_PAGE", page_bytes)
    listed = [
        pair
        for page in pages(store)
        for _, records, details in page
        for pair in zip(records["item"].tolist(), details, strict=True)
    ]
    assert sorted(listed) == [
        (n, b'{"context":["%d"]}' % n if n % 3 else None) for n in range(merging)
    ]


def test_the_trainers_scan_has_each_event_once_with_its_context(store, merging):
    events, contexts = scanned(store, store.streams.heads())
    assert sorted(events["item"]) == [*range(merging)]
    assert contexts == {row: (str(n),) for row, n in enumerate(events["item"]) if n % 3}


def test_a_deletion_takes_all_that_it_selects_and_nothing_else(store, merging):
    def left():
        return {
            e
            for page in pages(store)
            for o in page
            for e in o.records[["item", "time_us"]].tolist()
        }

    before, place, count = left(), store.walks.start(), 0
    while place:
        deleted, place = store.deletions.delete_page(place, Selection(Span(10, 30)))
        count += deleted
    assert left() == {event for event in before if not 10 <= event[1] < 30}
    assert count == merging - len(left()) == merging - store.totals().by_type.total()


@pytest.mark.parametrize("moment", range(10))
def test_a_users_deletion_follows_a_merge_that_overtakes_it(store, moment):
    record(store, "cookie", *range(1500))
    with before_each_round_trip(
        store, lambda n: n == moment and store.merges.merge("cookie", "ann")
    ):
        assert store.deletions.delete_of_user("cookie", Selection(Span(1, 1499))) == 1498
    assert items_of(store, "cookie") == [0, 1499]
