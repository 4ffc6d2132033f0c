"""`tiderank evaluate`: its options, its progress and its tables."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..runtime.reporting import UserError
from ..runtime.settings import Settings
from ..training.settings import Tower, TrainingSettings
from . import file_options
from .flags import with_settings
from .output import progress_bar

if TYPE_CHECKING:
    from ..evaluation.summary import Summary

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


@with_settings(name for name in TrainingSettings.model_fields if name != "checkpoint_seconds")
def evaluate(
    settings: Settings,
    events: Annotated[Path, typer.Argument(help="Events, in any form that import reads.")],
    items: Annotated[Path | None, typer.Option(help="The catalogue, with its tags.")] = None,
    split: Annotated[
        Literal["replay", "next-visit", "last-item"] | None,
        typer.Option(
            help="Predict each event or each visit of the second half, or last events.",
            show_default="replay",
        ),
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Learn EVENTS, and predict these.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, max=1000, help="The length of a list.")] = 10,
    window: Annotated[
        str | None, typer.Option(help="Replay in windows of time, such as 30m, 6h or 1d.")
    ] = None,
    predict: Annotated[str | None, typer.Option(help="Score only events of this type.")] = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Count a user's return to an item.")
    ] = False,
    tower: Annotated[
        Tower, typer.Option(help="Encode the history, or learn a vector for each user.")
    ] = "history",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with plots.")] = None,
    column: file_options.Column = None,
    items_column: file_options.ItemsColumn = None,
    date_order: file_options.Order = None,
    decimal_mark: file_options.Mark = None,
    default_type: file_options.DefaultType = None,
    tag_separator: file_options.TagSeparator = None,
    rating_scale: file_options.RatingScale = None,
) -> None:
    """Measure Tiderank against simple baselines on your own log. No server is needed."""
    from ..evaluation import splits
    from ..evaluation.log import EvaluationError
    from .logs import read_log

    if test and split:
        raise UserError("--test is a split of its own; leave out --split.")
    if window and (test or split == "last-item"):
        raise UserError("--window only applies to a replay.")
    if report:
        _check_writable(report, [events, items, test])
    dialect = file_options.dialect(
        column, date_order, decimal_mark, default_type, tag_separator, rating_scale
    )
    window_seconds = _seconds(window) if window else None
    with progress_bar() as progress:
        task = progress.add_task(f"Reading {events.name}", total=None)
        try:
            log = read_log(
                events,
                items,
                test,
                predict=predict,
                repeats=repeats,
                weights=settings.event_weights,
                dialect=dialect,
                items_dialect=replace(dialect, columns=file_options.column_pairs(items_column)),
            )
            if test:
                chosen = splits.given(log)
            elif split == "last-item":
                chosen = splits.last_item(log)
            elif split == "next-visit":
                chosen = splits.next_visit(log, window_seconds)
            else:
                chosen = splits.replay(log, window_seconds)
        except EvaluationError as error:
            raise UserError(str(error)) from None

        def show(stage: str, share: float | None) -> None:
            progress.update(task, description=stage, completed=share, total=share and 1)

        from ..evaluation.evaluate import evaluate as run
        from ..evaluation.summary import summarise

        summary = summarise(run(chosen, settings, k, tower, show))
    print(json.dumps({"split": chosen.name} | summary.to_json()) if as_json else _tables(summary))
    if report:
        from ..evaluation.report import page

        report.write_text(page(summary, f"Tiderank on {events.name}"), "utf-8", "replace")


def _seconds(window: str) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", window)
    if not match or not float(match[1]):
        raise UserError(f"--window {window} needs a length and a unit, such as 30m, 6h or 1d.")
    return float(match[1]) * _SECONDS[match[2]]


def _check_writable(report: Path, inputs: list[Path | None]) -> None:
    """Fail now, and not after minutes of work."""
    if report.resolve() in [path.resolve() for path in inputs if path]:
        raise UserError(f"--report would overwrite {report}, which is being read.")
    if report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK):
        raise UserError(f"Cannot write the report to {report}.")


def _tables(summary: "Summary") -> str:
    from ..evaluation.summary import heading

    lines = []
    for name, figures in ({"all": summary.overall} | summary.segments).items():
        lines.append(heading(name, figures))
        for method, *cells in figures.cells(summary.k):
            lines.append(f"  {method:<13}" + "".join(f"{cell:>18}" for cell in cells))
        lines.append("")
    return "\n".join([*lines, *filter(None, [summary.on_ranker()]), summary.verdict()])
