import numpy as np
import torch
from devices import DEVICE
from hypothesis import given
from hypothesis import strategies as st
from planted import START

from tiderank.core.events import UNDATED, Events
from tiderank.ranking.trend import HALF_LIVES_SECONDS, log_counts
from tiderank.training.data.replay_buffer import ReplayBuffer, in_learning_order

times = st.just(UNDATED) | st.floats(START, START + 1e5)
rows = st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3), times), min_size=1, max_size=15)


def as_events(rows):
    return Events(*map(np.array, zip(*rows, strict=True)))


@given(st.lists(rows, min_size=1, max_size=4))
def test_the_past_of_every_event_matches_a_plain_recount(chunks):
    buffer, log = ReplayBuffer(DEVICE), [row for chunk in chunks for row in chunk]
    buffer.reserve_items(4)
    for chunk in chunks:
        buffer.add(as_events(chunk))

    trend = buffer.trend.at(*(torch.arange(n, device=DEVICE) for n in (len(log) + 1, 4))).cpu()
    for moment in range(len(log) + 1):
        clock = max((time for _, _, time in log[:moment]), default=0)
        counts = np.zeros((4, len(HALF_LIVES_SECONDS)))
        newest = {(user, item): time for user, item, time in sorted(log[:moment])}
        for (_, item), time in newest.items():  # A user counts once for an item.
            counts[item] += 0.5 ** ((clock - time) / HALF_LIVES_SECONDS)
        np.testing.assert_allclose(trend[moment], np.log1p(counts), atol=1e-5)
    levels = buffer.levels[:4].cpu().numpy()
    np.testing.assert_allclose(log_counts(levels, buffer.clock), trend[-1], atol=1e-5)

    owners, _, earlier = buffer.histories(
        buffer.users[: len(log)], buffer.depths[: len(log)]
    ).newest(3)
    for position, (user, item, _) in enumerate(log):
        own = [i for u, i, _ in log[:position] if u == user]
        assert buffer.previous[position] == max(
            (d for d, i in enumerate(own) if i == item), default=-1
        )
        expected = [p for p in reversed(range(position)) if log[p][0] == user][:3]
        assert earlier[owners == position].tolist() == expected


@given(rows, st.lists(st.tuples(st.integers(-3, 0), st.integers(1, 3)), max_size=4), rows)
def test_after_merges_it_is_as_if_the_events_had_always_been_the_users(before, pairs, after):
    pairs, merged, expected = [*dict(pairs).items()], ReplayBuffer(DEVICE), ReplayBuffer(DEVICE)
    merged.add(as_events(before))
    for some in (pairs[:1], pairs, pairs, [pair[::-1] for pair in pairs]):
        merged.merge_users(some)
    merged.add(as_events(after))
    expected.add(as_events([(dict(pairs).get(u, u), *rest) for u, *rest in before + after]))

    def contents(buffer):
        size, items = buffer.size, torch.arange(buffer.item_count, device=DEVICE)
        return [
            *(column[:size] for column in (buffer.depths, buffer.previous, buffer.weights)),
            *buffer.histories(buffer.users[:size], buffer.depths[:size]).newest(100),
            buffer.trend.at(torch.arange(size + 1, device=DEVICE), items),
            log_counts(buffer.levels[items].cpu().numpy(), buffer.clock),
        ]

    torch.testing.assert_close(contents(merged), contents(expected))


def test_a_backfill_counts_toward_popularity_and_not_toward_trend():
    buffer = ReplayBuffer(DEVICE)
    buffer.add(as_events([(1, 0, START)]))
    buffer.add(as_events([(user, 1, [START - 1e9, UNDATED][user % 2]) for user in range(100)]))
    counts = np.expm1(log_counts(buffer.levels[1].cpu().numpy(), buffer.clock))
    np.testing.assert_allclose(counts, [0, 0, 0, 0, 0, 0, 0, 100], atol=1e-3)


@given(rows)
def test_learning_order_is_by_time_and_keeps_each_users_ties_in_order(log):
    ordered = in_learning_order(as_events(log), np.random.default_rng(0))
    assert (np.diff(ordered.times) >= 0).all()
    for user in set(ordered.users):
        expected = [item for u, item, _ in sorted(log, key=lambda row: row[2]) if u == user]
        assert ordered.items[ordered.users == user].tolist() == expected
