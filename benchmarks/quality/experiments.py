"""How often a report shows a false winner, and how many users it needs to find a true one.

Each test is looked at once a day for 30 days, through the report's own `compare`.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pyarrow import csv

from benchmarks.common import datasets
from tiderank.experiments.inference import Group, compare

DAYS = 30

Values = Callable[[np.random.Generator, int], np.ndarray]
ORDER_VALUES: dict[str, Values] = {
    "log-normal, sigma 1": lambda rng, count: rng.lognormal(3.5, 1, count),
    "log-normal, sigma 2": lambda rng, count: rng.lognormal(3.5, 2, count),
    "Pareto, index 1.5": lambda rng, count: 10 * (1 + rng.pareto(1.5, count)),
}


class Shop(NamedTuple):
    values: Values
    buying_share: float = 0.05
    refunded_share: float = 0.05


def daily_groups(shop: Shop, users: int, uplift: float, rng: np.random.Generator) -> list[Group]:
    """Users arrive evenly. A buyer orders on their first day, and half of the time again later."""
    arrivals = rng.multinomial(users, np.full(DAYS, 1 / DAYS))
    first_days = np.repeat(
        np.arange(DAYS), rng.binomial(arrivals, shop.buying_share * (1 + uplift))
    )
    buyers = np.repeat(np.arange(len(first_days)), rng.geometric(0.5, len(first_days)))
    is_repeat = np.diff(buyers, prepend=-1) == 0
    days = first_days[buyers] + is_repeat * rng.integers(0, DAYS, len(buyers))
    values = shop.values(rng, len(buyers))
    revenue = np.zeros((len(first_days), 2 * DAYS + 7))
    np.add.at(revenue, (buyers, days), values)
    is_refunded = rng.random(len(buyers)) < shop.refunded_share
    np.add.at(revenue, (buyers, days + 7), -values * is_refunded)
    return cumulative_groups(arrivals, revenue[:, :DAYS])


def cumulative_groups(arrivals: np.ndarray, revenue: np.ndarray) -> list[Group]:
    """From the new users of each day, and a row of daily revenue for each who has any."""
    totals = revenue.cumsum(axis=1)
    columns = arrivals.cumsum(), totals.sum(axis=0), np.square(totals).sum(axis=0)
    return [Group(*day) for day in zip(*(own.tolist() for own in columns), strict=True)]


def ever_outside(control: list[Group], other: list[Group], uplift: float) -> tuple[bool, bool]:
    """Whether any day's interval missed the true uplift, and whether any showed a gain."""
    looks = [*filter(None, map(compare, control, other))]
    return any(not own.low <= uplift <= own.high for own in looks), any(c.low > 0 for c in looks)


def rates(
    shop: Shop, users: int, uplift: float, runs: int, share: float = 0.5, seed: int = 0
) -> tuple[float, float]:
    """The share of the runs for each answer of `ever_outside`."""
    rng, outcomes = np.random.default_rng(seed), []
    for _ in range(runs):
        others = rng.binomial(users, share)
        groups = daily_groups(shop, users - others, 0, rng), daily_groups(shop, others, uplift, rng)
        outcomes.append(ever_outside(*groups, uplift))
    missed, found = np.mean(outcomes, axis=0).tolist()
    return missed, found


def users_to_find(shop: Shop, uplift: float, runs: int) -> int:
    """The fewest, in steps of a tenth, with which 80% of the runs show a gain."""
    users = 2000 / uplift**2 * 0.05 / shop.buying_share
    while rates(shop, round(users), uplift, runs)[1] < 0.8:
        users *= 1.1
    return round(round(users), -3)


def real_false_winners(runs: int, share: float) -> float:
    """Random splits of Online Retail's customers over random 30 days, returns included."""
    table = csv.read_csv(datasets.folder() / "online-retail/invoices.csv.gz").drop_null()
    names = "CustomerID", "InvoiceDate", "Quantity", "UnitPrice"
    customers, seconds, quantities, prices = (table[name].to_numpy() for name in names)
    all_days, rng, winners = (seconds - seconds.min()) // 86_400, np.random.default_rng(0), 0
    for _ in range(runs):
        days = all_days - rng.integers(all_days.max() - DAYS)
        is_within = (days >= 0) & (days < DAYS)
        _, firsts, users = np.unique(customers[is_within], return_index=True, return_inverse=True)
        revenue, first_days = np.zeros((len(firsts), DAYS)), days[is_within][firsts]
        np.add.at(revenue, (users, days[is_within]), (quantities * prices)[is_within])
        is_other = rng.random(len(firsts)) < share
        groups = (
            cumulative_groups(np.bincount(first_days[own], minlength=DAYS), revenue[own])
            for own in (~is_other, is_other)
        )
        winners += ever_outside(*groups, uplift=0)[0]
    return winners / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    sizes, shares = (2000, 20_000, 200_000), (0.5, 0.9, 0.1)
    print(f"A/A tests that ever show a winner, at worst over shares of {shares}:")
    for name, values in ORDER_VALUES.items():
        worst = (max(rates(Shop(values), n, 0, runs, s)[0] for s in shares) for n in sizes)
        print(
            f"  {name}:", *(f"{r:.1%} of {n:,} users;" for r, n in zip(worst, sizes, strict=True))
        )
    print(f"  Online Retail: {max(real_false_winners(runs, s) for s in shares):.1%}")
    usual = next(iter(ORDER_VALUES.values()))
    missed = rates(Shop(usual), 200_000, 0.1, runs)[0]
    print(f"Intervals that ever miss a true uplift of 10%, with 200,000 users: {missed:.1%}")
    print("Users in both groups together that it takes to find an uplift 80% of the time:")
    for buying_share in (0.02, 0.05, 0.2):
        needed = [users_to_find(Shop(usual, buying_share), u, runs // 2) for u in (0.05, 0.1)]
        print(f"  if {buying_share:.0%} buy: {needed[0]:,} for 5%, and {needed[1]:,} for 10%")


if __name__ == "__main__":
    main()
