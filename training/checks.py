"""Chooses the fastest backend whose updates match the CPU's on a small test."""

import logging
from typing import NamedTuple

import joblib
import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from ..core.arrays import Tensors
from ..core.catalogue import Item
from ..core.events import Events
from .backend import CPU, REFERENCE, Backend, why_no_cuda
from .data import schedule
from .data.batches import GROUP
from .learner import Learner
from .settings import Tower, TrainingSettings

# Rounding moves a few negatives across the hinge, for a few percent. A wrong kernel is far worse.
TOLERANCE = 0.1
_PARTS = ("items", "attributes", "tower", "blend")
_ITEMS, _USERS, _EVENTS, _STEPS = 150, 40, 500, 3

log = logging.getLogger(__name__)


class Choice(NamedTuple):
    backend: Backend
    problems: dict[str, str]  # For each GPU path that was tried: what is wrong with it, or "".


def choose_backend(settings: TrainingSettings) -> Choice:
    _limit_threads(settings.training_threads)
    torch.set_flush_denormal(True)
    # Once it has freed a block this large, glibc reuses smaller ones instead of unmapping them.
    # Otherwise each step's matrices cost thousands of page faults.
    np.empty(31 << 20, np.uint8)
    if settings.device == "cpu":
        return Choice(CPU, {})
    if settings.device == "auto" and not torch.cuda.is_available():
        if not (problem := why_no_cuda()):
            return Choice(CPU, {})
        log.error("Training on the CPU: %s", problem)
        return Choice(CPU, {"GPU": problem})

    device, problems = torch.device("cuda" if settings.device == "auto" else settings.device), {}
    paths = {"fused": Backend(device, fused=True)} if settings.can_fuse else {}
    for name, backend in (paths | {"plain": Backend(device)}).items():
        problems[name] = _problem_with(backend, settings)
        if not problems[name]:
            return Choice(backend, problems)
        log.error("The %s kernels failed their check on %s: %s", name, device, problems[name])
    return Choice(CPU, problems)


def _limit_threads(training_threads: int) -> None:
    cores = joblib.cpu_count()  # Within the affinity and a container's quota.
    torch.set_num_threads(training_threads or min(max(cores // 2, 1), 8))
    for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
        blas.set_num_threads(min(blas.num_threads, cores))  # NumPy's BLAS ignores CPU quotas.


def _problem_with(backend: Backend, settings: TrainingSettings) -> str:
    try:
        torch.cuda.set_device(backend.device.index or 0)
        torch.set_float32_matmul_precision("high")  # The tower's products go to the tensor cores.
        error = disagreement(backend, settings)
    except Exception as failure:  # Drivers, compilers and imports each fail in their own way.
        return f"{type(failure).__name__}: {failure}"[:300]
    return "" if error <= TOLERANCE else f"its updates differ from the CPU's by {error:.0%}"


def disagreement(backend: Backend, settings: TrainingSettings, tower: Tower = "history") -> float:
    """The largest relative difference between its change to a part of the model and the CPU's."""
    certain = {"dropout": 0, "history_dropout": 0, "subset_size": 0, "learning_rate": 0.1}
    if settings.objective in ("bpr", "warp"):  # Each device would draw other negatives.
        certain["objective"] = "batch-bpr"
    reference, checked = (
        _learner(settings.model_copy(update=certain), b, tower) for b in (REFERENCE, backend)
    )
    rng = np.random.default_rng(0)
    # Large accumulators make the steps proportional to the gradients, so that no error is hidden.
    start = {
        name: np.full_like(weights, 1000)
        if name.endswith("squares")
        else weights + rng.normal(0, 0.02, weights.shape).astype(np.float32)
        for name, weights in reference.state()().items()
        if weights.dtype == np.float32
    }
    expected, found = (_changes(learner, start) for learner in (reference, checked))
    pairs = zip(found, expected, strict=True)
    return float(np.max([np.linalg.norm(f - e) / np.linalg.norm(e) for f, e in pairs]))


def _learner(settings: TrainingSettings, backend: Backend, tower: Tower) -> Learner:
    rng, learner = np.random.default_rng(0), Learner(settings, backend, tower=tower)
    learner.describe([Item(n, "", tags=("a", "b", str(n % 7))[n % 4 :]) for n in range(_ITEMS)])
    users, items = rng.integers(0, _USERS, _EVENTS), rng.integers(0, _ITEMS, _EVENTS)
    times = 1.7e9 + rng.exponential(3000, _EVENTS).cumsum()
    learner.remember(Events(users, items, times, rng.uniform(0.5, 2, _EVENTS).astype(np.float32)))
    return learner


def _changes(learner: Learner, start: Tensors) -> list[np.ndarray]:
    """Each step sets out from the same weights, so that small differences do not compound."""
    changes: dict[str, list[np.ndarray]] = {part: [] for part in _PARTS}
    for step in range(_STEPS):  # On a GPU the first is captured as a graph, the rest replay it.
        learner.network.load({n: torch.tensor(t, device=learner.device) for n, t in start.items()})
        starts = np.array([step * GROUP, _EVENTS - GROUP + step * 20])
        learner.step(next(schedule.stretches(starts, _EVENTS, 2 * GROUP)))
        end = learner.state()()
        for name in (name for name in start if not name.endswith("squares")):
            changes[name.partition(".")[0]].append((end[name] - start[name]).ravel())
    return [np.concatenate(own) for own in changes.values()]
