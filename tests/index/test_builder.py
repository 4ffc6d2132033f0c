import numpy as np
import pytest
from planted import clustered_model, history, random_snapshot
from prometheus_client import REGISTRY

from tiderank.core.sets import ItemSets
from tiderank.index import builder as building
from tiderank.index.builder import Builder, build, recall
from tiderank.index.fast_scan import read_index
from tiderank.index.search import Index
from tiderank.ranking.layout import BLANKNESS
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
    refitted = {"version": 4, "seed": 1, "generation": 8}
    assert built_versions(3600, unmoved, moved, refitted) == [1, 3, 4]


@pytest.mark.parametrize(("size", "clusters"), [(4000, 0), (9000, 1), (20_000, 100)])
@pytest.mark.parametrize("users", [0, 128])
def test_the_kind_follows_the_size_and_is_tuned_for_users_it_has_not_seen(size, clusters, users):
    model, rng = clustered_model(size, 32), np.random.default_rng(0)
    histories = [history(*rng.integers(0, size, 3)) for _ in range(400)]
    index = build(model, histories[:users])
    assert len(getattr(index, "sizes", ())) == clusters
    assert recall(model, index, histories[200:]) >= building.MIN_RECALL


def test_a_catalogue_without_clusters_is_searched_widely_enough():
    model = Model(random_snapshot(15_000, dimensions=128))
    histories = [history(n, n + 1, n + 2) for n in range(200)]
    assert recall(model, build(model, histories[:100]), histories[100:]) >= building.MIN_RECALL


def test_a_catalogue_of_which_nothing_is_known_gets_an_index():
    blank = {
        "embeddings": np.zeros((15_000, 8), np.float32),
        "levels": np.full((15_000, 8), -np.inf),
    }
    model = Model(random_snapshot(15_000, **blank))
    assert recall(model, build(model, []), HISTORIES) == 1


@pytest.mark.parametrize("size", [4000, 9000, 20_000])
@pytest.mark.parametrize("blank_share", [0.005, 0.5, 0.95])
def test_blank_items_crowd_no_known_one_out_of_an_index(size, blank_share):
    """Though every known item points away from the query, and so scores below zeros."""
    rng, embeddings = np.random.default_rng(0), clustered_model(size, 32).table[:, :32].copy()
    embeddings[:, 0] = -0.3 - np.abs(embeddings[:, 0])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    embeddings[(is_blank := rng.random(size) < blank_share)] = 0
    levels = np.where(is_blank[:, None], -np.inf, np.zeros(8))
    model = Model(random_snapshot(size, dimensions=32, embeddings=embeddings, levels=levels))
    histories = [history(*rng.choice(np.flatnonzero(~is_blank), 3)) for _ in range(200)]
    index = build(model, histories[:100])
    assert recall(model, index, histories[100:]) >= building.MIN_RECALL
    query = np.zeros((1, model.width), np.float32)
    query[0, [0, BLANKNESS]] = 5, -5
    (found,) = index.search(query, 10, ItemSets.alone(model.items), False)
    assert len(found) >= 10 and not is_blank[found[:10]].any()


def test_an_index_of_rows_without_blankness_is_read_but_never_searched():
    model = Model(random_snapshot(5000))
    tensors = build(Model(random_snapshot(5000, dimensions=7)), []).to_tensors()  # As narrow.
    assert read_index(tensors).generation == model.generation
    del tensors["layout"]
    assert recall(model, read_index(tensors), HISTORIES) == 1


def test_an_index_without_blocks_for_a_walk_is_still_searched():
    model = clustered_model(20_000, 32)
    tensors = build(model, HISTORIES).to_tensors()
    older = {name: own for name, own in tensors.items() if not name.startswith("clusters.")}
    older["efforts"] = tensors["efforts"][:, :4]
    assert len(older) < len(tensors)
    assert recall(model, read_index(older), HISTORIES) >= building.MIN_RECALL


def test_the_check_of_recall_covers_the_walk():
    model = clustered_model(20_000, 32)
    index = build(model, HISTORIES)
    index.clusters.members[:] %= 1000
    assert recall(model, index, HISTORIES) < 0.5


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
