"""Drives `load.c`, which needs a C compiler and nghttp2's headers (Debian's libnghttp2-dev)."""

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
def _program() -> Path:
    program, source = Path(_folder.name) / "load", Path(__file__).with_suffix(".c")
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
        with tempfile.NamedTemporaryFile(dir=_folder.name, delete=False) as file:
            file.writelines(len(wire).to_bytes(5) + wire for wire in wires)
        port, path = address.rpartition(":")[2], f"/tiderank.v1.Recommender/{method}"
        self._command = [_program(), port, path, file.name, str(in_flight)]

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
