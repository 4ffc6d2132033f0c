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
    scores = queries @ table.T
    _compare("built", scores.max(axis=1), scores[range(_QUERIES), gpu.nearest(table, queries)])
    served = gpu.serve(Index(0, 0, 0, _ROWS, None), table)
    for found, own in zip(gpu.best(served, queries, [_BEST] * _QUERIES), scores, strict=True):
        _compare("searched", np.sort(own)[::-1][:_BEST], own[:0] if found is None else own[found])


def _compare(verb: str, expected: Floats, found: Floats) -> None:
    if len(found) != len(expected) or not np.allclose(found, expected, atol=0.02):
        raise RuntimeError(f"an index {verb} on the GPU gives other results than the CPU")
