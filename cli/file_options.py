"""The flags that tell how to read a file, which `import` and `evaluate` share."""

import re
from collections.abc import Sequence
from typing import Annotated

import typer

from ..files.cells import DateOrder, DecimalMark
from ..files.dialect import Dialect
from ..runtime.reporting import UserError

_PANEL = "Reading the file"


def _option(*names: str, help: str, metavar: str | None = None) -> object:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=_PANEL)


Column = Annotated[
    list[str] | None,
    _option(
        help="What a column means, as in user_id=CustomerID. NAME may also be a position, a path "
        "into JSON, or a list of fallbacks. May be repeated.",
        metavar="MEANING=NAME",
    ),
]
ItemsColumn = Annotated[
    list[str] | None, _option(help="As --column, for --items.", metavar="MEANING=NAME")
]
Order = Annotated[DateOrder | None, _option(help="How to read a date such as 01/02/2024.")]
Mark = Annotated[DecimalMark | None, _option(help="How to read a number such as 1,234.")]
TagSeparator = Annotated[str | None, _option(help="What stands between tags.", metavar="TEXT")]
DefaultType = Annotated[
    str | None, _option(help="The type of events that have none.", metavar="TYPE")
]
RatingScale = Annotated[
    str | None, _option(help="The lowest and highest rating, as in 1-5.", metavar="LOW-HIGH")
]


def dialect(
    columns: Sequence[str] | None,
    date_order: DateOrder | None,
    decimal_mark: DecimalMark | None,
    default_type: str | None,
    tag_separator: str | None,
    rating_scale: str | None,
) -> Dialect:
    scale = _scale(rating_scale) if rating_scale else None
    return Dialect(
        column_pairs(columns), date_order, decimal_mark, default_type, tag_separator, scale
    )


def _scale(flag: str) -> tuple[float, float]:
    match = re.fullmatch(r"(-?[0-9]*\.?[0-9]+)-(-?[0-9]*\.?[0-9]+)", flag)
    if not match or float(match[1]) >= float(match[2]):
        raise UserError(f"--rating-scale {flag} needs the lowest and highest rating, as in 1-5.")
    return float(match[1]), float(match[2])


def column_pairs(flags: Sequence[str] | None) -> list[tuple[str, str]]:
    """An empty name says that the file has no such column."""
    for flag in flags or ():
        if "=" not in flag:
            raise UserError(f"--column {flag} needs a meaning and a name, as in user_id=Client.")
    return [(meaning.strip(), name) for meaning, name in (f.split("=", 1) for f in flags or ())]
