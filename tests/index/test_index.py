import numpy as np
from planted import history, random_snapshot

from tiderank.index.builder import Builder, recall
from tiderank.index.search import Index
from tiderank.ranking.model import Model

HISTORIES = [history(n, n + 1) for n in range(20)]


def test_a_stored_index_finds_the_best_eligible_items():
    model = Model(random_snapshot(5000))
    index = Index.from_tensors(Index.build(model).to_tensors())
    query = model.query(history(1, 2))
    eligible = np.arange(5000) % 3 == 0
    exact = np.argsort(-np.where(eligible, model.table @ query, -np.inf))[:50]
    assert index.search(query, 50, eligible).tolist() == exact.tolist()


def test_a_short_result_has_no_padding():
    model = Model(random_snapshot(100))
    found = Index.build(model).search(model.query(history(1)), 50, np.arange(17) >= 15)
    assert sorted(found) == [15, 16]


def test_recall_falls_when_the_model_has_left_the_index_behind():
    model = Model(random_snapshot(5000))
    index = Index.build(model)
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
