"""Who may import whom. docs/architecture.md gives the reasons."""

import ast
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "core": set(),
    "protos": set(),
    "ranking": {"core"},
    "experiments": {"core"},
    "store": {"core", "ranking", "experiments"},
    "index": {"core", "ranking"},
    "training": {"core", "ranking", "store"},
    "evaluation": {"core", "ranking", "training"},
    "server": {"core", "ranking", "experiments", "store", "index", "protos"},
    "client": {"protos"},
    "files": {"core", "client", "protos"},
    "runtime": {"core", "store", "index", "training", "server"},
}
MAY_IMPORT["cli"] = set(MAY_IMPORT)
ONLY_USER = {"torch": "training", "faiss": "index", "redis": "store"}


def imported_names(path):
    package = ".".join(["tiderank", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_the_right_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for name in imported_names(path):
            top, second, *_ = f"{name}.".split(".")
            assert ONLY_USER.get(top, folder) == folder, f"{path} imports {name}"
            if top == "tiderank":
                assert second in {folder, *MAY_IMPORT[folder]}, f"{path} imports {name}"


def test_every_installed_package_has_a_rule():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    assert {name.split(".")[1] for name in setup["packages"]} == set(MAY_IMPORT)
