"""FAISS on a GPU: a real one if there is one, and a CPU index that pretends."""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
from planted import history, random_snapshot

from tiderank.index.checks import gpu_for_building, gpu_for_searching
from tiderank.index.gpu import Gpu
from tiderank.index.search import Index
from tiderank.ranking.model import Model
from tiderank.ranking.sets import ItemSets

MODEL = Model(random_snapshot(5000))
EVERYTHING = ItemSets.alone(MODEL.items)


def best(query, count=10):
    return np.argsort(-MODEL.table @ query)[:count].tolist()


def test_calls_at_once_share_searches_and_each_gets_its_own_answer(pretend_gpu):
    gpu, queries = Gpu(0), [MODEL.query(history(n)) for n in range(64)]
    served = gpu.serve(Index.flat(MODEL), MODEL.table)
    with ThreadPoolExecutor(16) as callers:
        found = callers.map(
            lambda n: served.search(queries[n][None], 1 + n, EVERYTHING)[0][: 1 + n].tolist(),
            range(64),
        )
        assert list(found) == [best(query, 1 + n) for n, query in enumerate(queries)]
    assert sum(gpu._resources.batches) == 64 > len(gpu._resources.batches)


def test_a_replaced_index_still_answers_from_its_own_rows(gpu):
    served, query = gpu.serve(Index.flat(MODEL), MODEL.table), MODEL.query(history(1))
    other = Model(random_snapshot(5000, seed=1))
    gpu.serve(Index.flat(other), other.table)
    assert served.search(query[None], 10, EVERYTHING)[0][:10].tolist() == best(query)


def test_a_search_that_fails_is_made_on_the_cpu(pretend_gpu, monkeypatch, caplog):
    served, query = Gpu(0).serve(Index.flat(MODEL), MODEL.table), MODEL.query(history(1))
    monkeypatch.setattr(pretend_gpu, "is_broken", True)
    assert served.search(query[None], 10, EVERYTHING)[0][:10].tolist() == best(query)
    assert "Searching on the CPU" in caplog.text


def test_a_sound_gpu_passes_its_check(gpu):
    for choose in (gpu_for_building, gpu_for_searching):
        chosen, problem = choose("cuda:0")
        assert chosen and not problem
        assert choose("cpu") == (None, "")


@pytest.mark.parametrize(
    ("fault", "why"),
    [(("is_broken", True), "the search failed"), (("sign", -1), "other results than the CPU")],
)
def test_a_gpu_that_fails_or_is_wrong_is_not_used(pretend_gpu, monkeypatch, fault, why):
    monkeypatch.setattr(pretend_gpu, *fault)
    chosen, problem = gpu_for_building("auto")
    assert chosen is None
    assert why in problem


def test_a_missing_gpu_is_a_problem_only_if_searches_were_to_use_it(monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    assert gpu_for_building("cuda") == (None, "")
    assert "faiss-gpu" in gpu_for_searching("cuda").problem
