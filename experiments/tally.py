"""What one user did in an experiment, and the sums over users that a report needs.

All figures are integers, so a user can be taken out of a sum exactly as they were put in.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from ..core.event_types import OUTCOMES
from .experiment import Experiment

MILLIONTHS = 10**6  # The unit of revenue.
_MOST_VALUE = 1e15  # So that no sum of squares overflows a float.


class Exposure(NamedTuple):
    """The lists that one id has had. The earliest exposure sorts first."""

    first_us: int
    variant: int
    lists: int


class Outcome(NamedTuple):
    time_us: int
    kind: str  # One of OUTCOMES.
    item: int
    value: float | None


class Sums(NamedTuple):
    users: int = 0
    lists: int = 0
    clicks: int = 0
    purchases: int = 0
    refunds: int = 0
    revenue: int = 0
    # Of each user's total, for the variance.
    clicks_squared: int = 0
    purchases_squared: int = 0
    revenue_squared: int = 0

    def plus(self, other: Self, sign: int = 1) -> Self:
        return self._make([own + sign * more for own, more in zip(self, other, strict=True)])


class Tally(NamedTuple):
    variant: int
    first_period: int
    lists: int
    periods: list[list[int]]  # Each is a period, and its clicks, purchases, refunds and revenue.

    def steps(self) -> Iterator[tuple[int, Sums]]:
        """By period, what this user adds to the running sums of their variant."""
        yield self.first_period, Sums(users=1, lists=self.lists)
        before = Sums()
        for period, *counts in self.periods:
            total = before.plus(Sums(0, 0, *counts))
            total = Sums(*total[:6], total.clicks**2, total.purchases**2, total.revenue**2)
            yield period, total.plus(before, -1)
            before = total


def tally(
    experiment: Experiment, exposures: Sequence[Exposure], outcomes: Iterable[Outcome]
) -> Tally:
    """The exposures are those of a user and their merged visitors. Outcomes are oldest first.

    The first list decides the variant. A later one cannot, since logging in may be its effect.
    """
    first = min(exposures)
    periods: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    paid: defaultdict[int, list[int]] = defaultdict(list)
    for time_us, kind, item, value in outcomes:
        if time_us < first.first_us or 0 < experiment.ended_us <= time_us:
            continue
        revenue = round(MILLIONTHS * revenue_of(kind, value or 0))
        if kind == "purchase":
            paid[item].append(revenue)
        elif kind == "refund" and value is None and paid[item]:
            revenue = -paid[item].pop()
        counts = periods[experiment.period_of(time_us)]
        counts[OUTCOMES.index(kind)] += 1
        counts[-1] += revenue
    lists, rows = sum(own.lists for own in exposures), [[p, *own] for p, own in periods.items()]
    return Tally(first.variant, experiment.period_of(first.first_us), lists, rows)


def revenue_of(kind: str, value: float) -> float:
    """A refund takes money away, whichever sign it was sent with."""
    value = min(max(value, -_MOST_VALUE), _MOST_VALUE)
    return {"click": 0, "purchase": value, "refund": -abs(value)}[kind]
