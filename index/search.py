"""A FAISS index over the model's rows. It proposes candidates; the model scores them."""

import threading
import time
from dataclasses import dataclass
from typing import Any, Self

import faiss as _faiss
import numpy as np

from ..core.arrays import Floats, Ints, Tensors, part_of
from ..core.sets import ItemSet, ItemSets
from ..ranking.loops import Clusters
from ..ranking.model import Model

faiss: Any = _faiss  # Its Python methods are patched in at import, out of a type checker's sight.

FLAT_SPARE = 100  # The index lags the model, so its order is only nearly right.
_FACTS = ("version", "generation", "built_at")
_LAYOUT, _NO_GENERATION = 2, -1  # Rows of the first layout had no blankness.


@dataclass
class Index:
    """A flat index. No index is changed once published, so searches may overlap."""

    version: int
    generation: int
    built_at: float
    items: ItemSet
    _index: Any
    clusters: Clusters | None

    @classmethod
    def flat(cls, model: Model) -> Self:
        index = faiss.IndexIDMap(faiss.IndexFlatIP(model.width))
        index.add_with_ids(model.table, model.numbers)
        return cls(model.version, model.generation, time.time(), model.items, index, None)

    def search(self, queries: Floats, k: int, eligible: ItemSets, of_items: bool) -> list[Ints]:
        """A short result is padded with -1, which is in no set."""
        return [
            self._index.search(query[None], 2 * k + FLAT_SPARE, params=parameters.of(own))[1][0]
            for query, own in zip(queries, eligible, strict=True)
        ]

    def prefers_walk(self, k: int, is_blend: bool) -> bool:
        return False

    def reach(self, of_items: bool, is_capped: bool) -> float:
        return np.inf

    def to_tensors(self) -> Tensors:
        facts = {name: np.asarray(getattr(self, name)) for name in _FACTS}
        facts["items"] = self.items.words.view(np.uint8)
        if self.clusters:
            facts |= {f"clusters.{name}": own for name, own in self.clusters._asdict().items()}
        return facts | {"layout": np.asarray(_LAYOUT), "faiss": faiss.serialize_index(self._index)}

    @classmethod
    def from_tensors(cls, tensors: Tensors, **own_fields: Any) -> Self:
        index = faiss.deserialize_index(tensors["faiss"])
        facts = {name: tensors[name].item() for name in _FACTS}
        if tensors.get("layout") != _LAYOUT:  # No query fits it, so lists are exact until the next.
            facts["generation"] = _NO_GENERATION
        if "items" in tensors:
            items = ItemSet(tensors["items"].copy().view(np.uint64), index.ntotal)
        else:  # An older index holds every number up to its size.
            items = ItemSet.of(np.arange(index.ntotal))
        stored = {name: own.copy() for name, own in part_of(tensors, "clusters").items()}
        clusters = Clusters(**stored) if stored else None
        return cls(**facts, items=items, _index=index, clusters=clusters, **own_fields)


class _Parameters(threading.local):
    """FAISS search parameters, reused per thread: making them costs as much as a search."""

    def __init__(self) -> None:
        self._selector = faiss.IDSelectorBitmap(0, None)
        self._filtered = faiss.SearchParametersIVF(sel=self._selector)
        self._unfiltered = faiss.SearchParametersIVF()

    def of(self, eligible: ItemSet | None, probes: int = 1) -> Any:
        """The result points into `eligible`, which must outlive the search."""
        assign = object.__setattr__  # FAISS's __setattr__ is slow: it checks every name.
        if eligible is not None:
            assign(self._selector, "n", eligible.words.nbytes)
            assign(self._selector, "bitmap", faiss.swig_ptr(eligible.words.view(np.uint8)))
        assign(chosen := self._unfiltered if eligible is None else self._filtered, "nprobe", probes)
        return chosen


parameters = _Parameters()
