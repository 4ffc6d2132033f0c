"""FAISS on a GPU: a real one if there is one, and a CPU index that pretends."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import psutil
import pytest
from harness import eventually, is_gone
from planted import history, random_snapshot

from tiderank.core.sets import ItemSets
from tiderank.index.checks import gpu_for_building, gpu_for_searching
from tiderank.index.gpu import Gpu
from tiderank.index.search import Index
from tiderank.ranking.model import Model

MODEL = Model(random_snapshot(5000))
EVERYTHING = ItemSets.alone(MODEL.items)


def best(query, count=10):
    return np.argsort(-MODEL.table @ query)[:count].tolist()


def test_calls_at_once_share_searches_and_each_gets_its_own_answer(pretend_gpu):
    gpu, queries = Gpu(0), [MODEL.query(history(n)) for n in range(64)]
    served = gpu.serve(Index.flat(MODEL), MODEL.table)
    with ThreadPoolExecutor(16) as callers:
        found = callers.map(
            lambda n: served.search(queries[n][None], 1 + n, EVERYTHING, False)[0][
                : 1 + n
            ].tolist(),
            range(64),
        )
        assert list(found) == [best(query, 1 + n) for n, query in enumerate(queries)]
    assert sum(gpu._resources.batches) == 64 > len(gpu._resources.batches)


def test_a_replaced_index_still_answers_from_its_own_rows(gpu):
    served, query = gpu.serve(Index.flat(MODEL), MODEL.table), MODEL.query(history(1))
    other = Model(random_snapshot(5000, seed=1))
    gpu.serve(Index.flat(other), other.table)
    assert served.search(query[None], 10, EVERYTHING, False)[0][:10].tolist() == best(query)


def test_a_search_that_fails_is_made_on_the_cpu(pretend_gpu, monkeypatch, caplog):
    served, query = Gpu(0).serve(Index.flat(MODEL), MODEL.table), MODEL.query(history(1))
    monkeypatch.setenv("PRETEND_FAULT", "broken")
    assert served.search(query[None], 10, EVERYTHING, False)[0][:10].tolist() == best(query)
    assert "Searching on the CPU" in caplog.text


def test_a_sound_gpu_passes_its_check(gpu):
    for choose in (gpu_for_building, gpu_for_searching):
        chosen, problem = choose("cuda:0")
        assert chosen and not problem
        assert choose("cpu") == (None, "")


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("broken", "the search failed"),
        ("wrong", "other results than the CPU"),
        ("check count abort", "CUDA error 803"),
    ],
)
def test_a_gpu_that_fails_or_is_wrong_is_not_used(pretend_gpu, monkeypatch, fault, why):
    monkeypatch.setenv("PRETEND_FAULT", fault)
    chosen, problem = gpu_for_building("auto")
    assert chosen is None
    assert why in problem
    assert os.getpid() not in dict(pretend_gpu())


def test_a_missing_gpu_is_a_problem_only_if_searches_were_to_use_it(pretend_gpu, monkeypatch):
    monkeypatch.setenv("PRETEND_FAULT", "absent")
    assert gpu_for_building("cuda") == (None, "")
    assert "faiss-gpu" in gpu_for_searching("cuda").problem


def test_the_cpu_device_never_touches_cuda(pretend_gpu):
    assert gpu_for_building("cpu") == gpu_for_searching("cpu") == (None, "")
    assert pretend_gpu() == []


def test_without_the_gpu_package_no_process_is_started(monkeypatch):
    monkeypatch.delattr(faiss, "StandardGpuResources", raising=False)
    monkeypatch.delattr(subprocess, "Popen")
    assert gpu_for_building("auto") == (None, "")
    assert "faiss-gpu" in gpu_for_searching("cuda").problem


def test_a_check_that_hangs_is_given_up_and_killed(pretend_gpu, monkeypatch):
    monkeypatch.setenv("PRETEND_FAULT", "check count hang")
    monkeypatch.setattr("tiderank.index.checks._CHECK_SECONDS", 0.5)
    before = psutil.Process().children()
    assert gpu_for_building("auto") == (None, "the check took over 0.5 s")
    assert psutil.Process().children() == before


def test_a_check_dies_with_its_parent(pretend_gpu, monkeypatch):
    monkeypatch.setenv("PRETEND_FAULT", "check count hang")
    program = "from tiderank.index.checks import gpu_for_building; gpu_for_building('auto')"
    with subprocess.Popen([sys.executable, "-c", program, "builder"]) as parent:
        try:
            ((pid, _),) = eventually(pretend_gpu, "the check hangs")
            check = psutil.Process(pid)
            assert check.ppid() == parent.pid
        finally:
            parent.kill()
    eventually(lambda: is_gone(check), "the check is gone", 20)


def test_little_of_the_cards_memory_is_reserved(pretend_gpu):
    resources = Gpu(0)._resources
    assert resources.reserved <= 256 << 20 and resources.pinned == 0
