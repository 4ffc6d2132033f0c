import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import START, history, random_snapshot, recommend

from tiderank.core.arrays import largest
from tiderank.core.catalogue import Catalogue, Filter, Item
from tiderank.core.sets import ItemSet
from tiderank.ranking.model import Delta, Model, UnsoundModelError
from tiderank.ranking.retrieve import Search
from tiderank.ranking.trend import RATES

tags = st.lists(st.sampled_from("abcd"), max_size=3)
numbers = st.integers(0, 11)
ids = st.lists(numbers.map(str), max_size=6)


@given(
    st.lists(st.tuples(numbers, tags, st.booleans()), max_size=30),
    st.builds(Filter, tags, tags, tags, ids, ids) | st.builds(Filter, any_tags=tags),
)
def test_eligibility_follows_the_latest_version_of_each_item(changes, rules):
    catalogue, latest = Catalogue(), {}
    for number, item_tags, hidden in changes:
        latest[number] = Item(number, str(number), "", tuple(item_tags), hidden)
        catalogue.put(latest[number])
        seen = np.array(list(latest)[:1])
        expected = {
            item.number
            for item in latest.values()
            if not item.hidden
            and item.number not in seen
            and set(rules.all_tags) <= set(item.tags)
            and (not rules.any_tags or set(rules.any_tags) & set(item.tags))
            and not set(rules.no_tags) & set(item.tags)
            and (not rules.only_item_ids or item.item_id in rules.only_item_ids)
            and item.item_id not in rules.exclude_item_ids
        }
        assert set(catalogue.eligible([rules], [{"seen": seen}], START)[0].members()) == expected


@given(st.lists(st.integers(-3, 3), max_size=20), st.integers(0, 25))
def test_largest_is_a_stable_sort_cut_short(values, count):
    expected = sorted(range(len(values)), key=lambda place: -values[place])[:count]
    assert largest(np.array(values), count).tolist() == expected


class CarelessIndex(Search):
    """Ignores the eligible set, as a GPU index does."""

    generation, items = 7, ItemSet.of(np.arange(6000))

    def search(self, queries, k, eligible, of_items):
        return [np.arange(2 * k + 100)] * len(queries)


@given(
    model_size=st.sampled_from([None, 0, 1, 10, 6000, 7000]),
    catalogue_size=st.sampled_from([0, 1, 10, 4000, 9000]),
    share=st.sampled_from([0, 0.001, 0.6, 1]),
    k=st.sampled_from([1, 10, 1000]),
    excluded_first=st.sampled_from([0, 2500]),
)
def test_a_list_holds_min_k_eligible_distinct_items(
    model_size, catalogue_size, share, k, excluded_first
):
    model = None if model_size is None else Model(random_snapshot(model_size))
    eligible = np.random.default_rng(0).random(catalogue_size) < share
    eligible[:excluded_first] = False
    items, scores = recommend(model, CarelessIndex(), history(0, 5999), ItemSet.where(eligible), k)
    assert len(set(items)) == len(items) == min(k, eligible.sum())
    assert eligible[items].all()
    assert (np.diff(scores) <= 0).all()


def first(count):
    return ItemSet.of(np.arange(count))


def delta_for(item, size, **fields):
    rows = {"moved": np.array([item]), "counted": np.array([item])}
    return Delta(**vars(random_snapshot(1, version=2)) | rows | {"size": size} | fields)


def test_a_new_item_is_served_before_the_index_has_it():
    model = Model(random_snapshot(6000))
    beloved = 10 * model.query(history(1))[None, :8]
    model = Model(delta_for(6000, 6001, embeddings=beloved), model)
    assert recommend(model, CarelessIndex(), history(1), first(6001), 1).items == [6000]


def test_a_sudden_hit_is_served_though_the_index_misses_it():
    levels = START * RATES[None] + 30
    model = Model(delta_for(5999, 6000, levels=levels), Model(random_snapshot(6000)))
    assert recommend(model, CarelessIndex(), history(), first(6000), 1).items == [5999]


def test_an_item_that_has_just_moved_is_served_though_the_index_has_it_elsewhere():
    model = Model(random_snapshot(6000))
    beloved = 10 * model.query(history(1))[None, :8]
    model = Model(delta_for(4000, 6000, embeddings=beloved, levels=np.zeros((1, 8))), model)
    assert recommend(model, CarelessIndex(), history(1), first(6000), 1).items == [4000]


def test_an_index_from_another_fit_is_not_used():
    model, everything = Model(random_snapshot(6000, generation=8)), first(6000)
    exact = np.argsort(-model.table @ model.query(history(4)))[:10]
    assert (recommend(model, CarelessIndex(), history(4), everything, 10).items == exact).all()


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("part", ["embeddings", "levels", "tower"])
def test_a_delta_that_is_not_finite_leaves_the_model_untouched(part, poison):
    model, delta = Model(random_snapshot(10)), delta_for(3, 10)
    before = model.table.copy()
    (delta.tower["mix"] if part == "tower" else getattr(delta, part))[0, 0] = poison
    with pytest.raises(UnsoundModelError):
        Model(delta, model)
    assert (model.table == before).all()
