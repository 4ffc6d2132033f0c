"""FAISS indexes over the model's rows. They propose candidates; the model scores them."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import faiss as _faiss
import numpy as np

from ..ranking.arrays import Floats, Ints, Tensors
from ..ranking.compiled import Matrix, compiled, dot
from ..ranking.model import Model
from ..ranking.sets import ItemSet
from ..ranking.trend import TREND_TERMS

faiss: Any = _faiss  # Its Python methods are patched in at import, out of a type checker's sight.

FLAT_SPARE = 100  # The index lags the model, so its order is only nearly right.
_CODES_PER_SKETCH = 3  # Scanning that many codes costs about as much as one item of the model's.
# The last candidate should lie this many errors below the k-th. In a crowd it must lie further,
# since the k-th is then there by luck, and the centres say less than they were tuned to.
_BLURS, _BLURS_IN_A_CROWD = 2.5, 4.5
_WIDENING, _ENOUGH_CANDIDATES = 6, 1500
_CODED_FIELDS = ("centres", "sizes", "blur", "reaches")
_NOTHING = np.zeros(0, np.int64)


@dataclass
class Index:
    """A flat index. No index is changed once published, so searches may overlap."""

    version: int
    lineage: int
    built_at: float
    size: int
    _index: Any

    @classmethod
    def flat(cls, model: Model) -> Self:
        (index := faiss.IndexFlatIP(model.width)).add(model.table)
        return cls(model.version, model.lineage, time.time(), model.size, index)

    def search(self, query: Floats, k: int, eligible: ItemSet) -> Ints:
        selector = _selector(eligible)
        parameters = faiss.SearchParameters(sel=selector)
        found = self._index.search(query[None], 2 * k + FLAT_SPARE, params=parameters)[1][0]
        return found[found >= 0]  # A short result is padded with -1.

    def to_tensors(self) -> Tensors:
        facts = {name: getattr(self, name) for name in ("version", "lineage", "built_at")}
        return {n: np.asarray(v) for n, v in facts.items()} | {
            "faiss": faiss.serialize_index(self._index)
        }

    @staticmethod
    def from_tensors(tensors: Tensors) -> "Index":
        index = faiss.deserialize_index(tensors["faiss"])
        version, lineage, built_at = (tensors[n].item() for n in ("version", "lineage", "built_at"))
        common = version, lineage, built_at, index.ntotal, index
        if "centres" not in tensors:
            return Index(*common)
        centres, sizes, blur, reaches = (tensors[name].copy() for name in _CODED_FIELDS)
        reaches = [
            Reach(slack, int(probes), int(spare)) for slack, probes, spare in reaches.tolist()
        ]
        return CodedIndex(*common, centres, sizes, blur.item(), reaches)


class Reach(NamedTuple):
    """How hard a search looks."""

    slack: float  # By how much an item may beat its cluster's centre, for a taste of length 1.
    probes: int  # Clusters that are searched before anything is known of the scores.
    spare: int  # Candidates beyond 2k.


@compiled
def _promise(centres: Matrix, query: Floats, promises: Floats) -> float:
    """Scores the centres, and returns the length of the taste."""
    for cluster in range(len(centres)):
        promises[cluster] = dot(centres[cluster], query)
    return np.sqrt(dot(query[:-TREND_TERMS], query[:-TREND_TERMS]))


@compiled
def _open(promises: Floats, bar: float, most: int, opened: Ints, count: int) -> int:
    """Adds the best clusters above the bar to the `count` that are open, up to `most` in all."""
    while count < most:
        best = 0
        for cluster in range(len(promises)):
            best = cluster if promises[cluster] > promises[best] else best
        if not promises[best] > bar:
            break
        opened[count], promises[best] = best, -np.inf
        count += 1
    return count


@dataclass
class CodedIndex(Index):
    """Fast-scan codes of two bits an entry, in one cluster or in many.

    A cluster's centre holds its items' direction and the highest of their counts. The first few
    clusters set a bar. The search is made again, wider, if another cluster might clear it, or if
    too many items are too near it for the codes to tell apart. So a vague taste, a filter, a long
    history or a large k each get as much work as they need.
    """

    centres: Floats
    sizes: Ints
    blur: float  # The codes' usual error, for a taste of length 1.
    reaches: list[Reach]  # For queries that weigh the trend, and for those that do not.

    def search(self, query: Floats, k: int, eligible: ItemSet) -> Ints:
        slack, probes, spare = self.reaches[query.item(-1) == 0]
        promises, opened = np.empty(len(self.sizes), np.float32), np.empty_like(self.sizes)
        length = _promise(self.centres, query, promises)
        if not length > 0:  # The codes keep too little of the trend to rank by it alone.
            return _NOTHING
        probes, wanted = _open(promises, -np.inf, probes, opened, 0), 2 * k + spare
        gap = _BLURS * self.blur
        while True:
            scores, found = self._scan(query, opened[:probes], wanted, eligible)
            bar = scores.item(k - 1) if found.item(k - 1) >= 0 else -np.inf
            is_crowded = found.item(-1) >= 0 and scores.item(-1) > bar - gap * length
            if is_crowded:
                gap = _BLURS_IN_A_CROWD * self.blur
                slack = max(slack, gap)
            most = min(_WIDENING * probes, len(opened))
            probes, before = _open(promises, bar - slack * length, most, opened, probes), probes
            if is_crowded and wanted < _ENOUGH_CANDIDATES + 2 * k:
                wanted *= _WIDENING
            elif probes == before:
                return found
            if self.sizes[opened[:probes]].sum() > _CODES_PER_SKETCH * len(eligible):
                return _NOTHING

    def to_tensors(self) -> Tensors:
        own = {name: np.asarray(getattr(self, name)) for name in _CODED_FIELDS}
        return super().to_tensors() | own

    def _scan(
        self, query: Floats, clusters: Ints, count: int, eligible: ItemSet
    ) -> tuple[Floats, Ints]:
        """Through FAISS's bare call, since its wrapper costs as much as the search."""
        parameters, selector = faiss.SearchParametersIVF(), _selector(eligible)
        parameters.sel, parameters.nprobe = selector, len(clusters)
        scores, found = np.empty(count, np.float32), np.empty(count, np.int64)
        query, pointer = in_pairs(query), faiss.swig_ptr
        self._index.search_preassigned_c(
            1, pointer(query), count, pointer(clusters), None, pointer(scores), pointer(found),
            False, parameters,
        )  # fmt: skip
        return scores, found


def in_pairs(rows: Floats) -> Floats:
    """A code stands for two entries, so an odd width gets a zero in front."""
    return np.insert(rows, 0, 0, axis=-1) if rows.shape[-1] % 2 else rows


def _selector(eligible: ItemSet) -> Any:
    """It borrows the set's memory, and FAISS's parameters only borrow it in turn."""
    return faiss.IDSelectorBitmap(
        eligible.words.nbytes, faiss.swig_ptr(eligible.words.view(np.uint8))
    )
