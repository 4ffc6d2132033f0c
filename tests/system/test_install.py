"""The demo, from installs that cannot see the checkout."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import TIDERANK, Server
from planted import visits

ROOT = Path(__file__).parents[2]
DEPENDENCIES = sysconfig.get_path("purelib")


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def install(kind, folder, part=""):
    """Into a new environment that borrows the dependencies, but not the editable install."""
    source, environment = folder / "source", folder / "venv"
    untracked = (ROOT / ".gitignore").read_text().replace("/", "").split()
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".git", *untracked))
    if kind == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
        (package,) = source.glob("dist/*.whl")
    elif kind == "folder":
        package = source / part
    else:
        git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run(*git, *step, cwd=source)
        package = f"git+{source.as_uri()}" + f"#subdirectory={part}" * bool(part)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    (site,) = environment.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(DEPENDENCIES)
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(environment / "bin/python", "-m", "pip", "install", *offline, package, cwd=folder)
    shutil.rmtree(source)
    names = {"tiderank", "tiderank_client" if part else "tiderank", "dependencies.pth"}
    assert {path.name.split("-")[0] for path in site.iterdir()} == names
    return environment / "bin/tiderank"


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_the_demo_runs_once_installed(tmp_path, kind):
    with Server(tmp_path / "elsewhere", command=[install(kind, tmp_path), "demo"]) as demo:
        intro, before, after, new_item, experiment, calls, _ = demo.output.split("\n\n")
        assert demo.client.get_report("home").summary in experiment
        assert "more revenue per user (" in experiment
        assert "generated" in intro
        assert len(re.findall(r" camping-\d", before)) < 5
        assert len(re.findall(r" camping-\d", after)) == 5
        for_visitor, for_stranger = map(int, re.findall(r"number (\d+)", new_item))
        assert for_visitor <= 41 < for_stranger  # The department has 40 other products.
        for line in calls.splitlines()[1:]:
            _, url, *body = shlex.split(line)
            data = body[1].encode() if body else None
            assert demo.http(url.removeprefix(demo.url), data)[0] == 200
    assert [path.name for path in demo.folder.iterdir()] == ["output.log"]


@pytest.mark.parametrize("kind", ["folder", "git"])
def test_the_client_installs_alone(tmp_path, kind, untrained):
    python = install(kind, tmp_path, "client").with_name("python")
    (package,) = tmp_path.glob("venv/lib/*/site-packages/tiderank")
    assert {path.name for path in package.iterdir()} == {"client", "protos"}
    script = f"""
import sys
from importlib.metadata import packages_distributions, requires
import grpc  # It loads its optional packages if they are there.
before = set(sys.modules)
from tiderank.client import Client
assert Client("{untrained.address}").status().training_state == "stopped"
owners = packages_distributions()
print(*(own for name in set(sys.modules) - before for own in owners.get(name, ())))
print(*requires("tiderank-client"))
"""
    loaded, required = run(python, "-c", script, cwd=tmp_path).splitlines()
    assert set(loaded.split()) <= {"tiderank", "tiderank-client", "protobuf"}
    assert re.findall("[a-z]+", required) == ["grpcio", "protobuf"]


def test_the_demo_runs_on_files(tmp_path):
    events = visits([(0, 0), (1, 1)], 100)
    rows = (f"{user},{item}\n" for user, item in zip(events.users, events.items, strict=True))
    (tmp_path / "events.csv").write_text("user_id,item_id\n" + "".join(rows))
    rows = (f"{n},Thing {n},shelf-{n // 25}\n" for n in range(50))
    (tmp_path / "items.csv").write_text("item_id,title,tags\n" + "".join(rows))
    command = [TIDERANK, "demo", "--events", "events.csv", "--items", "items.csv"]
    with Server(tmp_path, command=command) as demo:
        assert "Learned 600 events of 100 users" in demo.output
        assert re.search(r'They click "Thing \d+" and "Thing \d+"', demo.output)
        assert "tagged shelf-" in demo.output
