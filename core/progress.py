"""A fit's progress in words, for the log and the commands."""

from collections.abc import Callable

OnProgress = Callable[[str, float], None]  # Gets a stage, and the share of it that is done.


def describe_fit(stage: str, share: float, seconds_left: float) -> str:
    """Empty if no fit is under way."""
    left = f"{seconds_left:.0f} s" if seconds_left < 120 else f"{seconds_left / 60:.0f} min"
    return stage and f"{stage}, {share:.0%}" + f", about {left} left" * (seconds_left > 0)
