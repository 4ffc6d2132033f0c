"""Real servers for tests: processes, sockets and Redis, all on loopback."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tiderank.client import Client

TIDERANK = str(Path(sys.executable).with_name("tiderank"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(condition, what, seconds=60):
    """Poll until the condition gives something true, and return that."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get_json(url):
    """None while nothing listens there."""
    try:
        with _DIRECT.open(url) as reply:
            return json.load(reply)
    except urllib.error.URLError as error:
        if not isinstance(error.reason, ConnectionRefusedError):
            raise


def clean_environment(**extra):
    return {k: v for k, v in os.environ.items() if not k.startswith("TIDERANK_")} | extra


def tiderank(*arguments, **variables):
    command = [TIDERANK, *map(str, arguments)]
    environment = clean_environment(**variables)
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)


def state(client):
    """All that a server has stored."""
    events = sorted(map(vars, client.list_events()), key=lambda event: event["user_id"])
    aliases = sorted(map(vars, client.list_aliases()), key=str)
    return {"items": [*map(vars, client.list_items())], "events": events, "aliases": aliases}


def point_at_s3(monkeypatch, port):
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    """A `tiderank serve` or `tiderank demo`, on ports of its own choosing at first."""

    def __init__(self, folder, *flags, command=None):
        self.folder = folder
        self.data_dir = folder / "data"
        self._command = command or [TIDERANK, "serve", "--data-dir", self.data_dir]
        self._flags = flags
        self._ports = ("0", "0")
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        print(self.output)

    @property
    def output(self):
        return (self.folder / "output.log").read_text()

    def start(self, *flags):
        ports = ["--grpc-port", self._ports[0], "--http-port", self._ports[1]]
        with (self.folder / "output.log").open("w") as output:
            self.process = psutil.Popen(
                [*map(str, (*self._command, *ports, *self._flags, *flags))],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env=clean_environment(),
            )

        def banner():
            assert self.process.poll() is None, self.output
            return re.search(r"(?:gRPC at \S+:(\d+), HTTP|metrics) at \S+:(\d+)", self.output)

        try:
            self._ports = eventually(banner, "the server is up", 180).groups("0")
        except BaseException:
            self.stop()
            raise
        self.address, self.url = f"127.0.0.1:{self._ports[0]}", f"http://127.0.0.1:{self._ports[1]}"
        self.client = Client(self.address)
        return self

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
        return self.process.wait(60)

    def kill_everything(self):
        processes = [self.process, *self.process.children(recursive=True)]
        # All are frozen first, so that none sees another die and exits in good order.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        self.process.wait(10)
        eventually(lambda: all(map(is_gone, processes)), "every process is gone")

    def children(self, role):
        found = []
        for child in self.process.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                words = child.cmdline()
                if role in words or (role == "redis" and words and "-server" in words[0]):
                    found.append(child)
        return found

    def child(self, role):
        return eventually(lambda: self.children(role), f"the {role} runs")[0]

    def http(self, path, body=None, headers=None):
        """The status, and the reply as JSON if it is that."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            reply = _DIRECT.open(urllib.request.Request(self.url + path, data, headers or {}))
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            text = reply.read().decode()
            return reply.status, json.loads(text) if "json" in reply.headers[
                "content-type"
            ] else text

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if (s.name, s.labels) == (name, labels)), None)


@contextlib.contextmanager
def redis_server(folder, *options, port=None):
    """An outside Redis that leaves syncing to the system. Yields its URL."""
    from tiderank.runtime.private_redis import redis_program

    port = port or free_port()
    command = [redis_program(), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--appendonly", "yes", "--appendfsync", "no", *map(str, options)]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listens, "Redis listens")
        yield f"redis://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
