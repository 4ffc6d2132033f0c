"""The page at /metrics: every process's counters, and gauges that are read at the scrape."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ..store import durability
from ..store.connection import StoreError, StoreReplacedError
from ..store.store import Store
from .handlers.status import GPU_PATHS, status
from .replica import Replica


class _Freshness(Collector):
    """Measured by the worker, so that it stays true when the trainer or the builder has died."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = time.time()
        if model := self._replica.model:
            yield _gauge("model_age_seconds", "Age of the served model.", now - model.published_at)
        if index := self._replica.index:
            yield _gauge("index_age_seconds", "Age of the served index.", now - index.built_at)
        try:
            current = status(self._store, self._replica)
            used, fullness = durability.memory(self._store.connection)
            yield _gauge("redis_bytes", "Memory that Redis uses.", used)
            yield _gauge(
                "redis_fullness_ratio", "Share of maxmemory in use; 0 without one.", fullness
            )
        except (StoreError, StoreReplacedError):
            current = None
        yield _gauge("redis_up", "1 if Redis answers.", current is not None)
        if current:
            running = current.training_state not in ("stopped", "failed")
            yield _gauge("trainer_up", "1 if a trainer is at work or idle.", running)
            yield _gauge(
                "trainer_held",
                "1 after a rollback, until it is ended.",
                current.training_state == "held",
            )
            lag = max(current.pending_events - (model.unfitted if model else 0), 0)
            yield _gauge("trainer_lag_events", "Events not yet learned.", lag)
            failed = GaugeMetricFamily(
                "tiderank_gpu_check_failed",
                "1 if a slower path runs in its place.",
                labels=["path"],
            )
            for path in GPU_PATHS:
                failed.add_metric([path], path in current.gpu_problems)
            yield failed
        if current and current.live_scored:
            ndcg = GaugeMetricFamily(
                "tiderank_live_ndcg", "NDCG@10 on recent events, before learning.", labels=["list"]
            )
            ndcg.add_metric(["tiderank"], current.live_ndcg)
            ndcg.add_metric(["trending"], current.trending_ndcg)
            yield ndcg


def counters() -> CollectorRegistry:
    MultiProcessCollector(collectors := CollectorRegistry())
    return collectors


def registry(store: Store, replica: Replica) -> CollectorRegistry:
    collectors = counters()
    collectors.register(_Freshness(store, replica))
    return collectors


def _gauge(name: str, description: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"tiderank_{name}", description, value)
