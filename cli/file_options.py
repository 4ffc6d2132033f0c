"""The flags that tell how to read a file, which `import` and `evaluate` share."""

from collections.abc import Sequence
from typing import Annotated

import typer

from ..files.cells import DateOrder, DecimalMark
from ..runtime.reporting import UserError

_PANEL = "Reading the file"


def _option(*names: str, help: str, metavar: str | None = None) -> object:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=_PANEL)


Column = Annotated[
    list[str] | None,
    _option(
        help="What a column means, as in user_id=CustomerID. May be repeated.",
        metavar="MEANING=NAME",
    ),
]
ItemsColumn = Annotated[
    list[str] | None, _option(help="As --column, for --items.", metavar="MEANING=NAME")
]
Order = Annotated[DateOrder | None, _option(help="How to read a date such as 01/02/2024.")]
Mark = Annotated[DecimalMark | None, _option(help="How to read a number such as 1,234.")]
TagSeparator = Annotated[str, _option(help="What stands between tags.", metavar="TEXT")]
DefaultType = Annotated[str, _option(help="The type of events that have none.", metavar="TYPE")]


def column_pairs(flags: Sequence[str] | None) -> list[tuple[str, str]]:
    """An empty name says that the file has no such column."""
    for flag in flags or ():
        if "=" not in flag:
            raise UserError(f"--column {flag} needs a meaning and a name, as in user_id=Client.")
    return [(meaning.strip(), name) for meaning, name in (f.split("=", 1) for f in flags or ())]
