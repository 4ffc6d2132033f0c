"""Which kind of index to build, and when to build it anew."""

import logging
import math
import time
from collections.abc import Callable, Sequence

from prometheus_client import Counter, Gauge, Histogram

from ..core.arrays import Tensors
from ..core.events import History
from ..ranking.model import Model
from ..ranking.retrieve import SCANNED_UP_TO
from .coding import Nearest, coded, nearest_on_cpu
from .search import Index
from .tuning import RecallCheck, tune

FLAT_UP_TO, UNCLUSTERED_UP_TO = SCANNED_UP_TO, 12_000
MIN_RECALL = 0.97
_MAX_UNINDEXED = 2000  # Rows that the index lacks. Every request scores them all.
_WATCHED_USERS, _TUNING_USERS = 32, 128
_WATCH_SECONDS_PER_ITEM = 3e-5  # Between recall checks, to keep them to a few percent of a core.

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
    """Recall@10 of the lists served through the index, against an exact search."""
    return RecallCheck.of_users(model, histories).served_recall(index)


def build(model: Model, histories: Sequence[History], nearest: Nearest = nearest_on_cpu) -> Index:
    if model.row_count <= FLAT_UP_TO:
        return Index.flat(model)
    clusters = 1 if model.row_count <= UNCLUSTERED_UP_TO else math.isqrt(model.row_count // 2)
    tune(index := coded(model, clusters, nearest), model, histories)
    return index


class Builder:
    """Rebuilds on a period while the model changes, and sooner when the index falls behind it."""

    def __init__(
        self,
        period_seconds: float,
        sample_histories: Callable[[int], Sequence[History]],
        publish: Callable[[int, Tensors], None],
        nearest: Nearest = nearest_on_cpu,
    ) -> None:
        self._nearest = nearest
        self._period_seconds = period_seconds
        self._sample_histories = sample_histories
        self._publish = publish
        self._index: Index | None = None
        self._probed_version = self._refused_version = 0
        self._probed_at = -math.inf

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
            return build(model, histories, self._nearest)
        except RuntimeError as error:  # Such as a GPU that is out of memory.
            log.error("Building the index on the CPU instead: %s", error)
            return build(model, histories)

    def _is_due(self, model: Model) -> bool:
        index = self._index
        if index is None or index.generation != model.generation:
            return True
        if index.version == model.version:
            return False
        if time.time() - index.built_at >= self._period_seconds:
            return True
        if len(model.items - index.items) > _MAX_UNINDEXED:
            return True
        rest = (model.row_count - UNCLUSTERED_UP_TO) * _WATCH_SECONDS_PER_ITEM
        if model.version == self._probed_version or time.monotonic() < self._probed_at + rest:
            return False
        self._probed_version, self._probed_at = model.version, time.monotonic()
        RECALL.set(found := recall(model, index, self._sample_histories(_WATCHED_USERS)))
        return found < MIN_RECALL
