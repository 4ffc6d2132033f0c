import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import items_of, records_of, redis_of, scanned, traces

from tiderank.store import steps
from tiderank.store.connection import PARTITIONS
from tiderank.store.histories import NewEvent
from tiderank.store.nodes import IncompatibleStoreError
from tiderank.store.streams import StreamGapError

NOTHING = np.zeros(PARTITIONS, np.int64)

# Small numbers make records full of zero bytes, where a search is likeliest to match out of step.
events = st.builds(
    NewEvent,
    user_id=st.sampled_from(["7", "007", "a}{b", "é\0"]),
    item=st.sampled_from([0, 1, 256]),
    type=st.integers(0, 1),
    time_us=st.sampled_from([0, 1, 256, 1_700_000_000_000_001]),
    event_id=st.sampled_from(["", "", "x", "y"]),
    details=st.none(),
)


def repeats(event, other):
    if event[:3] != other[:3]:
        return False
    if event.event_id:
        return event.event_id == other.event_id
    return event.time_us == other.time_us


def drain(store, positions, about=50):
    pages = []
    while (positions != (heads := store.streams.heads())).any():
        page, _, positions, _ = store.streams.read(positions, heads, about)
        pages += page.tolist()
    return pages


@given(st.lists(st.lists(events, max_size=12), max_size=6))
def test_histories_and_streams_match_a_plain_ledger(new_store, batches):
    store, ledger = new_store(), []
    for batch in batches:
        before = len(ledger)
        for event in sorted(batch, key=lambda event: event.time_us):
            if not any(repeats(event, other) for other in ledger):
                ledger.append(event)
        assert sum(store.histories.record(batch)) == len(ledger) - before

    users = {event.user_id for event in ledger}
    for user_id in users:
        own = sorted((e for e in ledger if e.user_id == user_id), key=lambda e: e.time_us)
        records = records_of(store, user_id)
        assert records[["item", "type", "time_us"]].tolist() == [e[1:4] for e in own]
    totals = store.totals()
    assert (totals.positions.sum(), totals.users) == (len(ledger), len(users))
    assert totals.by_type[1] == sum(event.type for event in ledger)
    assert sorted(drain(store, NOTHING)) == sorted(scanned(store, totals.positions)[0].tolist())


def test_concurrent_resends_count_once(store):
    batch = [NewEvent(f"user-{n % 40}", n, 0, n) for n in range(500)]
    with ThreadPoolExecutor(8) as pool:
        assert sum(map(sum, pool.map(store.histories.record, [batch] * 8))) == 500


def test_a_scan_and_the_stream_after_it_hold_each_event_once(store):
    store.histories.record(NewEvent(f"user-{n}", 1, 0, 50) for n in range(2000))
    cut = store.streams.heads()
    store.histories.record(NewEvent(f"user-{n}", 2, 0, n % 100) for n in range(1000, 3000))
    assert scanned(store, cut)[0]["item"].tolist() == [1] * 2000
    assert [item for _, item, _, _ in drain(store, cut)] == [2] * 2000


def test_streams_never_name_a_user(store):
    store.histories.record([NewEvent("someone@example.com", 1, 0, 1)])
    store.merges.merge("someone@example.com", "someone-else")
    assert traces(store, "stream") and not any(b"stream" in key for key in traces(store, "someone"))


@pytest.mark.parametrize("written_after", [0, 1])
def test_reading_from_before_a_trim_is_a_gap(store, written_after):
    store.histories.record([NewEvent("user", 1, 0, 1)])
    cut = store.streams.heads()
    store.streams.trim(cut)
    store.histories.record([NewEvent("user", 2, 0, 2)] * written_after)
    assert len(drain(store, cut)) == written_after
    with pytest.raises(StreamGapError):
        drain(store, NOTHING)


def test_streams_are_capped_and_histories_are_not(store, monkeypatch):
    monkeypatch.setattr(steps, "STREAM_CAP_EVENTS", 10)
    for n in range(300):
        store.histories.record([NewEvent("user", n, 0, n)])
    with pytest.raises(StreamGapError):
        drain(store, NOTHING)
    assert len(items_of(store, "user")) == 300


def test_a_sample_holds_whole_histories(store):
    assert store.user_histories.sample(5) == []
    store.histories.record(NewEvent(f"user-{n % 20}", n, 0, n) for n in range(60))
    assert [
        len(user_history.positives.items) for user_history in store.user_histories.sample(5)
    ] == [3] * 5


def test_memory_follows_the_events_stored(store):
    def bytes_after(count):
        store.histories.record(NewEvent(f"user-{n % 100}", n, 0, n, "id") for n in range(count))
        store.streams.trim(store.streams.heads())
        redis = redis_of(store)
        return sum(redis.memory_usage(key, 0) for key in redis.keys(store.connection.key("*", "*")))

    assert [bytes_after(count) < 100 * count for count in (2000, 20_000)] == [True, True]


def test_a_newer_format_is_refused(new_store, name):
    connection = new_store(name).connection
    connection.call("HSET", connection.state_key, "format", 99)
    with pytest.raises(IncompatibleStoreError, match="format 99"):
        new_store(name)


def test_a_read_goes_on_after_redis_has_closed_its_connection(store):
    store.histories.record([NewEvent("user", 5, 0, 1)])
    for _ in range(2):
        assert items_of(store, "user") == [5]
        own = store.connection.primaries()[0].call("CLIENT", "ID")
        assert redis_of(store).client_kill_filter(_id=own) == 1


def test_events_without_a_time_or_an_id_are_all_new(store):
    assert store.histories.record([NewEvent("user", 1, 0, None)] * 2) == [True, True]
    assert store.histories.record([NewEvent("user", 1, 0, None)]) == [True]


def test_an_event_stamped_ahead_counts_from_its_arrival_and_a_resend_is_a_duplicate(
    store, monkeypatch
):
    now_us = time.time_ns() // 1000
    ahead = NewEvent("user", 1, 0, now_us + 59 * 60 * 10**6)
    assert store.histories.record([ahead, ahead]) == [True, False]
    assert store.histories.record([NewEvent("user", 2, 0, None), ahead]) == [True, False]
    assert items_of(store, "user") == [1, 2]
    assert records_of(store, "user")["time_us"].max() <= time.time_ns() // 1000
    monkeypatch.setattr(time, "time_ns", lambda: (now_us + 7200 * 10**6) * 1000)
    assert store.histories.record([ahead]) == [False], "also once its time has passed"


def test_a_resend_to_a_worker_whose_clock_is_behind_is_a_duplicate(store, monkeypatch):
    event = NewEvent("user", 1, 0, (now := time.time_ns()) // 1000)
    assert store.histories.record([event]) == [True]
    monkeypatch.setattr(time, "time_ns", lambda: now - 10**9)
    assert store.histories.record([event]) == [False]
