import threading
import time

import faiss
import pytest

from tiderank.index.gpu import MOST_RESULTS, Gpu


class PretendGpuIndex:
    """A CPU index with the limits that FAISS documents for its GPU indexes."""

    def __init__(self, resources, index):
        self.resources, self.index = resources, index

    def add(self, table):
        self._owned().add(table)

    def search(self, queries, k, params=None):
        if k > MOST_RESULTS or self.resources.is_broken:
            raise RuntimeError("the search failed")
        self.resources.batches.append(len(queries))
        time.sleep(0.002)
        return self._owned().search(queries * self.resources.sign, k)

    def _owned(self):
        assert threading.current_thread() is self.resources.thread
        return self.index


class PretendResources:
    is_broken, sign = False, 1

    def __init__(self):
        self.thread, self.batches = threading.current_thread(), []


@pytest.fixture
def pretend_gpu(monkeypatch):
    """Makes FAISS seem to have one GPU."""
    replacements = {
        "get_num_gpus": lambda: 1,
        "StandardGpuResources": PretendResources,
        "index_cpu_to_gpu": lambda resources, _, index: PretendGpuIndex(resources, index),
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(faiss, name, replacement, raising=False)
    return PretendResources


@pytest.fixture(params=["pretend", "real"])
def gpu(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_gpu")
    elif not faiss.get_num_gpus():
        pytest.skip("FAISS sees no GPU")
    return Gpu(0)
