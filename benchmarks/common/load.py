"""Drives `load.c` and `load_http.c`, which need a C compiler and Debian's libnghttp2-dev."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from google.protobuf.message import Message

IN_FLIGHT = 64
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

_folder = tempfile.TemporaryDirectory()


@cache
def _program(name: str) -> Path:
    program, source = Path(_folder.name) / name, Path(__file__).with_name(f"{name}.c")
    subprocess.run(["cc", "-O2", "-o", program, source, "-lnghttp2"], check=True)
    return program


def pin(process: psutil.Process, core: int) -> None:
    for thread in process.threads():
        os.sched_setaffinity(thread.id, {core})


class Load:
    """These requests, over and over, on one connection."""

    def __init__(
        self, address: str, method: str, requests: Iterable[Message], in_flight: int = IN_FLIGHT
    ) -> None:
        wires = (request.SerializeToString() for request in requests)
        self._prepare("load", address, f"/tiderank.v1.Recommender/{method}", wires, in_flight)

    def _prepare(
        self, program: str, address: str, path: str, wires: Iterable[bytes], in_flight: int
    ) -> None:
        with tempfile.NamedTemporaryFile(dir=_folder.name, delete=False) as file:
            file.writelines(len(wire).to_bytes(5) + wire for wire in wires)
        port = address.rpartition(":")[2]
        self._command = [_program(program), port, path, file.name, str(in_flight)]

    def run(self, seconds: float, rate: float = 0, core: int | None = None) -> np.ndarray:
        """For each call, when it was due and how long it took. Without a rate, flat out."""
        pinned = [] if core is None else ["taskset", "--cpu-list", str(core)]
        with tempfile.TemporaryFile() as output:
            command = [*pinned, *self._command, str(seconds), str(rate)]
            subprocess.run(command, stdout=output, check=True)
            output.seek(0)
            return np.loadtxt(output, ndmin=2)

    def calls_per_second(self, seconds: float, core: int | None = CLIENT_CORE) -> float:
        calls = self.run(seconds, core=core)
        return len(calls) / (calls.sum(axis=1).max() - calls[:, 0].min())


class HttpLoad(Load):
    """These JSON bodies, over and over, and always flat out."""

    def __init__(
        self, url: str, path: str, bodies: Iterable[object], in_flight: int = IN_FLIGHT
    ) -> None:
        self._prepare("load_http", url, path, (json.dumps(b).encode() for b in bodies), in_flight)
