"""One suite for every kind of index, wherever it is built and searched."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from planted import clustered_model, history

from tiderank.core.boosts import Boosts
from tiderank.core.sets import ItemSet, ItemSets
from tiderank.index.coding import coded, nearest_on_cpu
from tiderank.index.fast_scan import read_index
from tiderank.index.search import Index
from tiderank.index.tuning import tune
from tiderank.ranking.queries import similarity, trend
from tiderank.ranking.retrieve import QueryKind, Scorer
from tiderank.ranking.selection import Quota
from tiderank.ranking.trend import TREND_TERMS
from tiderank.store.files import ModelFiles

SIZE = 16_000
MODEL = clustered_model(SIZE, dimensions=33)
TABLE, NUMBERS = MODEL.table, np.arange(SIZE)
QUERY = MODEL.query(history(1, 51))
FILTERS = {
    "none": NUMBERS >= 0,
    "a third": NUMBERS % 3 == 0,
    "one in a hundred": NUMBERS % 101 == 0,
    "all but the best": np.sort(TABLE @ QUERY)[-2500] > TABLE @ QUERY,
    "an older catalogue": np.arange(17) >= 15,
    "a newer catalogue": np.arange(SIZE + 100) % 2 == 0,
    "nothing": NUMBERS < 0,
}


def built(clusters, nearest=nearest_on_cpu):
    index = coded(MODEL, clusters, nearest) if clusters else Index.flat(MODEL)
    return read_index(index.to_tensors())


def assert_finds_the_best(index, clusters):
    """All of it, or with lossy codes 99.5%."""
    for name, eligible in FILTERS.items():
        allowed = np.flatnonzero(eligible[:SIZE])
        exact = np.sort(TABLE[allowed] @ QUERY)[::-1]
        for k in (1, 50, 1050):
            (found,) = index.search(QUERY[None], k, ItemSets.alone(ItemSet.where(eligible)), False)
            found = found[np.isin(found, allowed)]
            assert len(set(found)) == len(found), name
            if len(found) or len(allowed) > SIZE / 3:  # Or it may leave the few to the model.
                best = np.sort(TABLE[found] @ QUERY)[::-1][:k]
                missed = np.count_nonzero(best < exact[:k].min(initial=np.inf) - 1e-5)
                assert len(best) == len(exact[:k]) and missed <= (k // 200 if clusters else 0), name


@pytest.mark.parametrize("clusters", [0, 1, 80])
def test_built_and_searched_on_the_cpu(clusters):
    assert_finds_the_best(built(clusters), clusters)


def test_built_on_the_gpu_and_searched_on_the_cpu(gpu):
    assert_finds_the_best(built(80, gpu.nearest), 80)


@pytest.mark.parametrize("clusters", [0, 80])
def test_searched_on_the_gpu(clusters, gpu):
    assert_finds_the_best(gpu.serve(built(clusters), TABLE), clusters)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    tune(index := coded(MODEL, 100), MODEL, [history(n, n + 50) for n in range(100)])
    files = ModelFiles(str(tmp_path_factory.mktemp("files")))
    files.write("index", 1, index.to_tensors())
    return read_index(files.read("index", 1))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("k", [10, 500])
def test_a_search_tuned_on_short_plain_lists_widens_for_all_others(tuned, name, k):
    eligible = ItemSet.where(FILTERS[name])
    queries = [QUERY, MODEL.query(history()), MODEL.query(history(*range(40))), trend(MODEL, 3600)]
    kinds = QueryKind.USER, QueryKind.NEWCOMER, QueryKind.USER, QueryKind.TREND
    for query, kind in (*zip(queries, kinds, strict=True), similarity(MODEL, np.array([7]))):
        exact = np.sort(MODEL.scores(query, eligible.members()))[::-1][:k]
        served = Scorer(MODEL, tuned, query, kind).best(eligible, k).scores
        assert len(served) == len(exact)
        assert np.count_nonzero(served >= exact.min(initial=np.inf) - 1e-4) >= 0.9 * len(exact)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("amount", [0, 1, 100, -100])
@pytest.mark.parametrize("most", [0, 3])
def test_a_walk_finds_the_best_under_boosts_and_quotas(tuned, name, amount, most):
    eligible, groups = ItemSet.where(FILTERS[name]), (NUMBERS % 50).astype(np.int32)
    sets = [(ItemSet.where(NUMBERS % 4 == 0), amount), (ItemSet.where(NUMBERS % 99 == 0), 0.5)]
    boosts = Boosts(np.array([0, 9]), np.array([200, -200], np.float32), sets)
    queries = [QUERY, MODEL.query(history()), trend(MODEL, 3600)]
    kinds = QueryKind.USER, QueryKind.NEWCOMER, QueryKind.TREND
    for query, kind in (*zip(queries, kinds, strict=True), similarity(MODEL, np.array([7]))):
        scorer = Scorer(MODEL, tuned, query, kind, boosts, quota=Quota(most, groups))
        scores, counts, exact = scorer.scores(items := eligible.members()), Counter(), []
        for place in np.argsort(-scores)[:5000]:
            counts[group := items[place] % 50 * (items[place] < SIZE)] += 1
            if not (most and group and counts[group] > most):
                exact.append(scores[place])
        found = scorer.best(eligible, 20)
        assert found.scores == pytest.approx(scorer.scores(found.items), abs=1e-3)
        del exact[20:]
        assert len(found.items) == len(exact) == len(eligible.among(found.items))
        assert np.count_nonzero(found.scores >= min(exact, default=0) - 1e-3) >= 0.9 * len(exact)
        assert not most or np.bincount(found.items % 50, minlength=2)[1:].max() <= most


def test_a_walk_without_a_limit_to_its_reach_serves_a_query_without_a_taste(tuned):
    efforts = [own._replace(reach=np.inf, capped_reach=np.inf) for own in tuned.efforts]
    boosts = Boosts(sets=[(ItemSet.where(NUMBERS % 2 == 0), 1)])
    scorer = Scorer(MODEL, None, trend(MODEL, 3600), QueryKind.TREND, boosts)
    walked = scorer._replace(search=replace(tuned, efforts=efforts)).best(MODEL.items, 20)
    assert walked.scores == pytest.approx(scorer.best(MODEL.items, 20).scores)


def test_a_walk_finds_the_best_though_a_count_has_a_negative_weight(tuned):
    query = QUERY.copy()
    query[-TREND_TERMS:] = 0
    query[-4:] = -20, -20, 0, 5
    efforts = [own._replace(reach=np.inf) for own in tuned.efforts]
    walked = Scorer(MODEL, replace(tuned, efforts=efforts), query).best(MODEL.items, 50)
    exact = Scorer(MODEL, None, query).best(MODEL.items, 50)
    assert len({*walked.items} & {*exact.items}) >= 48


def test_a_clear_taste_searches_few_clusters(tuned, monkeypatch):
    scan, opened = tuned._scan, []
    monkeypatch.setattr(
        tuned, "_scan", lambda q, own, *rest: opened.extend(own[0]) or scan(q, own, *rest)
    )
    tuned.search(QUERY[None], 10, ItemSets.alone(MODEL.items), False)
    assert 0 < len(set(opened)) < 20
