"""A FAISS index over the model's table. It proposes candidates; the model scores them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import faiss as _faiss
import numpy as np

from ..ranking.arrays import Floats, Ints, Mask, Tensors
from ..ranking.model import Model

faiss: Any = _faiss  # Its Python methods are patched in at import, out of a type checker's sight.

Fill = Callable[[Any, Floats], Any]  # From an empty FAISS index to a trained one with these rows.


def fill_on_cpu(empty: Any, table: Floats) -> Any:
    empty.train(table)
    empty.add(table)
    return empty


@dataclass
class Index:
    """Never changed once published, so searches may overlap."""

    version: int
    lineage: int
    built_at: float
    size: int
    _index: Any

    @classmethod
    def flat(cls, model: Model) -> Self:
        return cls._of(model, fill_on_cpu(faiss.IndexFlatIP(model.table.shape[1]), model.table))

    @classmethod
    def clustered(cls, model: Model, fill: Fill = fill_on_cpu) -> Self:
        """Searches only the `probes` clusters whose centres score highest."""
        kind = f"IVF{math.isqrt(model.size)},Flat"
        empty = faiss.index_factory(model.table.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
        return cls._of(model, fill(empty, model.table))

    @property
    def clusters(self) -> int:
        return getattr(self._index, "nlist", 1)

    @property
    def probes(self) -> int:
        return getattr(self._index, "nprobe", 1)

    @probes.setter
    def probes(self, count: int) -> None:
        self._index.nprobe = count

    def rows(self) -> Floats:
        return self._index.reconstruct_n(0, self.size)

    def search(self, query: Floats, count: int, eligible: Mask) -> Ints:
        bitmap = np.packbits(eligible, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        if self.clusters == 1:
            parameters = faiss.SearchParameters(sel=selector)
        else:  # The fewer items pass the filter, the further afield the best of them lie.
            probes = round(self.probes * max(self.size / max(np.count_nonzero(eligible), 1), 1))
            parameters = faiss.SearchParametersIVF(sel=selector, nprobe=min(probes, self.clusters))
        found = self._index.search(query[None], count, params=parameters)[1][0]
        return found[found >= 0]  # A short result is padded with -1.

    def to_tensors(self) -> Tensors:
        return {
            "version": np.asarray(self.version),
            "lineage": np.asarray(self.lineage),
            "built_at": np.asarray(self.built_at),
            "faiss": faiss.serialize_index(self._index),
        }

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        index = faiss.deserialize_index(tensors["faiss"])
        version, lineage, built_at = (tensors[n].item() for n in ("version", "lineage", "built_at"))
        return cls(version, lineage, built_at, index.ntotal, index)

    @classmethod
    def _of(cls, model: Model, index: Any) -> Self:
        return cls(model.version, model.lineage, time.time(), model.size, index)
