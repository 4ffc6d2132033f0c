"""The `tiderank` command."""

import gc
import io
import json
import logging
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..client import TiderankError
from ..core.progress import describe_fit
from ..files.findings import FileError
from ..runtime.reporting import UserError
from ..runtime.settings import Settings
from ..training.settings import TrainingSettings
from . import file_options, operating, overlap
from .connecting import CLIENT_SETTINGS, connect
from .evaluating import evaluate
from .exporting import export_events, export_items
from .flags import with_settings
from .output import messages, print_list, printable
from .reports import report
from .scenarios import scenarios

app = typer.Typer(
    help="A recommendation server that learns while it serves.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_OBJECTS_PER_COLLECTION = 50_000  # More than a batch of events keeps alive, so the GC skips those.
_SWITCH_SECONDS = 0.0002  # By default a thread that sends would wait 5 ms for the GIL at each step.
_STORE_SETTINGS = "data_dir", "redis_url", "allow_volatile_redis", "key_prefix", "models_url"
_AS_JSON = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from ..store.connection import FORMAT_VERSION

        print(f"tiderank {version('tiderank')} (storage format {FORMAT_VERSION})")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@with_settings(["host", "grpc_port", "http_port", "api_key", "api_key_file"])
def demo(
    settings: Settings,
    events: Annotated[Path | None, typer.Option(help="Use these events, not the shop's.")] = None,
    items: Annotated[Path | None, typer.Option(help="The items that go with --events.")] = None,
) -> None:
    """Train on a generated shop, show it learning, and keep serving. Nothing is kept."""
    from .demo import run_demo

    run_demo(settings, events, items)


@app.command()
@with_settings(name for name in Settings.model_fields if name not in ("server", "tls", "tls_ca"))
def serve(settings: Settings) -> None:
    """Run the server, the trainer, the index builder and, by default, a private Redis."""
    from ..runtime.supervisor import Supervisor

    with Supervisor(settings, logging.INFO) as supervisor:
        print(supervisor.banner(), flush=True)
        supervisor.wait()


@app.command()
@with_settings([*TrainingSettings.model_fields, *_STORE_SETTINGS])
def fit(settings: Settings) -> None:
    """Fit a model apart from the trainer, which then serves it. `torchrun` can start several."""
    from ..runtime.outside_fit import fit_outside

    fit_outside(settings)


@app.command("import")
@with_settings(CLIENT_SETTINGS)
def import_(
    settings: Settings,
    kind: Annotated[Literal["events", "items"], typer.Argument(help="What the file holds.")],
    file: Annotated[
        Path,
        typer.Argument(
            help="CSV, TSV, JSON, Parquet or an XML feed; may be gzipped. - follows standard input."
        ),
    ],
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it has been learned.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file, and send nothing.")
    ] = False,
    hide_missing: Annotated[
        bool, typer.Option("--hide-missing", help="Hide the items that the file lacks.")
    ] = False,
    max_missing: Annotated[
        float, typer.Option(min=0, max=1, help="Refuse a feed that lacks more than this share.")
    ] = 0.2,
    items: Annotated[
        Path | None, typer.Option(help="The product export, to turn the orders' SKUs into its ids.")
    ] = None,
    column: file_options.Column = None,
    date_order: file_options.Order = None,
    decimal_mark: file_options.Mark = None,
    default_type: file_options.DefaultType = None,
    tag_separator: file_options.TagSeparator = None,
    rating_scale: file_options.RatingScale = None,
) -> None:
    """Send a file to a running server. Importing it again changes nothing."""
    from ..files.readers import read_events, read_items  # Arrow takes a while to load.
    from . import feeds
    from .importing import import_events, import_items, wait_until_learned

    dialect = file_options.dialect(
        column, date_order, decimal_mark, default_type, tag_separator, rating_scale
    )
    if hide_missing and kind == "events":
        raise UserError("--hide-missing is for items.")
    if kind == "items" and (items or str(file) == "-"):
        raise UserError(f"{'--items' if items else 'Standard input'} is for events.")
    with connect(settings, is_long_job=True) as client:
        if kind == "events":
            events = read_events(file, dialect, items and read_items(items))
            rejected = import_events(events, client, dry_run)
        elif hide_missing:
            rejected = feeds.sync(read_items(file, dialect), client, max_missing, dry_run)
        else:
            rejected = import_items(read_items(file, dialect), client, dry_run)
        if wait and not dry_run:
            wait_until_learned(client)
    raise typer.Exit(1 if rejected else 0)


@app.command("export")
@with_settings(CLIENT_SETTINGS)
def export_(
    settings: Settings,
    kind: Annotated[Literal["events", "items"], typer.Argument(help="What to write.")],
    file: Annotated[
        Path, typer.Argument(help="A new file: .jsonl, .jsonl.gz, .csv, .csv.gz or .parquet.")
    ],
) -> None:
    """Write what a running server stores, in a form that imports to the same state."""
    with connect(settings) as client:
        if kind == "events":
            count = export_events(overlap.read_ahead(client.list_columns()), file)
        else:
            count = export_items(client.list_items(), file)
    print(f"{kind}: {count:,} written")


@app.command()
@with_settings(CLIENT_SETTINGS)
def recommend(
    settings: Settings,
    user: Annotated[str, typer.Argument(help="The user's id.")],
    k: Annotated[
        int | None, typer.Option("-k", min=1, max=1000, help="How many items; 10 by default.")
    ] = None,
    scenario: Annotated[str, typer.Option(help="Use this scenario's rules, and count in it.")] = "",
    as_json: _AS_JSON = False,
) -> None:
    """Print a user's list."""
    with connect(settings) as client:
        reply = client.recommend(user, k, scenario=scenario)
    if as_json:
        print(json.dumps(asdict(reply)))
    elif reply.use_old_row:
        messages.print(printable(f'The variant "{reply.variant}" shows your old row.'))
    elif reply.items:
        print_list(reply.items)
    else:
        messages.print("No item is eligible: there are none, or all are seen or hidden.")


@app.command()
@with_settings(CLIENT_SETTINGS)
def status(settings: Settings, as_json: _AS_JSON = False) -> None:
    """Print what is stored, and how far training has come."""
    with connect(settings) as client:
        fields = asdict(client.status())
    if as_json:
        print(json.dumps(fields))
        return
    fields["event_types"] = ", ".join(
        "{} {count:,} ({treatment}, weight {weight:g})".format(name, **facts)
        for name, facts in fields["event_types"].items()
    )
    fields["gpu_problems"] = "; ".join(f"{p}: {t}" for p, t in fields["gpu_problems"].items())
    live = fields.pop("live_scored"), fields.pop("live_ndcg"), fields.pop("trending_ndcg")
    if live[0]:
        fields["live_ndcg"] = "{1:.4f} on the last {0:,} sampled events; trending {2:.4f}".format(
            *live
        )
    fit = (fields.pop(f"fit_{name}") for name in ("stage", "progress", "seconds_left"))
    fields["fit"] = describe_fit(*fit)
    for name, value in fields.items():
        if name != "mark" and value != "":
            print(f"{name:<16}{printable(str(value))}")


@app.command()
@with_settings(["device", "search_device"])
def doctor(settings: Settings) -> None:
    """Show this machine's devices and libraries, and check each GPU path against the CPU."""
    from .doctor import examine

    raise typer.Exit(0 if examine(settings) else 1)


for command in (report, evaluate, operating.backup, operating.restore, operating.delete_events):
    app.command()(command)
app.add_typer(scenarios, name="scenarios")
app.add_typer(operating.models, name="models")


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(_SWITCH_SECONDS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has every letter.
    try:
        app()
    except (UserError, FileError, TiderankError) as error:
        messages.print(f"error: {printable(str(error))}")
        sys.exit(1)
