"""Models that have rows for only some item numbers."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import (
    START,
    clustered_snapshot,
    delta_after,
    history,
    random_snapshot,
    renumbered,
    scattered,
)

from tiderank.core.catalogue import Catalogue, Item
from tiderank.core.sets import ItemSet
from tiderank.ranking.arrange import Arrangement
from tiderank.ranking.model import Delta, Model, UnsoundModelError
from tiderank.ranking.pipeline import Request, Sources, recommend
from tiderank.ranking.queries import SimilarTo, Together, Trend
from tiderank.ranking.together import complements
from tiderank.ranking.trend import NO_EVENTS, RATES
from tiderank.training.online.guard import RegressionCheck
from tiderank.training.online.live import Case, LiveQuality

ROWS, SIZE = 500, 20_000
NUMBERS = scattered(ROWS, SIZE)
RETIRED = np.setdiff1d(np.arange(SIZE), NUMBERS)


def pair():
    """A dense model, and a sparse one whose item `NUMBERS[n]` is its item n."""
    snapshot = clustered_snapshot(ROWS, 16)
    snapshot.levels[:] += np.log(10) * (np.arange(ROWS) % 3 > 0)[:, None]
    snapshot.levels[::7] = NO_EVENTS
    return Model(snapshot), Model(renumbered(snapshot, NUMBERS, SIZE))


def listed(model, query, eligible, k=20, **wanted):
    sources = Sources(Catalogue.listing(ItemSet.of(eligible)), model)
    requests = [Request(query, Arrangement(k, **wanted))]
    return recommend(requests, sources, START, np.random.default_rng(0))[0]


QUERIES = {
    "a user": lambda numbers: history(*numbers[[1, 51, 3]]),
    "a ranked user": lambda numbers: history(*numbers[[1, 51]])._replace(shown=numbers[[101]]),
    "a newcomer": lambda _: history(),
    "similar": lambda numbers: SimilarTo(numbers[[4]]),
    "similar to a basket": lambda numbers: SimilarTo(numbers[[4, 5]]),
    "together": lambda numbers: Together(numbers[[4]]),
    "trending": lambda _: Trend(86_400 * 30),
}


@pytest.mark.parametrize("name", QUERIES)
def test_a_sparse_model_gives_the_lists_of_the_dense_one(name):
    (dense, sparse), query = pair(), QUERIES[name]
    expected = listed(dense, query(np.arange(ROWS)), np.arange(ROWS))
    found = listed(sparse, query(NUMBERS), NUMBERS)
    assert (found.items.tolist(), found.reasons) == (NUMBERS[expected.items].tolist(), expected[2])
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)


def test_its_sets_and_leaders_are_item_numbers():
    dense, sparse = pair()
    assert (sparse.size, sparse.row_count) == (SIZE, ROWS)
    for name in ("items", "established", "with_events"):
        expected = NUMBERS[getattr(dense, name).members()]
        assert getattr(sparse, name).members().tolist() == sorted(expected)
    assert len(dense.established) < len(dense.with_events) < ROWS
    assert sparse.fast_changing.tolist() == sorted(NUMBERS[dense.fast_changing])


def test_an_item_without_a_row_is_like_one_that_is_newer_than_the_model():
    (_, model), retired, known = pair(), RETIRED[5], NUMBERS[1]
    np.testing.assert_array_equal(*model.rows(np.array([retired, SIZE + 5])))
    for past in ([], [known]):
        old, new = (listed(model, history(n, *past), NUMBERS) for n in (retired, SIZE + 5))
        assert (old.items.tolist(), old.reasons) == (new.items.tolist(), new.reasons)
        np.testing.assert_array_equal(old.scores, new.scores)
    both = listed(model, history(known), np.array([retired, SIZE + 5]))
    assert both.scores[0] == both.scores[1] and both.reasons == ["new", "new"]


@pytest.mark.parametrize("name", QUERIES)
@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize("explore_share", [0, 0.5])
def test_undeleted_items_fill_a_list_before_they_have_rows(name, rows, explore_share):
    model = Model(renumbered(random_snapshot(rows), NUMBERS[:rows], SIZE))
    eligible = np.append(NUMBERS[:rows], RETIRED[:12])
    for k in (10, 20):
        items = listed(model, QUERIES[name](NUMBERS), eligible, k, explore_share=explore_share)[0]
        assert len({*items} & {*eligible}) == len(items) == min(k, len(eligible))


def test_an_item_without_a_row_is_no_complement():
    counts = {
        "rows": NUMBERS[:1],
        "totals": np.ones((1, 2), np.float32),
        "lengths": np.array([2]),
        "columns": np.array([RETIRED[0], NUMBERS[1]], np.int32),
        "weights": np.ones((2, 2), np.float32),
    }
    snapshot = random_snapshot(ROWS, cooccurrence={f"near.{n}": t for n, t in counts.items()})
    model = Model(renumbered(snapshot, NUMBERS, SIZE))
    assert complements(model, NUMBERS[:1]).items.tolist() == [NUMBERS[1]]


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("start", [scattered(20, 100), np.arange(20), np.r_[:10, 11:21]])
@given(
    st.lists(
        st.lists(st.integers(18, 24) | st.integers(0, 149), unique=True, max_size=30), max_size=6
    )
)
def test_items_that_come_back_add_up_to_a_snapshot(shares, start, steps):
    first = renumbered(random_snapshot(20), start, 100)
    published, versions = first.embeddings.copy(), [Model(first, shares=shares)]
    embeddings = dict(zip(first.moved.tolist(), published, strict=True))
    levels = dict(zip(first.counted.tolist(), first.levels.copy(), strict=True))
    for items in steps:
        size = max(versions[-1].size, max(items, default=0)) + 7
        delta = delta_after(versions[-1], np.array(items, int), size)
        embeddings |= zip(items, delta.embeddings, strict=True)
        levels |= zip(items, delta.levels, strict=True)
        versions.append(Model(delta, versions[-1]))
    model, numbers, everything = versions[-1], sorted(embeddings), np.arange(250)
    rows = {
        "embeddings": np.stack([embeddings[n] for n in numbers]),
        "levels": np.stack([levels[n] for n in numbers]),
    }
    expected = Model(renumbered(random_snapshot(len(numbers), **rows), np.array(numbers), 250))
    assert model.items.members().tolist() == sorted(model.numbers) == numbers
    np.testing.assert_array_equal(model.rows(everything), expected.rows(everything))
    query = model.query(history(*numbers[:2]))
    np.testing.assert_array_equal(*(own.best(query, everything, 5) for own in (model, expected)))
    assert not shares or (first.embeddings == published).all()
    for older in versions:  # They share the map of slots, but not the later rows.
        assert everything[older.has_rows(everything)].tolist() == older.items.members().tolist()
        assert not older.rows(everything[~older.has_rows(everything)])[:, :8].any()


def test_a_row_may_come_with_only_counts_or_only_an_embedding():
    _, model = pair()
    model = Model(delta_after(model, RETIRED[:1], counted=RETIRED[1:2]), model)
    assert model.row_count == ROWS + 2
    assert model.with_events.among(RETIRED).tolist() == [RETIRED[1]]
    assert model.rows(RETIRED[:2])[:, :16].any(axis=1).tolist() == [True, False]


def test_counts_decay_at_once_if_the_rows_are_few_however_high_their_numbers():
    snapshot = random_snapshot(ROWS, levels=np.tile(START * RATES, (ROWS, 1)))
    model = Model(renumbered(snapshot, NUMBERS, 1_000_000))
    model = Model(delta_after(model, RETIRED[:0], clock=START + 9), model)
    assert model.counts[0, 0] == pytest.approx(np.log1p(0.5**0.01), abs=1e-6)


@pytest.mark.parametrize(
    "fields",
    [
        {"moved": [0, 1, 9]},
        {"counted": [0, 1, -1]},
        {"counted": [0, 1, 3]},
        {"moved": [0, 1, 1], "counted": [0, 1, 1]},
    ],
)
def test_a_snapshot_whose_numbers_do_not_add_up_is_refused(fields):
    with pytest.raises(UnsoundModelError):
        Model(replace(random_snapshot(3), size=9, **{n: np.array(v) for n, v in fields.items()}))


def test_a_file_from_before_unfitted_was_counted_loads():
    tensors = random_snapshot(3, unfitted=4).to_tensors()
    assert Model(Delta.from_tensors(tensors)).unfitted == 4
    del tensors["unfitted"]
    assert Model(Delta.from_tensors(tensors)).unfitted == 0


def held_bytes(make):
    tracemalloc.start()
    try:
        kept = make()
        return tracemalloc.get_traced_memory()[0] if kept else 0
    finally:
        tracemalloc.stop()


def test_a_retired_number_takes_under_five_bytes_of_a_model():
    def served(size):
        model = Model(renumbered(random_snapshot(ROWS, dimensions=64), NUMBERS, size))
        model = Model(delta_after(model, RETIRED[:3]), model)
        return model, model.established, model.with_events

    more = held_bytes(lambda: served(SIZE + 1_000_000)) - held_bytes(lambda: served(SIZE))
    assert more < 5_000_000


def test_the_catalogue_gives_back_a_deleted_item_though_it_keeps_no_details():
    catalogue = Catalogue()
    for item in (
        Item(0, "a", "A", ("red",), available_from=START + 9, added_at=START),
        Item(0, "a", deleted=True, added_at=START),
        Item(0, "a", deleted=True, missing=True, added_at=START),
        Item(0, "a", deleted=True),
        Item(0, "a", tags=("red",), added_at=START),
    ):
        catalogue.put(item)
        assert catalogue.item(0) == item
        assert len(catalogue.tagged("red")) == catalogue.undeleted_count() == (not item.deleted)


def cases(numbers):
    return [Case(history(numbers[n]), int(numbers[n + 50])) for n in range(64)]


def test_live_quality_is_that_of_the_dense_model():
    dense, sparse = pair()
    strays = [Case(history(RETIRED[0], NUMBERS[1]), int(n)) for n in (RETIRED[1], NUMBERS[51])]
    newer = [Case(history(ROWS, 1), n) for n in (ROWS + 1, 51)]
    expected = LiveQuality().score(dense, cases(np.arange(ROWS)) + newer)
    assert expected.ndcg > 0 < expected.trending_ndcg
    assert LiveQuality().score(sparse, cases(NUMBERS) + strays) == pytest.approx(expected)


def test_retiring_items_neither_fails_a_good_model_nor_hides_a_bad_one():
    whole = clustered_snapshot(SIZE, 16)
    whole.levels[:] = START * RATES + 20

    def first_rows(embeddings):
        rows = {"moved": np.arange(ROWS), "counted": np.arange(ROWS)}
        levels = whole.levels[:ROWS].copy()
        levels[-100:] -= 20  # A low prior, so any model ranks a retired item under a target.
        return Model(replace(whole, embeddings=embeddings[:ROWS].copy(), levels=levels, **rows))

    check = RegressionCheck(Model(whole), cases(np.arange(ROWS)))
    check.check(first_rows(whole.embeddings))
    with pytest.raises(UnsoundModelError):
        check.check(first_rows(np.random.default_rng(0).permutation(whole.embeddings)))
