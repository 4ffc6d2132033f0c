"""FAISS on a GPU: building indexes for any worker, and searching for this one."""

import logging
import queue
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.sets import ItemSets
from .search import FLAT_SPARE, Index, faiss

MOST_RESULTS = 2048  # FAISS's limit on a GPU.
_OVER_FETCH = 2
_SCRATCH_BYTES = 128 << 20  # FAISS would reserve 1.5 GiB in each process, beside the trainer.

log = logging.getLogger(__name__)


class _Call(NamedTuple):
    query: Floats
    wanted: int
    answer: Future[Ints | None]


def _small_resources() -> Any:
    """A search that needs more scratch memory allocates it for the moment."""
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    resources.setPinnedMemory(0)  # Only searches with over 256 MiB of queries use it.
    return resources


class Gpu:
    """FAISS lets one thread at a time use a GPU's resources, so all of it happens on one."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._thread = ThreadPoolExecutor(1, "faiss-gpu")
        self._resources = self._thread.submit(_small_resources).result()
        self._resident: Any = None
        self._serving: GpuSearch | None = None

    def nearest(self, centres: Floats, rows: Floats) -> Ints:
        """Each row's best centre, which is nearly all the arithmetic of building an index."""
        return self._thread.submit(lambda: self._flat(centres).search(rows, 1)[1].ravel()).result()

    def serve(self, index: Index, rows: Floats) -> "GpuSearch":
        """Replace the resident index. Until that is done, calls are searched on the CPU.

        `rows` are those of the index's items, in the order of their numbers.
        """
        self._serving = None
        self._thread.submit(self._load, rows).result()
        self._serving = GpuSearch(index, self)
        return self._serving

    def best(
        self, search: "GpuSearch", queries: Floats, counts: Sequence[int]
    ) -> list[Ints | None]:
        """The best items for each query, unfiltered, or None where the CPU must search instead."""
        calls = [
            _Call(query, count, Future()) for query, count in zip(queries, counts, strict=True)
        ]
        for call in calls:
            if search is self._serving and call.wanted <= MOST_RESULTS:
                search.waiting.put(call)
            else:
                call.answer.set_result(None)
        if not search.waiting.empty():
            self._thread.submit(self._answer, search)
        return [call.answer.result() for call in calls]

    def _flat(self, table: Floats) -> Any:
        empty = faiss.IndexFlatIP(table.shape[1])
        (index := faiss.index_cpu_to_gpu(self._resources, self._number, empty)).add(table)
        return index

    def _load(self, table: Floats) -> None:
        self._resident = None  # Frees its memory first.
        self._resident = self._flat(table)

    def _answer(self, search: "GpuSearch") -> None:
        """One search for all the calls that arrived during the last."""
        calls = [search.waiting.get() for _ in range(search.waiting.qsize())]
        answers: list[Ints | None] = [None] * len(calls)
        try:
            if calls and search is self._serving:
                queries = np.stack([call.query for call in calls])
                found = self._resident.search(queries, max(call.wanted for call in calls))[1]
                answers = [search.numbers[row[row >= 0]] for row in found]
        except RuntimeError as error:
            log.error("Searching on the CPU until the next index: %s", error)
            self._serving = None
        finally:
            for call, answer in zip(calls, answers, strict=True):
                call.answer.set_result(answer)


class GpuSearch:
    """An exact search of an index's items. A GPU ignores selectors, so it filters afterwards."""

    def __init__(self, index: Index, gpu: Gpu) -> None:
        self.items, self.generation = index.items, index.generation
        self.clusters, self.reach = index.clusters, index.reach
        self.numbers = index.items.members()  # The item in each of the GPU's rows.
        self.waiting: queue.SimpleQueue[_Call] = queue.SimpleQueue()
        self._index = index
        self._gpu = gpu

    def prefers_walk(self, k: int, is_blend: bool) -> bool:
        return False

    def search(self, queries: Floats, k: int, eligible: ItemSets, of_items: bool) -> list[Ints]:
        count, results = 2 * k + FLAT_SPARE, []
        enough = [_OVER_FETCH * count * len(self.items) // max(len(own), 1) for own in eligible]
        unfiltered = self._gpu.best(self, queries, enough)
        for query, own, best in zip(queries, eligible, unfiltered, strict=True):
            if best is not None and len(found := own.among(best)) >= count:
                results.append(found[:count])
            else:
                results += self._index.search(query[None], k, ItemSets.alone(own), of_items)
        return results
