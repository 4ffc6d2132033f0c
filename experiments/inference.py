"""Statistics that stay valid however often they are looked at. See docs/experiments.md."""

import math
from collections.abc import Sequence
from typing import NamedTuple

ERROR_RATE = 0.05
_LIKELY_UPLIFT = 0.1  # The scale of the mixture. Intervals are tightest for uplifts of about this.
_MISFIT_ERROR_RATE, _MISFIT_PRIOR_USERS = 0.01, 100


class Group(NamedTuple):
    users: int
    total: float
    squares: float  # The sum of the squares of the users' own totals.

    @property
    def spread(self) -> float:
        """The sum of squared deviations from the mean, which estimates the total's variance."""
        return max(self.squares - self.total**2 / self.users, 0)


class Comparison(NamedTuple):
    uplift: float
    low: float
    high: float

    @property
    def is_decided(self) -> bool:
        return not self.low <= 0 <= self.high


def compare(control: Group, other: Group, error_rate: float = ERROR_RATE) -> Comparison | None:
    """The other's mean over the control's, less 1, with an asymptotic confidence sequence.

    The interval is Wilson's, for the other's share of the joint total, so it suits rare purchases
    and a total of 0. Its width comes from Robbins's normal mixture boundary.
    """
    if control.total <= 0 or not other.users:
        return None
    ratio, user_ratio = max(other.total, 0) / control.total, other.users / control.users
    both = Group._make(map(sum, zip(control, other, strict=True)))
    # Pooled, a small group that has had no large order yet does not look steady. Unpooled, one
    # that has had such an order does not look sure to have more.
    unpooled = control.spread * ratio + other.spread / ratio if ratio else 0
    mean = control.total * (1 + ratio) / both.users
    spread = max(both.spread, unpooled) + mean**2  # A few users who all did alike prove little.
    information = mean**2 * control.users * other.users / spread  # 1 / the log ratio's variance.
    slack = _boundary(information, error_rate) ** 2 * spread / control.total**2
    # The bounds are the two roots x of (ratio - x)² = slack · x.
    high = ratio + slack / 2 + math.sqrt(slack * (ratio + slack / 4))
    uplift = other.total / control.total / user_ratio - 1
    return Comparison(uplift, min(ratio**2 / high / user_ratio - 1, uplift), high / user_ratio - 1)


def sizes_fit(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Lindon and Malek's sequential test for a sample ratio mismatch."""
    groups = [(n, share / sum(shares)) for n, share in zip(users, shares, strict=True) if share]
    prior, total = _MISFIT_PRIOR_USERS, sum(count for count, _ in groups)
    evidence = math.lgamma(prior) - math.lgamma(prior + total)
    for count, share in groups:
        evidence += math.lgamma(prior * share + count) - math.lgamma(prior * share)
        evidence -= count * math.log(share)
    return evidence < -math.log(_MISFIT_ERROR_RATE)


def _boundary(information: float, error_rate: float) -> float:
    """In standard errors. A test that is looked at only once would take 1.96."""
    precision = _LIKELY_UPLIFT**2 * information
    return math.sqrt((1 + 1 / precision) * math.log((1 + precision) / error_rate**2))
