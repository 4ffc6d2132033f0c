import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import (
    before_each_round_trip,
    crashing_after,
    items_of,
    record,
    redis_of,
    scanned,
    seen_by,
    traces,
)

from tiderank.core.user_history import Seen
from tiderank.store.histories import NewEvent
from tiderank.store.merges import MergeRefusedError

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
            store.deletions.delete_user(first)
            ledger.pop(owner, None)
            owners = {visitor: user for visitor, user in owners.items() if user != owner}
        elif owner == other:
            store.merges.merge(first, second)
        elif first in owners or first in owners.values():
            with pytest.raises(MergeRefusedError):
                store.merges.merge(first, second)
        else:
            store.merges.merge(first, second)
            owners[first] = other
            ledger[other] = sorted(ledger.get(other, []) + ledger.pop(first, []))
        for user_id in (first, second):
            assert items_of(store, user_id) == ledger.get(owners.get(user_id, user_id), [])
    totals = store.totals()
    assert (
        totals.by_type.total()
        == sum(map(len, ledger.values()))
        == len(scanned(store, totals.positions)[0])
    )
    assert totals.users == sum(map(bool, ledger.values()))


@pytest.mark.parametrize("finisher", ["a retry", "the upkeep"])
@pytest.mark.parametrize("commands", range(19))
def test_a_merge_cut_short_anywhere_loses_nothing_and_is_finished(store, commands, finisher):
    record(store, "ann", 0)
    store.histories.record(NewEvent("cookie", 1, 0, 1, event_id) for event_id in "ab")
    record(store, "cookie", *range(2, 1200))
    with crashing_after(store, commands):
        store.merges.merge("cookie", "ann")
    was_redirected = 0 in seen_by(store, "cookie", Seen())
    assert seen_by(store, "cookie", Seen()) >= set(range(1, 1200))
    record(store, "ann" if was_redirected else "cookie", 1200)
    if finisher == "the upkeep" and was_redirected:
        store.merges.finish_all()
    else:
        store.merges.merge("cookie", "ann")
    assert items_of(store, "ann") == items_of(store, "cookie") == [0, 1, *range(1, 1201)]
    assert (store.totals().users, store.totals().by_type.total()) == (1, 1202)


@pytest.mark.parametrize("asked", ["ann", "cookie-1"])
@pytest.mark.parametrize("commands", range(10))
def test_a_deletion_cut_short_anywhere_leaves_no_trace_once_repeated(store, commands, asked):
    for user_id in ("ann", "cookie-1", "cookie-2", "bob"):
        record(store, user_id, 1)
        record(store, user_id, 2, event_type=store.types.known.numbers["impression"])
    store.merges.merge("cookie-1", "ann")
    with crashing_after(store, 4):
        store.merges.merge("cookie-2", "ann")
    assert traces(store, "ann") and traces(store, "cookie")
    with crashing_after(store, commands):
        store.deletions.delete_user(asked)
    store.deletions.delete_user(asked)
    store.merges.finish_all()
    assert traces(store, "ann") + traces(store, "cookie") == []
    assert items_of(store, "bob") == [1, 2]


@pytest.mark.parametrize("moment", range(12))
@pytest.mark.parametrize("first", ["merge", "delete"])
def test_a_merge_and_a_deletion_that_cross_end_as_if_one_came_first(store, first, moment):
    record(store, "ann", 0)
    record(store, "cookie", *range(1, 300))
    jobs = {
        "merge": lambda: store.merges.merge("cookie", "ann"),
        "delete": lambda: store.deletions.delete_user("ann"),
    }
    started = jobs.pop(first)
    with before_each_round_trip(store, lambda number: number == moment and jobs.popitem()[1]()):
        started()
    for job in jobs.values():
        job()
    if items_of(store, "ann"):  # The deletion came first.
        assert items_of(store, "ann") == items_of(store, "cookie") == [*range(1, 300)]
    else:
        assert traces(store, "ann") + traces(store, "cookie") == []


def test_events_that_race_a_merge_all_reach_the_user_once(store):
    with ThreadPoolExecutor(4) as pool:
        for turn in range(20):
            visitor, user = f"cookie-{turn}", f"user-{turn}"
            jobs = [pool.submit(record, store, visitor, n) for n in range(5)]
            jobs += [pool.submit(store.merges.merge, visitor, user) for _ in range(2)]
            jobs += [pool.submit(record, store, visitor, n) for n in range(10)]
            for job in jobs:
                job.result()
            assert items_of(store, user) == list(range(10))


def test_merges_that_race_in_opposite_directions_form_no_cycle(store):
    def merge(pair):
        with contextlib.suppress(MergeRefusedError):
            store.merges.merge(*pair)

    with ThreadPoolExecutor(2) as pool:
        for turn in range(30):
            pair = f"a-{turn}", f"b-{turn}"
            record(store, pair[0], 1)
            record(store, pair[1], 2)
            list(pool.map(merge, [pair, pair[::-1]]))
            assert [items_of(store, user_id) for user_id in pair] in ([[1], [2]], [[1, 2], [1, 2]])


def test_old_impressions_are_dropped_and_nothing_else_is(store):
    now, impression, day = time.time(), store.types.known.numbers["impression"], 86_400
    events = [
        ("ann", 1, impression, 9),
        ("ann", 2, 0, 9),
        ("ann", 3, impression, 1),
        ("bob", 4, impression, 9),
    ]
    store.histories.record(NewEvent(*event, int((now - age * day) * 1e6)) for *event, age in events)
    assert store.deletions.expire_impressions(7 * day) == 0, "they have only just arrived"
    for key in redis_of(store).keys(store.connection.key("*", "impressed")):
        for user_id in redis_of(store).zrange(key, 0, -1):
            redis_of(store).zincrby(key, -9 * day, user_id)
    assert [store.deletions.expire_impressions(7 * day) for _ in "12"] == [2, 0]
    assert (items_of(store, "ann"), traces(store, "bob")) == ([2, 3], [])
    assert store.totals().by_type == {0: 1, impression: 1}
    assert store.deletions.expire_impressions(day / 2) == 1
    assert items_of(store, "ann") == [2]


def test_a_list_reads_each_event_once_at_every_step_of_a_merge(store):
    def look(_):
        (read,), _ = store.user_histories.read(["cookie"], [()])
        assert read.positives.items.tolist() == [1, 2, 3]

    record(store, "cookie", 1, 2, 3)
    with before_each_round_trip(store, look):
        store.merges.merge("cookie", "ann")


@pytest.mark.parametrize("round_trips", range(7))
def test_a_deletion_that_was_cut_short_loses_nothing_of_a_later_merge(store, round_trips):
    record(store, "cookie", 1)
    store.merges.merge("cookie", "ann")
    with crashing_after(store, round_trips):
        store.deletions.delete_user("ann")
    record(store, "cookie", 2)
    store.merges.merge("cookie", "ann")
    assert 2 in items_of(store, "ann")


def test_a_user_who_lost_a_race_for_a_visitor_can_still_be_merged(store):
    def steal(round_trip):
        if round_trip == 1:
            store.merges.merge("cookie", "bob")

    with before_each_round_trip(store, steal), pytest.raises(MergeRefusedError):
        store.merges.merge("cookie", "ann")
    record(store, "ann", 1)
    store.merges.merge("ann", "cat")
    assert items_of(store, "cat") == [1]
