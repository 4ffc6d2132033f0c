"""The served model against plain arithmetic on its rows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import START, clustered_model, history, random_snapshot

from tiderank.core import sets
from tiderank.core.sets import ItemSet, ItemSets
from tiderank.ranking import selection
from tiderank.ranking.layout import TERMS
from tiderank.ranking.model import Model
from tiderank.ranking.queries import similarity, trend
from tiderank.ranking.retrieve import Scorer, Search
from tiderank.ranking.trend import RATES

numbers = st.lists(st.integers(0, 200), max_size=30)


@given(numbers, numbers, st.integers(0, 260))
def test_item_sets_of_any_lengths_act_as_sets(left, right, one):
    a, b = ItemSet.of(np.array(left, int)), ItemSet.where(np.bincount([*right, 0]) > 0)
    b.put(0, 0 in right)
    for found, expected in [
        (a & b, {*left} & {*right}),
        (a | b, {*left} | {*right}),
        (a - b, {*left} - {*right}),
        (b.without(np.array([*left, -1])), {*right} - {*left}),
    ]:
        assert found.members().tolist() == sorted(expected)
        assert len(found) == len(expected) and (one in found) == (one in expected)
        assert set(found.among(np.arange(-1, 300))) == expected


@given(st.lists(st.tuples(numbers, numbers), min_size=1, max_size=5), numbers)
def test_the_sets_of_a_group_each_keep_their_own(monkeypatch, rows, shared):
    monkeypatch.setattr(sets, "_FOUND_AT_ONCE", 20)
    group = ItemSets.copies(ItemSet.of(np.arange(100)), len(rows))
    for own, (excluded, _) in zip(group, rows, strict=True):
        own.discard(np.array(excluded, int))
    found = group.among([np.array(proposed, int) for _, proposed in rows], np.array(shared, int))
    for (count, items), (excluded, proposed) in zip(found, rows, strict=True):
        is_allowed = ({*range(100)} - {*excluded}).__contains__
        assert items[:count].tolist() == [*filter(is_allowed, proposed)]
        assert items[count:].tolist() == [*filter(is_allowed, shared)]


spread = st.lists(st.integers(0, 13_000), max_size=8).map(lambda own: np.array(own, int))


@given(st.lists(spread, min_size=1, max_size=3), spread, st.sampled_from([0, 70, 4096, 9000]))
def test_the_items_outside_a_set_are_those_of_any_in_the_group(monkeypatch, rows, holes, end):
    monkeypatch.setattr(sets, "_USUALLY_OUTSIDE", 3)
    group = ItemSets.copies(ItemSet.of(np.concatenate(rows)), len(rows))
    for own, items in zip(group, rows, strict=True):
        own.keep(ItemSet.of(items))
    other = ItemSet.where(np.ones(end, np.bool_)).without(np.append(holes, rows[0][:2]))
    expected = np.setdiff1d(np.concatenate(rows), other.members())
    assert group.outside(other).tolist() == expected.tolist()


@pytest.mark.parametrize("dimensions", [4, 33, 64, 192, 300])
@pytest.mark.parametrize("k", [1, 10, 1000])
def test_the_codes_lose_none_of_the_best(dimensions, k, monkeypatch):
    monkeypatch.setattr(selection, "_CANDIDATES_AT_ONCE", 3000)
    model, rng = clustered_model(5000, dimensions), np.random.default_rng(0)
    items = rng.integers(0, 5100, 8000)  # Some repeat, and some are unknown.
    for past in rng.integers(0, 5000, (20, 3)):
        query = model.query(history(*past))
        found, scores = model.best(query, items, k)
        exact = np.sort(model.scores(query, np.unique(items)))[::-1][:k]
        assert len(set(found)) == k
        np.testing.assert_allclose(scores, exact, atol=1e-4)
        np.testing.assert_allclose(scores, model.scores(query, found), atol=1e-4)


def patch(model, items, size, clock=START, rise=-np.inf):
    rows = {"moved": items, "counted": items, "size": size, "clock": clock}
    delta = replace(
        random_snapshot(len(items), seed=model.version, version=model.version + 1), **rows
    )
    delta.levels[:] = np.maximum(delta.levels, clock * RATES + rise)
    return Model(delta, model), delta


@pytest.mark.parametrize("shares", [False, True])
@given(st.lists(st.tuples(st.sets(st.integers(0, 19)), st.integers(0, 30)), max_size=6))
def test_patches_add_up_to_a_snapshot_and_leave_shared_embeddings_alone(shares, steps):
    model, whole = Model(first := random_snapshot(20), shares=shares), random_snapshot(20)
    versions = [model]
    embeddings = dict(enumerate(whole.embeddings))
    levels = dict(enumerate(whole.levels))
    for changed, added in steps:
        items = np.array([*changed, *range(model.size, model.size + added)], int)
        model, delta = patch(model, items, model.size + added, START + model.version)
        embeddings |= zip(items.tolist(), delta.embeddings, strict=True)
        levels |= zip(items.tolist(), delta.levels, strict=True)
        versions.append(model)
    rows = {"embeddings": np.stack([*embeddings.values()]), "levels": np.stack([*levels.values()])}
    expected = Model(random_snapshot(model.size, clock=model.clock, **rows))
    np.testing.assert_array_equal(model.table, expected.table)
    query, items = model.query(history(1, 2)), np.arange(model.size)
    np.testing.assert_array_equal(model.best(query, items, 5), expected.best(query, items, 5))
    np.testing.assert_array_equal(
        first.embeddings, whole.embeddings if shares else rows["embeddings"][:20]
    )
    assert all(np.abs(older.table).max() < 10 for older in versions)


def test_a_large_table_counts_new_events_at_once_and_ages_in_steps():
    levels = np.tile(START * RATES, (100_000, 1))
    model = Model(random_snapshot(100_000, levels=levels))
    model, _ = patch(model, np.array([5]), 100_000, START + 1, rise=12)
    assert model.counts[0, 0] == pytest.approx(np.log(2), abs=1e-6)
    assert 5 in model.fast_changing and model.counts[5, -1] > 10
    model, _ = patch(model, np.array([6]), 100_000, START + 900)
    assert model.counts[0, 0] == pytest.approx(np.log(1.5), abs=1e-6)


class EmptyIndex(Search):
    generation, items = 7, ItemSet.of(np.arange(9000))

    def search(self, queries, k, eligible, of_items):
        return [np.zeros(0, int)] * len(queries)


@pytest.mark.parametrize("k", [1, 10, 31, 200])
@pytest.mark.parametrize("half_life", [900, 86_400, 1e9])
def test_a_trending_list_is_exact_whether_or_not_the_leaders_settle_it(k, half_life):
    model, eligible = clustered_model(9000, 8), ItemSet.where(np.arange(9000) % 4 > 0)
    query = trend(model, half_life)
    exact = np.sort(model.scores(query, eligible.members()))[::-1][:k]
    served = Scorer(model, EmptyIndex(), query).best(eligible, k).scores
    np.testing.assert_allclose(served, exact, atol=1e-5)


def test_a_basket_gets_the_neighbours_of_each_item_though_one_has_closer_neighbours():
    rng, shelves = np.random.default_rng(0), np.arange(400) % 4
    spread = np.array([0.05, 0.08, 0.1, 0.1])[shelves, None]
    embeddings = np.eye(128)[shelves] + spread * rng.normal(size=(400, 128))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    model = Model(random_snapshot(400, dimensions=128, embeddings=embeddings.astype(np.float32)))

    def of_second_shelf(query):
        return np.count_nonzero(shelves[model.best(query, np.arange(2, 400), 40)[0]] == 1)

    plain_mean = np.pad(embeddings[:2].sum(axis=0), (0, TERMS)).astype(np.float32)
    assert of_second_shelf(plain_mean) < 5
    assert 12 <= of_second_shelf(similarity(model, np.array([0, 1]))[0]) <= 28
