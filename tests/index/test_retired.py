"""Indexes of models that have rows for only some item numbers."""

from dataclasses import replace

import numpy as np
import pytest
from planted import (
    clustered_snapshot,
    delta_after,
    history,
    recommend,
    renumbered,
    scattered,
)

from tiderank.core.sets import ItemSet
from tiderank.index.builder import MIN_RECALL, Builder, build, recall
from tiderank.index.coding import coded
from tiderank.index.fast_scan import read_index
from tiderank.index.gpu import Gpu
from tiderank.index.search import Index, faiss
from tiderank.ranking.layout import BLANKNESS
from tiderank.ranking.model import Model
from tiderank.ranking.retrieve import Scorer, Search

ROWS, SIZE = 6000, 400_000
NUMBERS = scattered(ROWS, SIZE)
RETIRED = np.setdiff1d(np.arange(SIZE), NUMBERS)
SNAPSHOT = clustered_snapshot(ROWS, 32)
DENSE = Model(SNAPSHOT)


def sparse():
    return Model(renumbered(SNAPSHOT, NUMBERS, SIZE))


@pytest.fixture(params=["flat", "fast-scan", "clustered", "gpu"])
def indexed(request):
    """Gives what builds, stores and serves an index, which counts its searches."""

    def indexed(model):
        clusters = {"fast-scan": 1, "clustered": 40}.get(request.param)
        search = index = read_index(
            (coded(model, clusters) if clusters else Index.flat(model)).to_tensors()
        )
        if request.param == "gpu":
            request.getfixturevalue("pretend_gpu")
            search = Gpu(0).serve(index, model.rows(index.items.members()))
        return Counted(search)

    return indexed


class Counted(Search):
    def __init__(self, index):
        self.items, self.generation, self.answers = index.items, index.generation, 0
        self._index = index

    def search(self, queries, k, eligible, of_items):
        found = self._index.search(queries, k, eligible, of_items)
        self.answers += sum(len(own.among(f)) >= k for own, f in zip(eligible, found, strict=True))
        return found


def test_lists_are_those_of_the_dense_model(indexed):
    model, allowed = sparse(), np.flatnonzero(np.arange(ROWS) % 5)
    index = indexed(model)
    for past in np.random.default_rng(0).integers(0, ROWS, (20, 3)):
        expected = recommend(DENSE, None, history(*past), ItemSet.of(allowed), 10)
        found = recommend(model, index, history(*NUMBERS[past]), ItemSet.of(NUMBERS[allowed]), 10)
        assert found.items.tolist() == NUMBERS[expected.items].tolist()
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    assert index.answers == 20  # No list was left to an exact scan.


def test_an_item_that_comes_back_is_found_through_the_old_index(indexed):
    model, user, back = sparse(), history(NUMBERS[1]), RETIRED[[700]]
    index, beloved = indexed(model), model.query(user)[None, :32]
    delta = delta_after(model, back, SIZE + 99, embeddings=beloved, levels=np.zeros((1, 8)))
    model = Model(replace(delta, tower=SNAPSHOT.tower), model)
    # As after the next snapshot, whose rows are in another order and have not lately moved.
    rows = np.append(SNAPSHOT.embeddings, beloved, 0), np.append(SNAPSHOT.levels, delta.levels, 0)
    later = replace(SNAPSHOT, embeddings=rows[0][::-1], levels=rows[1][::-1])
    later = Model(renumbered(later, np.append(NUMBERS, back)[::-1].copy(), SIZE + 99))
    assert back not in later.fast_changing
    for own in (model, later):
        assert recommend(own, index, user, own.items, 10).items[0] == back
    assert index.answers == 2


def test_an_undeleted_item_is_a_candidate_before_it_has_a_row(indexed):
    model = sparse()
    query = np.zeros(model.width, np.float32)
    query[0], query[BLANKNESS] = 1, 5
    index, eligible = indexed(model), ItemSet.of(np.append(NUMBERS, RETIRED[700]))
    assert Scorer(model, index, query).best(eligible, 10).items[0] == RETIRED[700]
    assert index.answers == 1


def test_an_old_index_still_serves_once_items_have_been_retired(indexed):
    index, kept = indexed(sparse()), np.flatnonzero(np.arange(ROWS) % 4)
    rows = {"embeddings": SNAPSHOT.embeddings[kept], "levels": SNAPSHOT.levels[kept]}
    model = Model(renumbered(replace(SNAPSHOT, **rows), NUMBERS[kept], SIZE))
    assert recall(model, index, [history(n) for n in NUMBERS[kept[:20]]]) >= MIN_RECALL
    assert index.answers == 20
    assert recall(model, index._index, [history(n) for n in NUMBERS[kept[:20]]]) >= MIN_RECALL


@pytest.mark.parametrize(("rows", "clusters"), [(0, 0), (1000, 0), (9000, 1), (12_800, 80)])
def test_the_kind_and_the_bytes_follow_the_rows(rows, clusters):
    snapshot, numbers = clustered_snapshot(rows, 32), scattered(rows, SIZE)
    model = Model(renumbered(snapshot, numbers, SIZE))
    index = build(model, [])  # Without users, it is tuned on items that have rows.
    assert len(getattr(index, "sizes", ())) == clusters
    assert recall(model, index, [history(n) for n in numbers[:100]]) >= MIN_RECALL
    files = [own.to_tensors().values() for own in (index, build(Model(snapshot), []))]
    with_retired, without = (sum(tensor.nbytes for tensor in file) for file in files)
    assert with_retired <= without + SIZE / 8 + 8


def test_only_rows_count_as_unindexed():
    built, model = [], sparse()
    builder = Builder(3600, lambda _: [], lambda version, _: built.append(version))
    builder.keep_up_with(model)
    for items in (RETIRED[:0], RETIRED[:2000], RETIRED[2000:2001]):
        model = Model(delta_after(model, items, 2 * SIZE), model)
        builder.keep_up_with(model)
    assert built == [1, 4]


@pytest.mark.parametrize("clusters", [0, 1])
def test_a_stored_index_that_names_no_items_holds_them_all(clusters):
    tensors = (coded(DENSE, 1) if clusters else Index.flat(DENSE)).to_tensors()
    if not clusters:
        (flat := faiss.IndexFlatIP(DENSE.width)).add(DENSE.table)
        tensors["faiss"] = faiss.serialize_index(flat)
    del tensors["items"]
    index = Counted(read_index(tensors))
    assert index.items.members().tolist() == [*range(ROWS)]
    assert recall(DENSE, index, [history(n) for n in range(20)]) == 1 and index.answers == 20
