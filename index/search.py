"""A FAISS index over the model's table. It proposes candidates; the model scores them."""

import time
from dataclasses import dataclass
from typing import Any, Self

import faiss
import numpy as np

from ..ranking.arrays import Floats, Ints, Mask, Tensors
from ..ranking.model import Model

_faiss: Any = faiss  # Its Python methods are patched in at import, out of a type checker's sight.


@dataclass
class Index:
    """Never changed once built, so searches may overlap."""

    version: int
    lineage: int
    built_at: float
    size: int
    _index: Any

    @classmethod
    def build(cls, model: Model) -> Self:
        index = _faiss.IndexFlatIP(model.table.shape[1])
        index.add(model.table)
        return cls(model.version, model.lineage, time.time(), model.size, index)

    def search(self, query: Floats, count: int, eligible: Mask) -> Ints:
        bitmap = np.packbits(eligible, bitorder="little")
        selector = _faiss.IDSelectorBitmap(len(bitmap), _faiss.swig_ptr(bitmap))
        parameters = _faiss.SearchParameters(sel=selector)
        found = self._index.search(query[None], count, params=parameters)[1][0]
        return found[found >= 0]  # A short result is padded with -1.

    def to_tensors(self) -> Tensors:
        return {
            "version": np.asarray(self.version),
            "lineage": np.asarray(self.lineage),
            "built_at": np.asarray(self.built_at),
            "faiss": _faiss.serialize_index(self._index),
        }

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        index = _faiss.deserialize_index(tensors["faiss"])
        version, lineage, built_at = (tensors[n].item() for n in ("version", "lineage", "built_at"))
        return cls(version, lineage, built_at, index.ntotal, index)
