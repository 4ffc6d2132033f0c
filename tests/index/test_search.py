"""One suite for every kind of index, wherever it is built and searched."""

import numpy as np
import pytest
from planted import history, random_snapshot

from tiderank.index.search import Index
from tiderank.ranking.model import Model

SIZE = 6400
MODEL = Model(random_snapshot(SIZE))
QUERY = MODEL.query(history(1, 2))
NUMBERS = np.arange(SIZE)
FILTERS = {
    "none": NUMBERS >= 0,
    "a third": NUMBERS % 3 == 0,
    "one in a hundred": NUMBERS % 100 == 0,
    "all but the best": MODEL.table @ QUERY < np.sort(MODEL.table @ QUERY)[-2500],
    "an older catalogue": np.arange(17) >= 15,
    "a newer catalogue": np.arange(SIZE + 100) % 2 == 0,
    "nothing": NUMBERS < 0,
}


def stored(index):
    if index.clusters > 1:
        index.probes = index.clusters
    return Index.from_tensors(index.to_tensors())


def assert_finds_the_best(index):
    for name, eligible in FILTERS.items():
        allowed = np.flatnonzero(eligible[:SIZE])
        exact = np.sort(MODEL.table[allowed] @ QUERY)[::-1]
        for count in (1, 50, 2100):
            found = index.search(QUERY, count, eligible)
            assert len(set(found)) == len(found) and set(found) <= set(allowed), name
            np.testing.assert_allclose(MODEL.table[found] @ QUERY, exact[:count], atol=1e-4)


@pytest.mark.parametrize("kind", [Index.flat, Index.clustered])
def test_built_and_searched_on_the_cpu(kind):
    assert_finds_the_best(stored(kind(MODEL)))


def test_built_on_the_gpu_and_searched_on_the_cpu(gpu):
    assert_finds_the_best(stored(Index.clustered(MODEL, gpu.fill)))


@pytest.mark.parametrize("kind", [Index.flat, Index.clustered])
def test_searched_on_the_gpu(kind, gpu):
    assert_finds_the_best(gpu.serve(stored(kind(MODEL))))


def test_a_narrow_filter_widens_a_clustered_search():
    index, eligible = Index.clustered(MODEL), FILTERS["one in a hundred"]
    assert index.probes == 1
    assert len(index.search(QUERY, 100, eligible)) == eligible.sum()
