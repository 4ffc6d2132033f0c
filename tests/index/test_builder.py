import numpy as np
from planted import history, random_snapshot
from prometheus_client import REGISTRY

from tiderank.index import builder as building
from tiderank.index.builder import Builder, build, recall
from tiderank.index.search import Index
from tiderank.ranking.model import Model

HISTORIES = [history(n, n + 1) for n in range(20)]


def test_recall_falls_when_the_model_has_left_the_index_behind():
    model = Model(random_snapshot(5000))
    index = Index.flat(model)
    assert recall(model, index, HISTORIES) == 1
    assert recall(Model(random_snapshot(5000, seed=1)), index, HISTORIES) < 0.5


def built_versions(period_seconds, *models):
    built = []
    builder = Builder(period_seconds, lambda _: HISTORIES, lambda version, _: built.append(version))
    for fields in ({}, *models):
        builder.keep_up_with(Model(random_snapshot(5000, **fields)))
    return built


def test_the_index_is_rebuilt_on_the_period_only_if_the_model_has_changed():
    assert built_versions(0, {}, {"version": 2}, {"version": 2}) == [1, 2]


def test_the_index_is_rebuilt_early_after_a_refit_or_when_its_recall_drops():
    unmoved, moved = {"version": 2}, {"version": 3, "seed": 1}
    refitted = {"version": 4, "seed": 1, "lineage": 8}
    assert built_versions(3600, unmoved, moved, refitted) == [1, 3, 4]


def test_a_large_catalogue_is_clustered_with_as_many_probes_as_unseen_users_need(monkeypatch):
    monkeypatch.setattr(building, "FLAT_UP_TO", 5000)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(50, 32))[np.arange(20_000) % 50] + rng.normal(0, 0.5, (20_000, 32))
    model = Model(random_snapshot(20_000, dimensions=32, vectors=vectors.astype(np.float32)))
    histories = [history(*rng.integers(0, 20_000, 3)) for _ in range(400)]
    index = build(model, histories[:200])
    assert 1 < index.probes <= index.clusters / 4
    assert recall(model, index, histories[200:]) >= building.MIN_RECALL
    assert build(model, histories[:3]).clusters == 1  # Too few to tune on.


def test_a_catalogue_without_clusters_stays_flat(monkeypatch):
    monkeypatch.setattr(building, "FLAT_UP_TO", 1000)
    model = Model(random_snapshot(5000, dimensions=128))
    assert build(model, [history(n, n + 1, n + 2) for n in range(100)]).clusters == 1


def test_an_index_that_misses_the_best_is_not_published_and_the_next_is(monkeypatch):
    built, before = [], REGISTRY.get_sample_value("tiderank_index_refused_total")
    builder = Builder(0, lambda _: HISTORIES, lambda version, _: built.append(version))
    with monkeypatch.context() as patch:
        patch.setattr(
            building, "build", lambda *_: Index.flat(Model(random_snapshot(5000, seed=1)))
        )
        for _ in range(2):
            builder.keep_up_with(Model(random_snapshot(5000)))
    builder.keep_up_with(Model(random_snapshot(5000, version=2)))
    assert (built, REGISTRY.get_sample_value("tiderank_index_refused_total")) == ([2], before + 1)
