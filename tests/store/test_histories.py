from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.store import histories
from tiderank.store.connection import PARTITIONS, IncompatibleStoreError
from tiderank.store.histories import NewEvent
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
    own_time=st.booleans(),
)


def repeats(event, other):
    if event[:3] != other[:3]:
        return False
    if event.event_id:
        return event.event_id == other.event_id
    return event.own_time and event.time_us == other.time_us


def drain(store, positions, about=50):
    pages = []
    while (positions != (heads := store.streams.heads())).any():
        page, positions = store.streams.read(positions, heads, about)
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
        ((_, records),), _ = store.histories.read([user_id])
        assert records[["item", "type", "time_us"]].tolist() == [e[1:4] for e in own]
    totals = store.histories.totals()
    assert (totals.positions.sum(), totals.users) == (len(ledger), len(users))
    assert totals.by_type[1] == sum(event.type for event in ledger)
    assert sorted(drain(store, NOTHING)) == sorted(store.histories.scan(totals.positions).tolist())


def test_concurrent_resends_count_once(store):
    batch = [NewEvent(f"user-{n % 40}", n, 0, n) for n in range(500)]
    with ThreadPoolExecutor(8) as pool:
        assert sum(map(sum, pool.map(store.histories.record, [batch] * 8))) == 500


def test_a_scan_and_the_stream_after_it_hold_each_event_once(store):
    store.histories.record(NewEvent(f"user-{n}", 1, 0, 50) for n in range(2000))
    cut = store.streams.heads()
    store.histories.record(NewEvent(f"user-{n}", 2, 0, n % 100) for n in range(1000, 3000))
    assert store.histories.scan(cut)["item"].tolist() == [1] * 2000
    assert [item for _, item, _, _ in drain(store, cut)] == [2] * 2000


def test_streams_never_name_a_user(store):
    store.histories.record([NewEvent("someone@example.com", 1, 0, 1)])
    keys = [store.connection.key(partition, "stream") for partition in range(PARTITIONS)]
    (entry,) = (entry for key in keys for entry in store.connection.redis.xrange(key))
    assert "someone" not in repr(entry)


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
    monkeypatch.setattr(histories, "STREAM_CAP_EVENTS", 10)
    for n in range(300):
        store.histories.record([NewEvent("user", n, 0, n)])
    with pytest.raises(StreamGapError):
        drain(store, NOTHING)
    assert len(store.histories.read(["user"])[0][0].records) == 300


def test_a_sample_holds_whole_histories(store):
    assert store.histories.sample(5) == []
    store.histories.record(NewEvent(f"user-{n % 20}", n, 0, n) for n in range(60))
    assert [len(records) for records in store.histories.sample(5)] == [3] * 5


def test_memory_follows_the_events_stored(store):
    def bytes_after(count):
        store.histories.record(NewEvent(f"user-{n % 100}", n, 0, n, "id") for n in range(count))
        store.streams.trim(store.streams.heads())
        redis = store.connection.redis
        return sum(redis.memory_usage(key, 0) for key in redis.keys(store.connection.key("*", "*")))

    assert [bytes_after(count) < 100 * count for count in (2000, 20_000)] == [True, True]


def test_a_newer_format_is_refused(new_store, name):
    connection = new_store(name).connection
    connection.redis.hset(connection.state_key, "format", 99)
    with pytest.raises(IncompatibleStoreError, match="format 99"):
        new_store(name)


def test_a_read_goes_on_after_redis_has_closed_its_connection(store):
    store.histories.record([NewEvent("user", 5, 0, 1)])
    for _ in range(2):
        ((_, records),), _ = store.histories.read(["user"])
        assert records["item"].tolist() == [5]
        (line,) = store.connection._idle
        line.send_command("CLIENT", "ID")
        assert store.connection.redis.client_kill_filter(_id=line.read_response()) == 1
