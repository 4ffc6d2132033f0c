import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.store.histories import NewEvent
from tiderank.store.users import MergeRefusedError


class CrashError(Exception):
    pass


@contextlib.contextmanager
def crashing_after(store, commands):
    """The process dies once it has sent Redis that many commands outside pipelines."""
    redis, sent = store.connection.redis, itertools.count()
    send = redis.execute_command

    def send_or_die(*command, **options):
        if next(sent) >= commands:
            raise CrashError
        return send(*command, **options)

    redis.execute_command = send_or_die
    try:
        with contextlib.suppress(CrashError):
            yield
    finally:
        del redis.execute_command


def record(store, user_id, *items, event_type=0):
    return store.histories.record(NewEvent(user_id, item, event_type, item) for item in items)


def items_of(store, user_id):
    return store.histories.read([user_id])[0][0].records["item"].tolist()


def traces(store, text):
    """The keys that hold this text, in their name or their content."""
    redis = store.connection.redis
    readers = {
        b"hash": redis.hgetall,
        b"set": redis.smembers,
        b"zset": lambda key: redis.zrange(key, 0, -1),
    }
    keys = redis.keys(store.connection.key("*", "*"))
    return [key for key in keys if text in repr((key, readers.get(redis.type(key), str)(key)))]


ids = st.sampled_from(["ann", "bob", "cookie-1", "cookie-2"])


@given(
    st.lists(
        st.tuples(st.sampled_from(["record", "record", "merge", "delete"]), ids, ids), max_size=14
    )
)
def test_merges_and_deletions_match_a_plain_ledger(new_store, steps):
    store, owners, ledger = new_store(), {}, {}
    for item, (verb, first, second) in enumerate(steps):
        owner, other = owners.get(first, first), owners.get(second, second)
        if verb == "record":
            assert record(store, first, item, item) == [True, False]
            ledger.setdefault(owner, []).append(item)
        elif verb == "delete":
            store.users.delete(first)
            ledger.pop(owner, None)
            owners = {visitor: user for visitor, user in owners.items() if user != owner}
        elif owner == other:
            store.users.merge(first, second)
        elif first in owners or first in owners.values():
            with pytest.raises(MergeRefusedError):
                store.users.merge(first, second)
        else:
            store.users.merge(first, second)
            owners[first] = other
            ledger[other] = sorted(ledger.get(other, []) + ledger.pop(first, []))
        for user_id in (first, second):
            assert items_of(store, user_id) == ledger.get(owners.get(user_id, user_id), [])
    totals = store.histories.totals()
    assert (
        totals.by_type.total()
        == sum(map(len, ledger.values()))
        == len(store.histories.scan(totals.positions))
    )
    assert totals.users == sum(map(bool, ledger.values()))


@pytest.mark.parametrize("finisher", ["a retry", "the upkeep"])
@pytest.mark.parametrize("commands", range(10))
def test_a_merge_cut_short_anywhere_loses_nothing_and_is_finished(store, commands, finisher):
    record(store, "ann", 0)
    store.histories.record([NewEvent("cookie", 1, 0, 1, own_time=False)] * 2)
    record(store, "cookie", *range(2, 1200))
    with crashing_after(store, commands):
        store.users.merge("cookie", "ann")
    record(store, "cookie", 1200)
    assert set(items_of(store, "cookie")) >= set(range(1, 1201))
    was_redirected = store.histories.read(["cookie"])[0][0].user_id == "ann"
    if finisher == "the upkeep" and was_redirected:
        store.users.finish_merges()
    else:
        store.users.merge("cookie", "ann")
    assert items_of(store, "ann") == items_of(store, "cookie") == [0, 1, *range(1, 1201)]
    assert (store.histories.totals().users, store.histories.totals().by_type.total()) == (1, 1202)


@pytest.mark.parametrize("asked", ["ann", "cookie-1"])
@pytest.mark.parametrize("commands", range(7))
def test_a_deletion_cut_short_anywhere_leaves_no_trace_once_repeated(store, commands, asked):
    for user_id in ("ann", "cookie-1", "cookie-2", "bob"):
        record(store, user_id, 1)
        record(store, user_id, 2, event_type=store.types.impression)
    store.users.merge("cookie-1", "ann")
    with crashing_after(store, 4):
        store.users.merge("cookie-2", "ann")
    assert traces(store, "ann") and traces(store, "cookie")
    with crashing_after(store, commands):
        store.users.delete(asked)
    store.users.delete(asked)
    store.users.finish_merges()
    assert traces(store, "ann") + traces(store, "cookie") == []
    assert items_of(store, "bob") == [1, 2]


def test_a_merge_that_a_deletion_overtakes_does_not_bring_the_user_back(store, monkeypatch):
    record(store, "cookie", 1)
    add = store.histories._add

    def delete_first(*arguments):
        store.users.delete("ann")
        return add(*arguments)

    monkeypatch.setattr(store.histories, "_add", delete_first)
    store.users.merge("cookie", "ann")
    assert traces(store, "ann") + traces(store, "cookie") == []


def test_a_deletion_that_a_merge_overtakes_leaves_no_alias(store, monkeypatch):
    record(store, "cookie", 1)
    step = store.users._step

    def merge_first(name, *arguments):
        if name == "delete":
            store.users.merge("cookie", "ann")
        return step(name, *arguments)

    monkeypatch.setattr(store.users, "_step", merge_first)
    store.users.delete("ann")
    assert traces(store, "ann") + traces(store, "cookie") == []


def test_events_that_race_a_merge_all_reach_the_user_once(store):
    with ThreadPoolExecutor(4) as pool:
        for turn in range(20):
            visitor, user = f"cookie-{turn}", f"user-{turn}"
            jobs = [pool.submit(record, store, visitor, n) for n in range(5)]
            jobs += [pool.submit(store.users.merge, visitor, user) for _ in range(2)]
            jobs += [pool.submit(record, store, visitor, n) for n in range(10)]
            for job in jobs:
                job.result()
            assert items_of(store, user) == list(range(10))


def test_merges_that_race_in_opposite_directions_form_no_cycle(store):
    def merge(pair):
        with contextlib.suppress(MergeRefusedError):
            store.users.merge(*pair)

    with ThreadPoolExecutor(2) as pool:
        for turn in range(30):
            pair = f"a-{turn}", f"b-{turn}"
            record(store, pair[0], 1)
            record(store, pair[1], 2)
            list(pool.map(merge, [pair, pair[::-1]]))
            assert [items_of(store, user_id) for user_id in pair] in ([[1], [2]], [[1, 2], [1, 2]])


def test_old_impressions_are_dropped_and_nothing_else_is(store):
    now, impression, day = time.time(), store.types.impression, 86_400
    events = [
        ("ann", 1, impression, 9),
        ("ann", 2, 0, 9),
        ("ann", 3, impression, 1),
        ("bob", 4, impression, 9),
    ]
    store.histories.record(NewEvent(*event, int((now - age * day) * 1e6)) for *event, age in events)
    assert store.users.expire_impressions(7 * day) == 0, "they have only just arrived"
    for key in store.connection.redis.keys(store.connection.key("*", "impressed")):
        for user_id in store.connection.redis.zrange(key, 0, -1):
            store.connection.redis.zincrby(key, -9 * day, user_id)
    assert [store.users.expire_impressions(7 * day) for _ in "12"] == [2, 0]
    assert (items_of(store, "ann"), traces(store, "bob")) == ([2, 3], [])
    assert store.histories.totals().by_type == {0: 1, impression: 1}
    assert store.users.expire_impressions(day / 2) == 1
    assert items_of(store, "ann") == [2]
