"""The user's options for reading a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from .cells import DateOrder, DecimalMark


@dataclass(frozen=True)
class Dialect:
    """What is None is inferred from the file."""

    columns: Sequence[tuple[str, str]] = ()  # Pairs of a meaning and a column; "" is no column.
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    default_type: str | None = None
    tag_separator: str | None = None
    rating_scale: tuple[float, float] | None = None  # The lowest and the highest rating.
