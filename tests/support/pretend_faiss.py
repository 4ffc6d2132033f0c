"""A GPU for FAISS where there is none, in this process and in those that it starts."""

import os
import resource
import sys
import threading
import time
from pathlib import Path

MOST_RESULTS = 2048


def _note_use(step):
    """Logs each use of CUDA, and fails as `PRETEND_FAULT` says: "PROCESS STEP abort|hang"."""
    roles = "".join({"worker", "builder"} & {*sys.orig_argv})
    process = "check" if "tiderank.index.checks" in sys.orig_argv else roles
    with Path(os.environ["PRETEND_LOG"]).open("a") as log:
        print(os.getpid(), step, file=log)
    for fault in os.environ.get("PRETEND_FAULT", "").split(","):
        if fault == f"{process} {step} hang":
            time.sleep(100)
        if fault == f"{process} {step} abort":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            print("Faiss assertion failed; CUDA error 803", file=sys.stderr, flush=True)
            os.abort()


class PretendGpuIndex:
    """A CPU index with the limits that FAISS documents for its GPU indexes."""

    def __init__(self, resources, index):
        self.resources, self.index = resources, index

    def add(self, table):
        _note_use("add")
        self._owned().add(table)

    def search(self, queries, k, params=None):
        fault = os.environ.get("PRETEND_FAULT")
        if k > MOST_RESULTS or fault == "broken":
            raise RuntimeError("the search failed")
        self.resources.batches.append(len(queries))
        time.sleep(0.002)
        return self._owned().search(-queries if fault == "wrong" else queries, k)

    def _owned(self):
        assert threading.current_thread() is self.resources.thread
        return self.index


class PretendResources:
    reserved = pinned = None

    def __init__(self):
        _note_use("open")
        self.thread, self.batches = threading.current_thread(), []

    def setTempMemory(self, size):
        self.reserved = size

    def setPinnedMemory(self, size):
        self.pinned = size


def _count():
    _note_use("count")
    return int(os.environ.get("PRETEND_FAULT") != "absent")


REPLACEMENTS = {
    "get_num_gpus": _count,
    "StandardGpuResources": PretendResources,
    "index_cpu_to_gpu": lambda resources, _, index: PretendGpuIndex(resources, index),
}
_SITE = """
import sys
if {"tiderank.index.checks", "worker", "builder"} & {*sys.orig_argv}:
    import faiss, pretend_faiss
    vars(faiss).update(pretend_faiss.REPLACEMENTS)
"""


def pretend_in_children(monkeypatch, folder):
    """Returns a function that lists the uses of CUDA so far, as (process id, step)."""
    (folder / "sitecustomize.py").write_text(_SITE)
    (log := folder / "cuda.log").touch()
    paths = [str(folder), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))
    monkeypatch.setenv("PRETEND_LOG", str(log))
    return lambda: [(int(pid), step) for pid, step in map(str.split, log.read_text().splitlines())]
