"""Turns settings into a command's flags, so that each is declared once."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from ..runtime.settings import Settings, load_settings
from ..training.settings import TrainingSettings

Command = Callable[..., None]

_CONFIG = Annotated[
    Path | None, typer.Option(envvar="TIDERANK_CONFIG", help="A TOML file of settings.")
]


def with_settings(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give the command a flag for each named setting, and pass it the result as `settings`."""
    names = list(names)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            command(settings=load_settings(flags, config), **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        added = [*(_keyword(name, _flag(name)) for name in names), _keyword("config", _CONFIG)]
        vars(run)["__signature__"] = inspect.Signature([*own, *added])
        return run

    return decorate


def _flag(name: str) -> Any:
    field = Settings.model_fields[name]
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    is_switch = field.annotation is bool
    option = typer.Option(
        *[f"--{name.replace('_', '-')}"] * is_switch,
        envvar=f"TIDERANK_{name.upper()}",
        show_envvar=False,
        help=" ".join((field.description or "").replace("`", "").split()),
        show_default=field.default not in (None, "", {}) and not is_switch and str(field.default),
        metavar=None if is_switch else "|".join(choices) or name.rpartition("_")[2].upper(),
        rich_help_panel="Training" if name in TrainingSettings.model_fields else None,
    )
    # Settings does the parsing, as for every other source.
    return Annotated[bool | None, option] if is_switch else Annotated[str | None, option]


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
