import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from planted import START

from tiderank.ranking.events import UNDATED, Events
from tiderank.ranking.trend import HALF_LIVES_SECONDS, log_counts
from tiderank.training.memory import Memory, in_learning_order

times = st.just(UNDATED) | st.floats(START, START + 1e5)
rows = st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3), times), min_size=1, max_size=15)


def as_events(rows):
    return Events(*map(np.array, zip(*rows, strict=True)))


@given(st.lists(rows, min_size=1, max_size=4))
def test_the_past_of_every_event_matches_a_plain_recount(chunks):
    memory, log = Memory(), [row for chunk in chunks for row in chunk]
    memory.reserve_items(4)
    for chunk in chunks:
        memory.add(as_events(chunk))

    trend = memory.trend_at(np.arange(len(log) + 1), np.arange(4))
    for moment in range(len(log) + 1):
        clock = max((time for _, _, time in log[:moment]), default=0)
        counts = np.zeros((4, len(HALF_LIVES_SECONDS)))
        for _, item, time in log[:moment]:
            counts[item] += 0.5 ** ((clock - time) / HALF_LIVES_SECONDS)
        np.testing.assert_allclose(trend[moment], np.log1p(counts), atol=1e-5)
    np.testing.assert_allclose(log_counts(memory.levels[:4], memory.clock), trend[-1], atol=1e-5)

    owners, _, earlier = memory.histories(memory.users[: len(log)], memory.depths[: len(log)], 3)
    for position, (user, _, _) in enumerate(log):
        expected = [p for p in reversed(range(position)) if log[p][0] == user][:3]
        assert earlier[owners == position].tolist() == expected


def test_a_backfill_counts_toward_popularity_and_not_toward_trend():
    memory = Memory()
    memory.add(as_events([(1, 0, START)]))
    memory.add(as_events([(2, 1, START - 1e9), (3, 1, UNDATED)] * 50))
    counts = np.expm1(log_counts(memory.levels[1], memory.clock))
    np.testing.assert_allclose(counts, [0, 0, 0, 0, 0, 0, 0, 100], atol=1e-3)


@given(rows)
def test_learning_order_is_by_time_and_keeps_each_users_ties_in_order(log):
    ordered = in_learning_order(as_events(log), np.random.default_rng(0))
    assert (np.diff(ordered.times) >= 0).all()
    for user in set(ordered.users):
        expected = [item for u, item, _ in sorted(log, key=lambda row: row[2]) if u == user]
        assert ordered.items[ordered.users == user].tolist() == expected
