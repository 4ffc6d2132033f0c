"""`tiderank report`: what a scenario has earned, as a sentence, a table and a chart."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from ..client import Look, Report, VariantReport
from ..runtime.settings import Settings
from .connecting import CLIENT_SETTINGS, connect
from .flags import with_settings
from .output import printable

_CHART_ROWS, _HALF_WIDTH = 12, 20
_HEADER = "variant", "users", "lists", "clicks", "purchases", "refunds", "revenue", "per user"


@with_settings(CLIENT_SETTINGS)
def report(
    settings: Settings,
    scenario: Annotated[str | None, typer.Argument(help="Without it, one line for each.")] = None,
    experiment: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, help="An earlier experiment's number.")
    ] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Say what a scenario has earned, and which of its variants earns more."""
    with connect(settings) as client:
        names = [own.name for own in client.list_scenarios()] if scenario is None else [scenario]
        reports = [client.get_report(name, experiment) for name in names]
    if as_json:
        print(json.dumps([*map(asdict, reports)] if scenario is None else asdict(reports[0])))
    elif scenario is not None:
        print_report(reports[0])
    elif not reports:
        print("There is no scenario yet. Store one in the console, or with `scenarios apply`.")
    else:
        for own in reports:
            print(printable(" ".join([f"{own.name}: {own.summary}", *own.warnings])))


def print_report(report: Report) -> None:
    print(*map(printable, _lines(report)), sep="\n")


def _lines(report: Report) -> Iterator[str]:
    if not (experiment := report.experiment):
        yield f"{report.name}: {report.summary}"
        yield "These events quote one of its lists. Only an experiment shows what the lists add."
        return
    end = f"to {_minute(experiment.ended_at)}" if experiment.ended_at else "until now"
    yield f"{report.name}, experiment {experiment.number}, {_minute(experiment.started_at)} {end}"
    yield report.summary
    yield from (f"Warning: {warning}" for warning in report.warnings)
    yield ""
    yield from _table([_HEADER, *map(_row, report.variants)])
    for variant in report.variants:
        if looks := [look for look in variant.looks if look.comparison]:
            yield ""
            yield f"{variant.name}: {report.measure} per user over time, with its 95% interval"
            yield from _chart(looks)


def _row(own: VariantReport) -> list[str]:
    counts = own.users, own.lists, own.clicks, own.purchases, own.refunds
    money = own.revenue, own.revenue / max(own.users, 1)
    return [own.name, *(f"{n:,}" for n in counts), *(f"{amount:,.2f}" for amount in money)]


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])


def _chart(looks: Sequence[Look]) -> Iterator[str]:
    """A row for each of some evenly spaced times. The bar marks no difference."""
    start, end, last = looks[0].time, looks[-1].time, looks[-1].comparison
    assert last
    reach = 2 * max(-last.low, last.high, 0.001)
    by_row = {-((end - own.time) * _CHART_ROWS // (end - start + 1)): own for own in looks}

    def column(uplift: float) -> int:
        return round(_HALF_WIDTH * (1 + min(max(uplift / reach, -1), 1)))

    for look in by_row.values():
        own = look.comparison
        assert own
        cells = [" -"[column(own.low) <= n <= column(own.high)] for n in range(2 * _HALF_WIDTH + 1)]
        cells[_HALF_WIDTH], cells[column(own.uplift)] = "|", "o"
        yield f"{_minute(look.time)}  {''.join(cells)}  {own.uplift:+7.1%}"


def _minute(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%F %H:%M} UTC"
