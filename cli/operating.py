"""The operator's commands: `models`, `delete-events`, `backup` and `restore`."""

import contextlib
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from ..client import Client, Status
from ..files import cells
from ..runtime.reporting import UserError
from ..runtime.settings import Settings
from . import backups
from .connecting import CLIENT_SETTINGS, connect
from .flags import with_settings

models = typer.Typer(help="See the kept models, and step in.", no_args_is_help=True)


@models.command("list")
@with_settings(CLIENT_SETTINGS)
def list_(settings: Settings) -> None:
    """Show the checkpoints that can be rolled back to, newest first."""
    with connect(settings) as client:
        kept = client.list_models()
    print(f"{'version':>9}  {'written (UTC)':<19}  {'accepted':>13}")
    for model in kept.models:
        written = f"{datetime.fromtimestamp(model.time, UTC):%F %T}"
        mark = ("  held" if kept.held else "  current") * (model.version == kept.current)
        print(f"{model.version:>9}  {written}  {model.events:>13,}{mark}")


@models.command()
@with_settings(CLIENT_SETTINGS)
def rollback(
    settings: Settings,
    version: Annotated[
        int, typer.Argument(min=0, max=2**62, help="By default, the one before the current.")
    ] = 0,
) -> None:
    """Serve an earlier model, and hold training until `resume` or `refit`."""
    with connect(settings) as client:
        version = client.roll_back_model(version)
        while True:
            kept, status = client.list_models(), _with_trainer(client)
            if kept.held != version:
                raise UserError(f"The rollback was refused or replaced. {status.last_refusal}")
            if (kept.current, status.training_state) == (version, "held"):
                print(f"Model {version} is served, and training is held.")
                return
            time.sleep(0.2)


@models.command()
@with_settings(CLIENT_SETTINGS)
def resume(settings: Settings) -> None:
    """Go on learning from the model that is held."""
    with connect(settings) as client:
        client.resume_training()
        _with_trainer(client)
    print("Training goes on.")


@models.command()
@with_settings(CLIENT_SETTINGS)
def refit(settings: Settings) -> None:
    """Fit a new model from the stored histories. The old one serves meanwhile."""
    with connect(settings) as client:
        client.refit_model()
        _with_trainer(client)
    print("A fit is ordered. `tiderank status` shows how it goes, and whether it is refused.")


def _with_trainer(client: Client) -> Status:
    if (status := client.status()).training_state in ("stopped", "failed"):
        raise UserError(
            f"The order stands, and waits for the trainer, which has {status.training_state}. "
            f"{status.training_error}"
        )
    return status


@with_settings(CLIENT_SETTINGS)
def delete_events(
    settings: Settings,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", help="A time in UTC, such as '2024-01-31 18:00'. 0 takes in undated events."
        ),
    ] = None,
    end: Annotated[str | None, typer.Option("--until", help="The first time that is kept.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's events.")] = None,
    item: Annotated[str | None, typer.Option(help="Only events on this item.")] = None,
    event_type: Annotated[str | None, typer.Option("--type", help="Only this type.")] = None,
    confirmed: Annotated[
        bool, typer.Option("--yes", help="Delete them. Without it, they are only counted.")
    ] = False,
) -> None:
    """Delete the events that meet every condition, as after a bot flood or a wrong import."""
    if (user, item, event_type) == (None, None, None) and None in (start, end):
        raise UserError("Give --user, --item, --type, or both --from and --until.")
    times = _time("--from", start), _time("--until", end)
    with connect(settings, is_long_job=True) as client:
        count = client.delete_events(
            *times, user_id=user, item_id=item, type=event_type, dry_run=not confirmed
        )
    if confirmed:
        print(f"{count:,} events deleted. To unlearn them, run `tiderank models refit`.")
    else:
        print(f"{count:,} events match. Add --yes to delete them.")


def _time(flag: str, text: str | None) -> float | None:
    with contextlib.suppress(ValueError):
        if (seconds := cells.seconds(flag, text, lambda: None)) is not None or text is None:
            return seconds
    raise UserError("--from and --until each need a time such as '2024-01-31 18:00'.")


@with_settings(CLIENT_SETTINGS)
def backup(settings: Settings, file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Write a running server's items, events, merged visitors and scenarios to one file."""
    with connect(settings, is_long_job=True) as client:
        print(f"Backed up {backups.summary(backups.write(client, file))}.")


@with_settings(CLIENT_SETTINGS)
def restore(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
    merge: Annotated[
        bool, typer.Option("--merge", help="Add to a server that is not empty.")
    ] = False,
) -> None:
    """Send a backup to a running server, which then fits a model from it."""
    with connect(settings, is_long_job=True) as client:
        print(f"Restored {backups.summary(backups.restore(client, file, merge))}.")
