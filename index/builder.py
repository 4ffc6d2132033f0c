"""Which kind of index to build, and when to build it anew."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from ..ranking.arrays import Floats, Tensors
from ..ranking.events import History
from ..ranking.model import Model
from ..ranking.recommend import recommend
from .search import Fill, Index, fill_on_cpu

FLAT_UP_TO = 100_000
MIN_RECALL = 0.97
_TUNED_RECALL = 0.99  # Leaves room for other users, and for the model to move.
_MAX_UNINDEXED = 2000  # Every request scores each of them exactly.
_FEWEST_PROBES = 4
_WATCHED_USERS, _TUNING_USERS = 32, 128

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
REFUSED = Counter("tiderank_index_refused_total", "Indexes that failed their check of recall.")

log = logging.getLogger(__name__)


def recall(model: Model, index: Index, histories: Sequence[History]) -> float:
    """The share of the lists served through the index that is as good as the exact top 10."""
    return _share_as_good(_top_scores(model, index, histories), _top_scores(model, None, histories))


def build(model: Model, histories: Sequence[History], fill: Fill = fill_on_cpu) -> Index:
    """A large catalogue is clustered if, for these users, a small part of it holds the best."""
    if model.size > FLAT_UP_TO and len(histories) >= _WATCHED_USERS:
        index, exact = Index.clustered(model, fill), _top_scores(model, None, histories)
        index.probes = _FEWEST_PROBES
        while index.probes <= index.clusters / 4:
            if _share_as_good(_top_scores(model, index, histories), exact) >= _TUNED_RECALL:
                return index
            index.probes *= 2
    return Index.flat(model)


def _top_scores(model: Model, index: Index | None, histories: Sequence[History]) -> list[Floats]:
    scores = []
    for history in histories:
        eligible = np.ones(model.size, np.bool_)
        eligible[history.items[history.items < model.size]] = False
        scores.append(recommend(model, index, history, eligible, 10).scores)
    return scores


def _share_as_good(served: list[Floats], exact: list[Floats]) -> float:
    """By score, since items may tie."""
    hits = [s >= e.min(initial=np.inf) - 1e-4 for s, e in zip(served, exact, strict=True)]
    found = np.concatenate([np.ones(0, np.bool_), *hits])
    return float(found.mean()) if len(found) else 1.0


class Builder:
    """Rebuilds on a period while the model changes, and sooner when the index falls behind it."""

    def __init__(
        self,
        period_seconds: float,
        sample_histories: Callable[[int], Sequence[History]],
        publish: Callable[[int, Tensors], None],
        fill: Fill = fill_on_cpu,
    ) -> None:
        self._fill = fill
        self._period_seconds = period_seconds
        self._sample_histories = sample_histories
        self._publish = publish
        self._index: Index | None = None
        self._probed_version = self._refused_version = 0

    def keep_up_with(self, model: Model, is_wanted: bool = False) -> None:
        """An index that fails its check is dropped, and the next model gets another try."""
        if model.version == self._refused_version or not (is_wanted or self._is_due(model)):
            return
        with REBUILD_SECONDS.time():
            index = self._built(model)
            RECALL.set(found := recall(model, index, self._sample_histories(_TUNING_USERS)))
            if found >= MIN_RECALL:
                self._publish(index.version, index.to_tensors())
                self._index = index
                return
        REFUSED.inc()
        log.error("Not published: an index that finds %.0f%% of the exact top 10.", 100 * found)
        self._refused_version = model.version

    def _built(self, model: Model) -> Index:
        histories = self._sample_histories(_TUNING_USERS)
        try:
            return build(model, histories, self._fill)
        except RuntimeError as error:  # Such as a GPU that is out of memory.
            log.error("Building a flat index instead: %s", error)
            return Index.flat(model)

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
        RECALL.set(found := recall(model, index, self._sample_histories(_WATCHED_USERS)))
        return found < MIN_RECALL
