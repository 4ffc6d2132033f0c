"""Events' contexts, as the trainer gets them."""

import numpy as np
from stored import record, redis_of, scanned, traces

from tiderank.store.connection import PARTITIONS
from tiderank.store.histories import NewEvent

NOTHING = np.zeros(PARTITIONS, np.int64)


def event(user_id, item):
    details = {"value": 1.5, "recommendation_id": "r"} if item % 2 else {}
    if item % 3:
        details["context"] = [f'"\\/é😀\0{item}', "all"]
    return NewEvent(user_id, item, 0, item, details=details)


def by_row(events):
    tags = (event("", item).details.get("context") for item in events["item"].tolist())
    return {row: tuple(own) for row, own in enumerate(tags) if own}


def test_the_streams_and_a_scan_give_each_row_its_own_context(store):
    for turn in range(4):
        events = [event(f"user-{turn}-{n % 30}", n) for n in range(300)]
        store.histories.record(events[::7])  # Duplicates shift the rows of the rest.
        store.histories.record(events)
        cut = store.streams.heads()
        for n in range(0, 30, 2):
            store.merges.merge(f"user-{turn}-{n}", f"user-{turn}-{n + 1}")
    store.histories.record(event(f"user-0-{n % 30}", n) for n in range(300, 400))
    positions, heads, count = NOTHING, store.streams.heads(), 0
    while (positions < heads).any():
        news = store.streams.read(positions, heads, 500)
        assert news.contexts == by_row(news.events)
        positions, count = news.positions, count + len(news.events)
    found, contexts = scanned(store, cut)
    assert (count, len(found), contexts) == (1300, 1200, by_row(found))


def test_a_scan_reads_no_details_until_an_event_has_a_context(store):
    def details_read():
        with redis_of(store) as client:
            before = client.info("commandstats").get("cmdstat_hmget", {"calls": 0})["calls"]
            scanned(store, store.streams.heads())
            return client.info("commandstats")["cmdstat_hmget"]["calls"] - before > PARTITIONS

    store.histories.record(event(f"user-{n}", 3) for n in range(100))
    assert not details_read()
    store.histories.record([event("ann", 1)])
    assert details_read()


def test_a_deleted_users_context_goes_with_their_events(store):
    store.histories.record([NewEvent("cookie", 1, 0, 1, details={"context": ["town:ely"]})])
    record(store, "ann", 2)
    store.merges.merge("cookie", "ann")
    store.deletions.delete_user("ann")
    assert [b"stream" in key for key in traces(store, "town:ely")] == [True]
    assert scanned(store, store.streams.heads())[1] == {}
    store.streams.trim(store.streams.heads())
    assert traces(store, "town:ely") == []
