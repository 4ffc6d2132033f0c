import math

import numpy as np
import pytest
import torch

from tiderank.training.batches import sample_subset
from tiderank.training.losses import ESTIMATORS, Contest, counted_ranks, log_rank_loss

# The paper's formulas, on plain Python floats.
TERMS = {
    "margin": lambda lead: max(0, 1 + lead),
    "suppressed-margin": lambda lead: 2 / (1 + math.exp(-max(0, 1 + lead))) - 1,
}
TARGETS = [0, 3, 3, 6]
STANDS_FOR = [1, 1, 1, 1, 2.5, 2.5, 1]
OWN = [(0, 1), (0, 4), (2, 3), (2, 5), (2, 5), *((3, column) for column in range(7))]
CONTEST = Contest(torch.tensor(TARGETS), torch.tensor(STANDS_FOR), *torch.tensor(OWN).T)


def reference_ranks(scores, term):
    return [
        sum(
            weight * term(row[column] - row[target])
            for column, weight in enumerate(STANDS_FOR)
            if column != target and (place, column) not in OWN
        )
        for place, (row, target) in enumerate(zip(scores.tolist(), TARGETS, strict=True))
    ]


def numeric_gradient(function, at):
    gradient = np.zeros_like(at)
    for place in np.ndindex(at.shape):
        nudge = np.zeros_like(at)
        nudge[place] = 1e-6
        gradient[place] = (function(at + nudge) - function(at - nudge)) / 2e-6
    return gradient


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_losses_and_gradients_agree_with_the_float64_reference(estimator, seed):
    rng = np.random.default_rng(seed)
    scores, row_weights = rng.normal(0, 2, (4, 7)), rng.uniform(0.5, 2, 4)

    def reference(scores):
        return np.log1p(reference_ranks(scores, TERMS[estimator]))

    tensor = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
    losses = log_rank_loss(tensor, CONTEST, ESTIMATORS[estimator])
    losses.backward(torch.tensor(row_weights, dtype=torch.float32))
    np.testing.assert_allclose(losses.detach(), reference(scores), rtol=1e-5, atol=1e-6)
    expected = numeric_gradient(lambda at: reference(at) @ row_weights, scores)
    np.testing.assert_allclose(tensor.grad, expected, rtol=1e-4, atol=1e-6)


def test_a_tie_counts_against_the_target():
    scores = np.random.default_rng(0).integers(0, 2, (4, 7)).astype(np.float32)
    expected = reference_ranks(scores, lambda lead: lead >= 0)
    assert counted_ranks(torch.tensor(scores), CONTEST).tolist() == expected


def test_every_item_has_an_expected_weight_of_one_in_the_subset():
    rng, weights = np.random.default_rng(0), np.zeros(30)
    for _ in range(4000):
        rivals, stands_for = sample_subset(np.array([29, 0, 7, 8, 7]), 30, 10, rng)
        assert len(set(rivals)) == len(rivals) == 14
        weights[rivals] += stands_for / 4000
    np.testing.assert_allclose(weights, 1, atol=0.07)


def test_a_subset_as_large_as_the_catalogue_is_the_catalogue():
    rivals, stands_for = sample_subset(np.array([2]), 5, 100, np.random.default_rng(0))
    assert sorted(rivals) == [0, 1, 2, 3, 4]
    assert (stands_for == 1).all()
