"""Turns an experiment's sums into comparisons, and says them in words."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Literal, NamedTuple, get_args

from .experiment import HOUR_US, Experiment
from .inference import ERROR_RATE, Comparison, Group, compare, sizes_fit
from .tally import Sums

Measure = Literal["revenue", "purchases", "clicks"]
MEASURES: tuple[Measure, ...] = get_args(Measure)

_WIDEST_SAID = 1  # An interval that reaches to twice as much says nothing yet.
_MIXED_SHARE = 0.02  # Of the users. Those who log in may do most of the buying.


class Look(NamedTuple):
    time_us: int
    users: int
    comparison: Comparison | None


class VariantResult(NamedTuple):
    sums: Sums
    comparisons: Mapping[Measure, Comparison | None]
    summary: str = ""
    looks: Sequence[Look] = ()


class Result(NamedTuple):
    measure: Measure
    variants: list[VariantResult]
    summary: str
    warnings: list[str]


def result(experiment: Experiment, steps: Mapping[tuple[int, int], Sums], now_us: int) -> Result:
    """`steps` is what each variant gained in each period. Period 0 has its lists."""
    end_us, count = experiment.ended_us or now_us, len(experiment.variants)
    periods = sorted({period for _, period in steps} | {0, experiment.period_of(end_us)})
    times = [min(experiment.started_us + period * HOUR_US, end_us) for period in periods]
    control, *others = running = [
        [*accumulate((steps.get((variant, period), Sums()) for period in periods), Sums.plus)]
        for variant in range(count)
    ]
    totals = [sums[-1] for sums in running]
    measure: Measure = _measure(reduce(Sums.plus, totals))

    def compared(first: Sums, own: Sums, measure: Measure) -> Comparison | None:
        return compare(_group(first, measure), _group(own, measure), ERROR_RATE / (count - 1))

    variants = [VariantResult(totals[0], dict.fromkeys(MEASURES, Comparison(0, 0, 0)))]
    for variant, sums in zip(experiment.variants[1:], others, strict=True):
        looks = [
            Look(time_us, own.users, compared(first, own, measure))
            for time_us, first, own in zip(times, control, sums, strict=True)
        ]
        comparisons: dict[Measure, Comparison | None]
        comparisons = {m: compared(totals[0], sums[-1], m) for m in MEASURES}
        summary = verdict(comparisons[measure], measure, bool(experiment.ended_us))
        if not (variant.share and experiment.variants[0].share):
            summary = "nothing to compare, since one has no share of the users"
        elif not comparisons[measure]:
            reverse = compared(sums[-1], totals[0], measure)
            if reverse and reverse.is_decided:
                summary = f"more {measure} per user, where the other has none"
        variants.append(VariantResult(sums[-1], comparisons, summary, looks[1:]))
    warnings = _warnings(experiment, totals, measure)
    return Result(measure, variants, _summary(experiment, variants), warnings)


def verdict(comparison: Comparison | None, measure: Measure, has_ended: bool) -> str:
    less = "less" if measure == "revenue" else "fewer"
    undecided = "no clear difference" if has_ended else "too early to tell"
    if not comparison:
        return undecided
    uplift, low, high = comparison
    if comparison.is_decided:
        word, (least, most) = "more" if low > 0 else less, sorted([abs(low), abs(high)])
        return f"{abs(uplift):.1%} {word} {measure} per user ({least:.1%} to {most:.1%})"
    if high > _WIDEST_SAID:
        return undecided
    return f"{undecided} (from {-low:.1%} {less} to {high:.1%} more {measure} per user)"


def _measure(total: Sums) -> Measure:
    if total.purchases:
        return "purchases" if 2 * total.unvalued > total.purchases else "revenue"
    return "clicks" if total.clicks else "revenue"


def _summary(experiment: Experiment, variants: Sequence[VariantResult]) -> str:
    control, *names = (variant.name for variant in experiment.variants)
    if not names:
        return f'"{control}" is the only variant, so there is nothing to compare.'
    others = zip(names, variants[1:], strict=True)
    return "; ".join(f'"{name}" versus "{control}": {own.summary}' for name, own in others) + "."


def _warnings(experiment: Experiment, totals: Sequence[Sums], measure: Measure) -> list[str]:
    users, shares = [own.users for own in totals], [own.share for own in experiment.variants]
    warnings = []
    if not any(users):
        warnings.append("No list has been asked for with this scenario and a user_id.")
    if not sizes_fit(users, shares):
        found, meant = (" / ".join(f"{n / sum(own):.1%}" for n in own) for own in (users, shares))
        warnings.append(
            f"The groups' sizes ({found}) do not fit their shares ({meant}), so do not trust this "
            "result. Look for users who are dropped or deleted in one variant only."
        )
    total = reduce(Sums.plus, totals)
    if total.unvalued:
        effect = "count as 0" if measure == "revenue" else "keep revenue from being compared"
        warnings.append(
            f"Purchases without a value ({total.unvalued:,} of {total.purchases:,}) {effect}."
        )
    if total.mixed_users > _MIXED_SHARE * total.users:
        warnings.append(
            f"{total.mixed_users / total.users:.0%} of the users had lists of several variants, "
            "which makes a difference look smaller. Merge visitors before their next list."
        )
    return warnings


def _group(sums: Sums, measure: Measure) -> Group:
    return Group(sums.users, getattr(sums, measure), getattr(sums, f"{measure}_squared"))
