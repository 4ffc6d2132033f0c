"""Seeded simulations of tests that are looked at daily for 30 days."""

import numpy as np
import pytest

from benchmarks.quality.experiments import DAYS, ORDER_VALUES, Shop, daily_groups, rates
from tiderank.experiments.inference import Comparison, Group, compare, sizes_fit
from tiderank.experiments.report import verdict

USUAL = Shop(ORDER_VALUES["log-normal, sigma 1"])


@pytest.mark.parametrize("share", [0.5, 0.9, 0.05])
@pytest.mark.parametrize("values", ORDER_VALUES)
def test_at_most_one_a_a_test_in_twenty_ever_shows_a_winner(values, share):
    assert rates(Shop(ORDER_VALUES[values]), 50_000, 0, runs=300, share=share)[0] <= 0.05


def test_the_usual_interval_would_fail_those_simulations():
    rng, winners = np.random.default_rng(0), 0
    for _ in range(300):
        days = zip(*(daily_groups(USUAL, 25_000, 0, rng) for _ in range(2)), strict=True)
        winners += any(
            (a.total / a.users - b.total / b.users) ** 2
            > 1.96**2 * (a.spread / a.users**2 + b.spread / b.users**2)
            for a, b in days
        )
    assert winners / 300 > 0.15


@pytest.mark.parametrize(("uplift", "users"), [(0.1, 400_000), (1, 20_000)])
def test_a_true_uplift_is_found_and_stays_inside_its_interval(uplift, users):
    missed, found = rates(USUAL, users, uplift, runs=60)
    assert missed <= 0.05
    assert found >= 0.8


def test_swapping_the_groups_gives_the_same_answer():
    small, large = Group(1000, 5000, 400_000), Group(9000, 30_000, 2_000_000)
    one, other = compare(small, large), compare(large, small)
    assert [1 + own for own in one] == pytest.approx(
        [1 / (1 + own) for own in (other.uplift, other.high, other.low)]
    )


def test_one_huge_order_or_a_few_equal_ones_decide_nothing():
    assert not compare(Group(9900, 50_000, 3e6), Group(100, 1e6, 1e12)).is_decided
    assert not compare(Group(3, 30, 300), Group(3, 60, 1200)).is_decided
    uplift, low, high = compare(Group(1000, 5000, 4e5), Group(1000, -50, 2500))
    assert low <= uplift < -1 < high
    assert compare(Group(1000, 0, 0), Group(1000, 50, 2500)) is None


def test_groups_that_follow_their_shares_are_rarely_warned_about():
    rng, shares = np.random.default_rng(0), [0.7, 0.2, 0.1]
    runs = rng.multinomial(2000, shares, (1000, DAYS)).cumsum(axis=1).tolist()
    assert np.mean([not all(sizes_fit(day, shares) for day in days) for days in runs]) <= 0.01
    assert not sizes_fit([50_000, 48_500], [0.5, 0.5])
    assert sizes_fit([10, 0], [1, 0])


@pytest.mark.parametrize(
    ("comparison", "said"),
    [
        ((0.041, 0.012, 0.07), "4.1% more revenue per user (1.2% to 7.0%)"),
        ((-0.041, -0.07, -0.012), "4.1% less revenue per user (1.2% to 7.0%)"),
        ((0.01, -0.02, 0.04), "too early to tell (from 2.0% less to 4.0% more revenue per user)"),
        ((0.5, -0.9, 20), "too early to tell"),
    ],
)
def test_the_sentence(comparison, said):
    assert verdict(Comparison(*comparison), "revenue", has_ended=False) == said
