"""The examples of the guides, run from top to bottom against real servers."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import TIDERANK, Server, clean_environment

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+) ?(.*)\n((?s:.*?))^```$", re.M)
# A refused call or a rejected entry must fail its example.
SHELL = """set -euo pipefail
curl() {
    reply=$(command curl --noproxy '*' -sS --fail-with-body "$@") &&
        ! grep -F '"rejected":[{' <<<"$reply"
}
"""


@pytest.mark.parametrize(
    "page", ["guide", "api", "client", "scenarios", "segment", "streams", "instances", "migrating"]
)
def test_the_examples_run(page, tmp_path, redis_url):
    addresses, examples = {"redis://localhost:6379": redis_url}, 0

    def local(text):
        address = r"(?:http://)?((?:redis://)?localhost:\d+)"
        return re.sub(address, lambda m: addresses.get(m[1], m[0]), text)

    def serve(line):
        """On free ports, which then stand in for those of the page."""
        words = shlex.split(line)[1:]
        config = tomllib.loads(files[words[-1]]) if "--config" in words else {}
        server = servers.enter_context(Server(tmp_path, command=[TIDERANK, *words]))
        addresses[f"localhost:{config.get('grpc_port', 50051)}"] = server.address
        addresses[f"localhost:{config.get('http_port', 8080)}"] = server.url

    def run(*command):
        default = (
            {} if "--config" in command[-1] else {"TIDERANK_SERVER": addresses["localhost:50051"]}
        )
        environment = clean_environment(no_proxy="*", **default)
        environment["PATH"] = f"{Path(TIDERANK).parent}:{environment['PATH']}"
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"

    files = {}
    with ExitStack() as servers:
        for language, name, text in BLOCK.findall((ROOT / "docs" / f"{page}.md").read_text()):
            if name:
                files[name] = text
                continue
            lines = [line for line in text.splitlines() if not line.startswith("grpcurl")]
            for line in [*(line for line in lines if line.startswith("tiderank serve")), None]:
                for file_name, content in files.items():
                    (tmp_path / file_name).write_text(local(content))
                if line:
                    serve(line)
                    lines.remove(line)
            script = local("\n".join(lines))
            run(
                *{"sh": ("bash", "-c", SHELL + script), "python": (sys.executable, "-c", script)}[
                    language
                ]
            )
            examples += bool(lines)
    assert examples >= 2


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on the PATH")
def test_the_example_for_grpcurl(untrained):
    (line,) = re.findall("^grpcurl .*", (ROOT / "docs/guide.md").read_text(), re.M)
    command = shlex.split(line.replace("localhost:50051", untrained.address))
    assert b"recommendation" in subprocess.run(command, check=True, capture_output=True).stdout


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    f"{page.name}: {anchor}"
                )
