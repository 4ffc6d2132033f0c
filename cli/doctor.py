"""`tiderank doctor`: the devices and libraries of this machine, and whether they work."""

import logging
import platform
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import distributions
from multiprocessing import get_context
from typing import NamedTuple

from ..runtime.settings import Settings
from .output import printable

_LIBRARIES = ("tiderank", "torch", "triton", "faiss-cpu", "faiss-gpu", "numpy", "grpcio", "redis")


class Finding(NamedTuple):
    subject: str
    text: str
    failed: bool = False


def examine(settings: Settings) -> bool:
    """Print the findings, and return whether all is well."""
    findings = [
        *_software(),
        *_apart("trainer", _trainer, settings),
        *_apart("index", _index, settings),
    ]
    for subject, text, failed in findings:
        print(f"{subject:<16}{'FAILED: ' * failed}{printable(text)}")
    return not any(finding.failed for finding in findings)


def _software() -> list[Finding]:
    versions = {package.name.replace("_", "-"): package.version for package in distributions()}
    redis = shutil.which("redis-server") or shutil.which("valkey-server")
    return [
        Finding("python", f"{platform.python_version()} on {platform.platform()}"),
        *(Finding(name, versions.get(name, "not installed")) for name in _LIBRARIES),
        Finding("redis-server", redis or "not on the PATH; install it, or pass --redis-url"),
    ]


def _apart(
    subject: str, look: Callable[[Settings], list[Finding]], settings: Settings
) -> list[Finding]:
    """In a process of its own, since torch and faiss must not meet and a driver may crash."""
    with ProcessPoolExecutor(1, get_context("spawn"), logging.disable) as process:
        try:
            return process.submit(look, settings).result()
        except Exception as error:
            return [Finding(subject, f"{type(error).__name__}: {error}", failed=True)]


def _trainer(settings: Settings) -> list[Finding]:
    from ..training.backend import gpus
    from ..training.checks import choose_backend

    backend, problems = choose_backend(settings)
    batch, subset, _ = backend.sizes(settings)
    cards = "not looked for" if settings.device == "cpu" else "; ".join(gpus())
    return [
        Finding("gpus", cards or "torch sees none"),
        *(_check(f"{kernels} kernels", problem) for kernels, problem in problems.items()),
        Finding("trainer", f"on {backend}, with batches of {batch:,} and subsets of {subset:,}"),
    ]


def _index(settings: Settings) -> list[Finding]:
    from ..index.checks import gpu_for_building, gpu_for_searching

    choices = {
        "index building": gpu_for_building(settings.device),
        "index search": gpu_for_searching(settings.search_device),
    }
    return [
        _check(subject, problem) if gpu or problem else Finding(subject, "on cpu")
        for subject, (gpu, problem) in choices.items()
    ]


def _check(subject: str, problem: str) -> Finding:
    return Finding(subject, problem or "the GPU agrees with the CPU", failed=bool(problem))
