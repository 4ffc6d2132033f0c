"""`./run setup`, on machines made of fake programs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = "cat cksum cp dirname mkdir rm sed touch"
# `-c` runs on a real Python that claims this version. A package is a file in the environment.
PYTHON = """
home=$(dirname "$0")/..
case "$1 ${{2:-}}" in
    "-V ") echo Python {version}.0 ;;
    "-c import faiss") [ -e "$home/faiss-cpu" ] || [ "$FAILS" != import ] ;;
    -c*) exec '{real}' -ISc "import sys; sys.version_info = ({numbers}, 0); $2" ;;
    "-m venv") mkdir -p "$3/bin" && {{ [ -e "$3/bin/python" ] || cp "$0" "$3/bin/python"; }} ;;
    "-m pip") case "$*" in
        *"show faiss-gpu") [ -e "$home/faiss-gpu" ] ;;
        *uninstall*) rm -f "$home"/faiss-* ;;
        *faiss-gpu==1.*) [ "$FAILS" != install ] && [ $(uname -m) = x86_64 ] &&
            touch "$home/faiss-gpu" ;;
        *faiss-cpu==1.* | *--requirement*) touch "$home/faiss-cpu" ;;
    esac ;;
esac
"""


class Machine:
    def __init__(self, folder):
        self.checkout, self.bin = folder / "checkout", folder / "bin"
        self.venv = self.checkout / ".venv"
        for made in (self.checkout, self.bin):
            made.mkdir()
        for name in ("run", "requirements.lock", "pyproject.toml"):
            shutil.copy(ROOT / name, self.checkout)
        for tool in TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.program("redis-server", "")

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def python(self, name, version):
        numbers = version.replace(".", ", ")
        self.program(name, PYTHON.format(version=version, numbers=numbers, real=sys.executable))

    def setup(self, system="Linux x86_64", python="3.12", card=False, fails=""):
        kernel, processor, *macos = system.split()
        self.program("uname", f"case $1 in -s) echo {kernel} ;; *) echo {processor} ;; esac")
        self.program("sw_vers", f"echo {''.join(macos)}")
        self.program("nvidia-smi", "true" if card else "false")
        self.python("python3", python)
        environment = {"PATH": str(self.bin), "FAILS": fails}
        command = [self.checkout / "run", "setup"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)

    def faiss(self):
        return [package.name for package in self.venv.glob("faiss-*")]

    def venv_version(self):
        return subprocess.check_output([self.venv / "bin/python", "-V"], text=True).split()[1]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("facts", "package"),
    [
        ({}, "faiss-cpu"),
        ({"system": "Darwin arm64 14.0"}, "faiss-cpu"),
        ({"system": "Darwin arm64 26.1.2", "python": "3.14"}, "faiss-cpu"),
        ({"card": True}, "faiss-gpu"),
        ({"card": True, "system": "Linux aarch64"}, "faiss-cpu"),
        ({"card": True, "fails": "install"}, "faiss-cpu"),
        ({"card": True, "fails": "import"}, "faiss-cpu"),
    ],
    ids=str,
)
def test_setup_leaves_exactly_one_faiss(machine, facts, package):
    done = machine.setup(**facts)
    assert (done.returncode, machine.faiss()) == (0, [package]), done.stderr
    assert ("on the CPU" in done.stderr) == ("card" in facts and package == "faiss-cpu")


def test_an_update_after_the_card_has_gone_leaves_one_faiss_too(machine):
    machine.setup(card=True)
    (machine.venv / "installed").write_text("an older lock")
    assert (machine.setup().returncode, machine.faiss()) == (0, ["faiss-cpu"])


@pytest.mark.parametrize(
    ("facts", "needed"),
    [
        ({"python": "3.15"}, "3.11 to 3.14"),
        ({"python": "3.10"}, "3.11 to 3.14"),
        ({"system": "Darwin x86_64 15.1"}, "Apple silicon"),
        ({"system": "Darwin arm64 13.6.9"}, "macOS 14"),
        ({"system": "Linux armv7l"}, "ARM64"),
    ],
    ids=str,
)
def test_an_unsupported_machine_is_told_before_anything_is_installed(machine, facts, needed):
    done = machine.setup(**facts)
    assert done.returncode == 1 and needed in done.stderr
    assert not machine.venv.exists()


@pytest.mark.parametrize("was_tried", [False, True])
def test_a_supported_python_on_the_path_is_preferred(machine, was_tried):
    if was_tried:
        machine.python("python3", "3.15")
        subprocess.run([machine.bin / "python3", "-m", "venv", machine.venv], check=True)
    machine.python("python3.13", "3.13")
    assert machine.setup(python="3.15").returncode == 0
    assert machine.venv_version() == "3.13.0"


@pytest.mark.parametrize(("processor", "package"), [("x86_64", "gpu"), ("aarch64", "cpu")])
def test_the_gpu_image_has_one_faiss(machine, processor, package):
    stage = (ROOT / "Dockerfile").read_text().split("AS gpu")[1].split("USER")[0]
    step = stage.split("RUN --mount=target=/source,rw")[1].replace("/tmp/", f"{machine.checkout}/")
    machine.setup(system=f"Linux {processor}")
    machine.program("pip", f'exec "{machine.venv}/bin/python" -m pip "$@"')
    subprocess.run(["/bin/sh", "-c", step], env={"PATH": str(machine.bin)}, check=True)
    assert machine.faiss() == [f"faiss-{package}"]
