"""Prints docs/settings.md from the fields of the settings."""

from typing import get_args

from tiderank.runtime.settings import Settings
from tiderank.training.settings import TrainingSettings

INTRODUCTION = """\
<!-- Generated: python docs/generate_settings.py > docs/settings.md -->
# Settings

A setting comes from a flag (`--grpc-port 50052`), a variable (`TIDERANK_GRPC_PORT=50052`) or a
TOML file (`grpc_port = 50052`), in that order of priority. Name the file with `--config` or
`TIDERANK_CONFIG`. An unknown flag or key is an error."""


def print_table(title: str, names: list[str]) -> None:
    print(f"\n## {title}\n\n| setting | default | meaning |\n|---|---|---|")
    for name in names:
        field = Settings.model_fields[name]
        default = "" if field.default in ("", None, {}) else f"`{field.default}`"
        choices = ", ".join(f"`{c}`" for c in get_args(field.annotation) if isinstance(c, str))
        meaning = " ".join(field.description.split())
        print(f"| `{name}` | {default} | {meaning}{choices and f' One of {choices}.'} |")


print(INTRODUCTION)
print_table("Serving", [n for n in Settings.model_fields if n not in TrainingSettings.model_fields])
print_table("Training", list(TrainingSettings.model_fields))
