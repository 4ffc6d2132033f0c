"""`tiderank scenarios`: list and delete them, and keep them in a file."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from google.protobuf.json_format import MessageToDict

from ..client import Client, Scenario, ScenarioChange, TiderankError
from ..client.messages import request_fields
from ..client.replies import from_proto
from ..protos.v1 import recommender_pb2 as pb
from ..runtime.reporting import UserError
from ..runtime.settings import Settings
from .connecting import CLIENT_SETTINGS, connect
from .flags import with_settings
from .output import messages, printable

scenarios = typer.Typer(help="Keep lists' rules on the server.", no_args_is_help=True)


@scenarios.command("list")
@with_settings(CLIENT_SETTINGS)
def list_(settings: Settings) -> None:
    """Show each scenario, and the experiment that runs in it."""
    with connect(settings) as client:
        stored = client.list_scenarios()
    width = max((len(scenario.name) for scenario in stored), default=0)
    for own in stored:
        shares = ", ".join(f"{v.name} {100 * v.share:.3g}%" for v in own.variants)
        state = f"experiment {own.experiments[-1].number}: {shares}" if shares else "no experiment"
        print(printable(f"{own.name:<{width}}  {state}"))


@scenarios.command()
@with_settings(CLIENT_SETTINGS)
def export(settings: Settings) -> None:
    """Print every scenario as the JSON that `apply` reads."""
    with connect(settings) as client:
        stored = client.list_scenarios()
    requests = (
        pb.PutScenarioRequest(
            **request_fields(name=own.name, rules=own.rules, variants=own.variants)
        )
        for own in stored
    )
    entries = [MessageToDict(own, preserving_proto_field_name=True) for own in requests]
    print(json.dumps({"scenarios": entries}, indent=2))


@scenarios.command()
@with_settings(CLIENT_SETTINGS)
def apply(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help='JSON, as in {"scenarios": [{"name": "home"}]}.')],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    prune: Annotated[
        bool,
        typer.Option("--prune", help="Delete the scenarios that the file lacks, with reports."),
    ] = False,
) -> None:
    """Store the scenarios of a file. All are checked before the first is stored."""
    wanted = _read(file)
    with connect(settings) as client:
        changes = [_put(client, file, scenario, dry_run=True) for scenario in wanted]
        others = {own.name for own in client.list_scenarios()} - {own.name for own in wanted}
        for name in sorted(others):
            if prune and not dry_run:
                client.delete_scenario(name)
            print(printable(f"{name}: {'deleted' if prune else 'not in the file, and kept'}"))
        for scenario, planned in zip(wanted, changes, strict=True):
            change = planned if dry_run else _put(client, file, scenario, dry_run=False)
            print(printable(f"{scenario.name}: {_described(change)}"))
            for warning in change.warnings:
                messages.print(printable(f"warning: {warning}"))
    if dry_run:
        print("This was a dry run: nothing has changed.")


@scenarios.command()
@with_settings(CLIENT_SETTINGS)
def delete(settings: Settings, name: Annotated[str, typer.Argument(help="Its name.")]) -> None:
    """Delete a scenario and its reports. Requests that name it then fail."""
    with connect(settings) as client:
        if all(own.name != name for own in client.list_scenarios()):
            raise UserError(f"No scenario is named {name!r}.")
        client.delete_scenario(name)
    print(printable(f"{name}: deleted"))


def _read(file: Path) -> list[Scenario]:
    from ..server.transport import json_codec  # Here, since it takes long to import.

    try:
        content = json.loads(file.read_bytes(), object_pairs_hook=_without_repeats)
        json_codec.fill(parsed := pb.ListScenariosResponse(), content)
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {file} as scenarios in JSON: {error}") from error
    if content.get("scenarios") is None:
        raise UserError(f'{file} has no "scenarios".')
    for name, count in Counter(own.name for own in parsed.scenarios).items():
        if count > 1:
            raise UserError(f"{file} has {count} scenarios named {name!r}.")
    return from_proto(list[Scenario], parsed.scenarios)


def _without_repeats(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in fields).items():
        if count > 1:
            raise ValueError(f"one object has {name!r} {count} times")
    return dict(fields)


def _put(client: Client, file: Path, scenario: Scenario, dry_run: bool) -> ScenarioChange:
    try:
        return client.put_scenario(
            scenario.name, scenario.rules, scenario.variants, dry_run=dry_run
        )
    except TiderankError as error:
        if error.code != "INVALID_ARGUMENT":
            raise
        raise UserError(f"{file}, scenario {scenario.name[:64]!r}: {error}") from error


def _described(change: ScenarioChange) -> str:
    ended = f", experiment {change.ended} ended" * bool(change.ended)
    started = f", experiment {change.started} started" * bool(change.started)
    return f"stored{ended}{started}" if change.changed else "unchanged"
