"""What the trainer makes of the machine: its cores, and a card that torch cannot use."""

import builtins
import io
import os

import pytest
import torch
from harness import tiderank
from threadpoolctl import threadpool_info, threadpool_limits

from tiderank.training.backend import CPU
from tiderank.training.checks import choose_backend
from tiderank.training.settings import TrainingSettings

V2, V1 = "/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_{}_us"


@pytest.mark.parametrize(
    ("allowed", "cgroup", "cores"),
    [
        (6, {V2: "max 100000"}, 6),
        (64, {V2: "400000 100000"}, 4),
        (64, {V2: "50000 100000"}, 1),
        (64, {V1.format("quota"): "200000", V1.format("period"): "100000"}, 2),
    ],
)
def test_threads_follow_the_affinity_and_the_quota(monkeypatch, allowed, cgroup, cores):
    exists, opened, before = os.path.exists, open, torch.get_num_threads()
    with threadpool_limits(8, "blas"), monkeypatch.context() as patch:
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda _: {*range(allowed)}, raising=False)
        patch.setattr(os.path, "exists", lambda p: p in cgroup if "cgroup" in str(p) else exists(p))
        patch.setattr(
            builtins,
            "open",
            lambda p, *a, **k: io.StringIO(cgroup[p]) if p in cgroup else opened(p, *a, **k),
        )
        choose_backend(TrainingSettings(device="cpu"))
        threads = torch.get_num_threads()
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    torch.set_num_threads(before)
    assert threads == max(cores // 2, 1)
    assert blas <= {cores}


@pytest.fixture
def card(tmp_path, monkeypatch):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla K80'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return program


@pytest.fixture
def no_cuda(monkeypatch, tmp_path):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", init)
    monkeypatch.setattr("tiderank.training.backend._DEVICE_FILES", tmp_path, raising=False)


@pytest.mark.parametrize(("build", "why"), [(None, "without CUDA"), ("13.0", "too old")])
def test_a_card_that_torch_cannot_use_is_reported(card, no_cuda, monkeypatch, build, why):
    monkeypatch.setattr(torch.version, "cuda", build)
    backend, problems = choose_backend(TrainingSettings())
    assert backend == CPU and why in problems["GPU"]
    assert choose_backend(TrainingSettings(device="cpu")) == (CPU, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_backend(TrainingSettings()) == (CPU, {})


def test_with_a_broken_driver_only_the_device_file_shows_a_card(card, no_cuda, tmp_path):
    card.write_text("#!/bin/sh\necho 'Failed to initialize NVML'; exit 18\n")
    assert choose_backend(TrainingSettings()) == (CPU, {})
    (tmp_path / "nvidia0").touch()
    assert choose_backend(TrainingSettings()).problems["GPU"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use this machine's card")
def test_doctor_fails_on_a_card_that_torch_cannot_use(card):
    done = tiderank("doctor")
    assert done.returncode == 1
    assert "FAILED: torch" in done.stdout and "cannot use this machine's NVIDIA card" in done.stdout
