"""What one user did in an experiment, and the sums over users that a report needs.

All figures are integers, so a user can be taken out of a sum exactly as they were put in.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from .experiment import SECOND_US, Experiment

MILLIONTHS = 10**6  # The unit of revenue.
_NEVER_US = 2**62
_MOST_VALUE = 1e15  # So that no sum of squares overflows a float.


class Exposure(NamedTuple):
    """The lists that one id has had. The earliest exposure sorts first."""

    first_us: int
    variant: int
    lists: int


class Outcome(NamedTuple):
    time_us: int
    kind: str  # "click", "purchase" or "refund"
    item: int
    value: float | None


class Sums(NamedTuple):
    clicks: int = 0
    purchases: int = 0
    refunds: int = 0
    revenue: int = 0
    unvalued: int = 0  # Purchases without a value.
    # Of each user's total, for the variance.
    clicks_squared: int = 0
    purchases_squared: int = 0
    revenue_squared: int = 0
    users: int = 0
    mixed_users: int = 0  # Those who had lists of several variants, under different ids.
    lists: int = 0

    def plus(self, other: Self, sign: int = 1) -> Self:
        return self._make([own + sign * more for own, more in zip(self, other, strict=True)])


class Tally(NamedTuple):
    variant: int
    is_mixed: int
    first_period: int
    periods: list[list[int]]  # Each is a period, and the first five fields of its `Sums`.

    def steps(self) -> Iterator[tuple[int, Sums]]:
        """By period, what this user adds to the running sums of their variant."""
        yield self.first_period, Sums(users=1, mixed_users=self.is_mixed)
        before = Sums()
        for period, *counts in self.periods:
            total = before.plus(Sums(*counts))
            total = Sums(*total[:5], total.clicks**2, total.purchases**2, total.revenue**2)
            yield period, total.plus(before, -1)
            before = total


def tally(
    experiment: Experiment, exposures: Sequence[Exposure], outcomes: Iterable[Outcome]
) -> Tally:
    """The exposures are those of a user and their merged visitors. Outcomes are oldest first.

    The first list decides the variant. A later one cannot, since logging in may be its effect.
    """
    first, end_us = min(exposures), experiment.ended_us or _NEVER_US
    periods: defaultdict[int, Sums] = defaultdict(Sums)
    paid: defaultdict[int, list[int]] = defaultdict(list)  # By item, what may yet be refunded.
    for time_us, kind, item, value in outcomes:
        # A time in whole seconds may be any moment of that second.
        is_early = time_us + (0 if time_us % SECOND_US else SECOND_US - 1) < first.first_us
        if is_early or (time_us >= end_us and not (kind == "refund" and paid[item])):
            continue
        revenue = round(MILLIONTHS * revenue_of(kind, value or 0))
        if kind == "click":
            step = Sums(clicks=1)
        elif kind == "purchase":
            paid[item].append(revenue)
            step = Sums(purchases=1, revenue=revenue, unvalued=int(value is None))
        else:
            last = paid[item].pop() if paid[item] else 0
            step = Sums(refunds=1, revenue=-last if value is None else revenue)
            if last + step.revenue > 0:
                paid[item].append(last + step.revenue)
        period = experiment.period_of(min(max(time_us, first.first_us), end_us))
        periods[period] = periods[period].plus(step)
    is_mixed = int(any(own.variant != first.variant for own in exposures))
    rows = [[period, *own[:5]] for period, own in periods.items()]
    return Tally(first.variant, is_mixed, experiment.period_of(first.first_us), rows)


def revenue_of(kind: str, value: float) -> float:
    """A refund takes money away, whichever sign it was sent with."""
    value = min(max(value, -_MOST_VALUE), _MOST_VALUE)
    return {"click": 0, "purchase": value, "refund": -abs(value)}[kind]
