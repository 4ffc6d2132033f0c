"""When to build the index anew."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from prometheus_client import Gauge, Histogram

from ..ranking.arrays import Tensors
from ..ranking.events import History
from ..ranking.model import Model
from ..ranking.recommend import recommend
from .search import Index

MIN_RECALL = 0.97
_MAX_UNINDEXED = 2000  # Every request scores each of them exactly.
_PROBES = 32

REBUILD_SECONDS = Histogram(
    "tiderank_index_rebuild_seconds",
    "Time to build and publish an index.",
    buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
)
RECALL = Gauge(
    "tiderank_index_recall",
    "Share of the exact top 10 that is found through the index, for sampled users.",
    multiprocess_mode="mostrecent",
)


def recall(model: Model, index: Index, histories: Sequence[History], k: int = 10) -> float:
    """The share of the lists served through the index that is as good as the exact top k."""
    hits = [np.ones(0, np.bool_)]
    for history in histories:
        eligible = np.ones(model.size, np.bool_)
        eligible[history.items[history.items < model.size]] = False
        exact = recommend(model, None, history, eligible, k).scores
        served = recommend(model, index, history, eligible, k).scores
        hits.append(served >= exact.min(initial=np.inf) - 1e-4)  # By score, since items may tie.
    found = np.concatenate(hits)
    return float(found.mean()) if len(found) else 1.0


class Builder:
    """Rebuilds on a period while the model changes, and sooner when the index falls behind it."""

    def __init__(
        self,
        period_seconds: float,
        sample_histories: Callable[[int], Sequence[History]],
        publish: Callable[[int, Tensors], None],
    ) -> None:
        self._period_seconds = period_seconds
        self._sample_histories = sample_histories
        self._publish = publish
        self._index: Index | None = None
        self._probed_version = 0

    def keep_up_with(self, model: Model) -> None:
        if self._is_due(model):
            with REBUILD_SECONDS.time():
                index = Index.build(model)
                self._publish(index.version, index.to_tensors())
            self._index = index

    def _is_due(self, model: Model) -> bool:
        index = self._index
        if index is None or index.lineage != model.lineage:
            return True
        if index.version == model.version:
            return False
        if time.time() - index.built_at >= self._period_seconds:
            return True
        if model.size - index.size > _MAX_UNINDEXED:
            return True
        if model.version == self._probed_version:
            return False
        self._probed_version = model.version
        RECALL.set(found := recall(model, index, self._sample_histories(_PROBES)))
        return found < MIN_RECALL
