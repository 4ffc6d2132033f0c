"""Opens a GPU for FAISS if, on a small case, it finds what exact arithmetic on the CPU finds."""

import logging
from typing import NamedTuple

import numpy as np

from ..ranking.arrays import Floats
from .gpu import Gpu
from .search import Index, faiss

_ROWS, _WIDTH, _QUERIES, _BEST = 4000, 24, 8, 20

log = logging.getLogger(__name__)


class Choice(NamedTuple):
    gpu: Gpu | None
    problem: str = ""


def gpu_for_building(device: str) -> Choice:
    """The device is the trainer's too, so it is no fault that FAISS cannot use it."""
    return gpu_for_searching(device) if faiss.get_num_gpus() else Choice(None)


def gpu_for_searching(device: str) -> Choice:
    if device == "cpu":
        return Choice(None)
    try:
        if not faiss.get_num_gpus():
            raise RuntimeError("FAISS sees no GPU; it needs one, and the faiss-gpu package")
        gpu = Gpu(int(device.partition(":")[2] or 0))
        _check(gpu)
    except RuntimeError as error:  # What FAISS makes of every C++ exception.
        log.error("FAISS failed its check on the GPU, and stays on the CPU: %s", error)
        return Choice(None, str(error)[:300])
    return Choice(gpu)


def _check(gpu: Gpu) -> None:
    rng = np.random.default_rng(0)
    table, queries = (rng.standard_normal((n, _WIDTH), np.float32) for n in (_ROWS, _QUERIES))
    empty = faiss.index_factory(_WIDTH, "IVF16,Flat", faiss.METRIC_INNER_PRODUCT)
    built = Index(0, 0, 0, _ROWS, gpu.fill(empty, table))
    built.probes = built.clusters
    served, everything = gpu.serve(built), np.ones(_ROWS, np.bool_)
    for query in queries:
        _compare("built", table @ query, built.search(query, _BEST, everything))
        _compare("searched", table @ query, gpu.best(served, query, _BEST))


def _compare(verb: str, scores: Floats, found: np.ndarray | None) -> None:
    expected = np.sort(scores)[::-1][:_BEST]
    if found is None or len(found) != _BEST or not np.allclose(scores[found], expected, atol=0.02):
        raise RuntimeError(f"an index {verb} on the GPU gives other results than the CPU")
