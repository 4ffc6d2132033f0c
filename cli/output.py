"""What the commands print. Results go to standard output, and all else to standard error."""

import re
from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..client import ScoredItem

# Ids and titles are other people's text: never markup, and never commands to the terminal.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def print_list(items: Iterable[ScoredItem]) -> None:
    rows = [(printable(item.item_id), item.score, printable(item.title)) for item in items]
    width = max((len(item_id) for item_id, _, _ in rows), default=0)
    for place, (item_id, score, title) in enumerate(rows, 1):
        print(f"{place:>4}  {item_id:<{width}}  {score:7.3f}  {title}".rstrip())


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal)
