"""Turns ratings into likes, views and dislikes."""

from collections.abc import Iterable
from typing import NamedTuple

_LIKE_FROM, _DISLIKE_UP_TO = (
    0.7,
    0.35,
)  # Shares of the scale: 4 and 2 of five stars, 8 and 4 of ten.


class Scale(NamedTuple):
    low: float
    high: float

    def event_type(self, rating: float) -> str | None:
        """None for 0 or -1 below the scale, which data sets write for "not rated"."""
        if rating < self.low and rating in (0, -1):
            return None
        if not self.low <= rating <= self.high:
            raise ValueError(f"rating {rating:g} is off the scale; check --rating-scale")
        share = (rating - self.low) / (self.high - self.low)
        return "like" if share >= _LIKE_FROM else "dislike" if share <= _DISLIKE_UP_TO else "view"

    def __str__(self) -> str:
        dislike, like = (
            self.low + s * (self.high - self.low) for s in (_DISLIKE_UP_TO, _LIKE_FROM)
        )
        return (
            f"Ratings are on a scale of {self.low:g} to {self.high:g}: a like from {like:.3g}, "
            f"a dislike up to {dislike:.3g}, and a view between. --rating-scale sets another."
        )


def evident_scale(ratings: Iterable[float]) -> Scale:
    """Five stars, ten points or thumbs. A 0 could be the worst rating or none, so it is unclear."""
    low, high, are_thumbs = float("inf"), float("-inf"), True
    for rating in ratings:
        low, high, are_thumbs = min(low, rating), max(high, rating), are_thumbs and abs(rating) == 1
    if low >= 0.5 and (4 < high <= 5 or 9 <= high <= 10):
        return Scale(0.5 if low < 1 else 1, 5 if high <= 5 else 10)
    if are_thumbs and low == -1:
        return Scale(-1, 1)
    raise ValueError(f"ratings run from {low:g} to {high:g}, so their scale is unclear")
