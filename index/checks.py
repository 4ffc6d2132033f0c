"""Opens a GPU for FAISS if, on a small test, its results match an exact search on the CPU.

FAISS aborts on a CUDA error, even while it counts the GPUs, so the check has a process of its own.
"""

import contextlib
import logging
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.sets import ItemSet
from . import CRASH_VARIABLE
from .gpu import Gpu
from .search import Index, faiss

_ROWS, _WIDTH, _QUERIES, _BEST = 4000, 24, 8, 20
_CHECK_SECONDS = 60
_NO_GPU = "FAISS sees no GPU; it needs one, and the faiss-gpu package"

log = logging.getLogger(__name__)


class Choice(NamedTuple):
    gpu: Gpu | None
    problem: str = ""


def gpu_for_building(device: str) -> Choice:
    """The device setting is also the trainer's, so it is no error if FAISS sees no GPU."""
    return _choose(device, is_needed=False)


def gpu_for_searching(device: str) -> Choice:
    return _choose(device, is_needed=True)


def _choose(device: str, is_needed: bool) -> Choice:
    if device == "cpu":
        return Choice(None)
    number = int(device.partition(":")[2] or 0)
    if not (problem := _problem_with(number)):
        try:
            return Choice(Gpu(number))
        except RuntimeError as error:  # FAISS raises this for every C++ exception.
            problem = str(error)
    if problem == _NO_GPU and not is_needed:
        return Choice(None)
    log.error("FAISS failed its check on the GPU, and stays on the CPU: %s", problem)
    return Choice(None, problem[:300])


def _problem_with(number: int) -> str:
    if not hasattr(faiss, "StandardGpuResources"):
        return _NO_GPU
    if crash := os.environ.get(CRASH_VARIABLE):
        return f"its last process died of {crash}; restart the server to try the GPU again"
    try:
        return _check_apart(number)
    except OSError as error:
        return f"the check could not start: {error}"


def _check_apart(number: int) -> str:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        command = [sys.executable, "-P", "-m", __name__, str(number)]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
        try:
            status = child.wait(_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            return f"the check took over {_CHECK_SECONDS} s"
        finally:
            child.kill()
            # A hung driver may block the kill.
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=1)
        output.seek(0)
        last_line = output.read().strip().rpartition("\n")[2]
    if status < 0:
        return f"the check crashed ({signal.strsignal(-status)}): {last_line}".removesuffix(": ")
    return (last_line or f"the check exited with status {status}") if status else ""


def _check_and_exit(number: int) -> None:
    """The last line of output is the problem. Standard input closes when the parent dies."""

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.alarm(2 * _CHECK_SECONDS)  # Works even if that thread never gets to run.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        if not faiss.get_num_gpus():
            raise RuntimeError(_NO_GPU)
        _check(Gpu(number))
    except RuntimeError as error:
        print("\n" + " ".join(str(error).split()), flush=True)
        os._exit(1)
    os._exit(0)  # Freeing the GPU's resources could fail too, and would say nothing of its results.


def _check(gpu: Gpu) -> None:
    rng = np.random.default_rng(0)
    table, queries = (rng.standard_normal((n, _WIDTH), np.float32) for n in (_ROWS, _QUERIES))
    scores = queries @ table.T
    _compare("built", scores.max(axis=1), scores[range(_QUERIES), gpu.nearest(table, queries)])
    served = gpu.serve(Index(0, 0, 0, ItemSet.of(np.arange(_ROWS)), None, None), table)
    for found, own in zip(gpu.best(served, queries, [_BEST] * _QUERIES), scores, strict=True):
        _compare("searched", np.sort(own)[::-1][:_BEST], own[:0] if found is None else own[found])


def _compare(verb: str, expected: Floats, found: Floats) -> None:
    if len(found) != len(expected) or not np.allclose(found, expected, atol=0.02):
        raise RuntimeError(f"an index {verb} on the GPU gives other results than the CPU")


if __name__ == "__main__":
    _check_and_exit(int(sys.argv[1]))
