import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import history

from tiderank.core.events import Events
from tiderank.evaluation.baselines import ItemKnn
from tiderank.evaluation.scoring import Outcome
from tiderank.evaluation.splits import Case
from tiderank.evaluation.summary import figures, mean
from tiderank.ranking.metrics import places


@given(st.lists(st.sampled_from([-np.inf, 0, 1, 2, 3]), min_size=1, max_size=9), st.integers(1, 9))
def test_places_count_ties_against_the_target(row, k):
    targets = np.arange(len(row) + 3)
    found, (listed,) = places(np.array([row], np.float32), targets * 0, targets, k)
    expected = [
        min(k + 1, sum(other >= score for other in row)) if score > -np.inf else k + 1
        for score in [*row, *[-np.inf] * 3]
    ]
    assert found.tolist() == expected
    assert set(listed) - {-1} == {item for item, place in enumerate(expected) if place <= k}


def test_figures_by_hand():
    outcome = Outcome(
        k=2,
        item_count=10,
        users=np.array([0, 1]),
        rounds=np.zeros(2, int),
        new_user=np.zeros(2, bool),
        lists=np.array([[4, 5], [5, -1]]),
        cases=np.array([0, 0, 0, 1]),
        places=np.array([2, 3, 3, 1]),
        new_item=np.zeros(4, bool),
    )
    second = 1 / math.log2(3)
    assert {name: estimate.value for name, estimate in figures(outcome).items()} == pytest.approx(
        {
            "ndcg": (second / (1 + second) + 1) / 2,
            "recall": 2 / 3,
            "precision": 0.5,
            "coverage": 0.2,
        }
    )


def test_intervals_cover_the_truth_though_a_users_cases_resemble_each_other():
    rng, users, covered = np.random.default_rng(0), np.repeat(np.arange(200), 10), 0
    for _ in range(400):
        value, margin = mean(rng.normal(size=200)[users] + rng.normal(size=2000), users)
        covered += abs(value) <= margin
    assert 0.92 < covered / 400 < 0.98


def test_item_knn_is_cosine_similarity_decayed_over_the_history():
    rng = np.random.default_rng(0)
    matrix = rng.random((30, 8)) < 0.4
    users, items = np.nonzero(matrix)
    (knn := ItemKnn()).fit(Events(users, items, np.arange(len(users)) + 1.0), 8)
    columns = matrix / np.sqrt(matrix.sum(0))
    similar = columns.T @ columns
    cases = [Case(0, past, items[:0], items[:1]) for past in (history(2, 5, 99), history())]
    known, new = knn.scores(cases)
    np.testing.assert_allclose(known, 0.49 * similar[2] + 0.7 * similar[5], rtol=1e-5)
    assert len(set(new)) == 8, "a new user gets the trending list"
