import math

import numpy as np
import pytest
import torch

from tiderank.training.data.batches import draw_subset
from tiderank.training.model.losses import Candidates, counted_ranks
from tiderank.training.model.objectives import objective
from tiderank.training.settings import TrainingSettings

# The paper's formulas, on plain Python floats.
TERMS = {
    "margin": lambda lead: max(0, 1 + lead),
    "suppressed-margin": lambda lead: 2 / (1 + math.exp(-max(0, 1 + lead))) - 1,
    "sigmoid": lambda lead: 1 / (1 + math.exp(-lead)),
}
LOSSES = {
    "log": np.log1p,
    "polynomial": lambda rank: (1 + rank) ** 0.3,
    "exponential": lambda rank: 1 - math.exp(1 / 5) ** -rank,  # A reach of half of ten items.
}
OBJECTIVES = [
    *(
        ({"estimator": estimator, "loss": loss}, TERMS[estimator], LOSSES[loss])
        for estimator in TERMS
        for loss in LOSSES
    ),
    ({"objective": "softmax"}, math.exp, np.log1p),
    ({"objective": "batch-bpr"}, lambda lead: math.log(1 + math.exp(lead)), lambda sum_: sum_ / 10),
]
TARGETS = [0, 3, 3, 6]
SAMPLING_WEIGHTS = [1, 1, 1, 1, 2.5, 2.5, 1]
OWN = [(0, 1), (0, 4), (2, 3), (2, 5), (2, 5), *((3, column) for column in range(7))]
CANDIDATES = Candidates(
    *map(
        torch.tensor,
        (TARGETS, SAMPLING_WEIGHTS, [column for _, column in OWN], [0, 2, 2, 5], [2, 0, 3, 7]),
    )
)


def reference_ranks(scores, term):
    return [
        sum(
            weight * term(row[column] - row[target])
            for column, weight in enumerate(SAMPLING_WEIGHTS)
            if column != target and (place, column) not in OWN
        )
        for place, (row, target) in enumerate(zip(scores.tolist(), TARGETS, strict=True))
    ]


def losses_of(scores, candidates, **settings):
    generator = torch.Generator().manual_seed(0)
    return objective(TrainingSettings(**settings), generator)(scores, candidates)


def numeric_gradient(function, at):
    gradient = np.zeros_like(at)
    for place in np.ndindex(at.shape):
        nudge = np.zeros_like(at)
        nudge[place] = 1e-6
        gradient[place] = (function(at + nudge) - function(at - nudge)) / 2e-6
    return gradient


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("settings", "term", "loss"), OBJECTIVES)
def test_losses_and_gradients_agree_with_the_float64_reference(settings, term, loss, seed):
    rng = np.random.default_rng(seed)
    scores, row_weights = rng.normal(0, 2, (4, 7)), rng.uniform(0.5, 2, 4)

    def reference(scores):
        return loss(np.array(reference_ranks(scores, term)))

    tensor = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
    losses = losses_of(tensor, CANDIDATES, polynomial_power=0.3, exponential_reach=0.5, **settings)
    losses.backward(torch.tensor(row_weights, dtype=torch.float32))
    np.testing.assert_allclose(losses.detach(), reference(scores), rtol=1e-5, atol=1e-6)
    expected = numeric_gradient(lambda at: reference(at) @ row_weights, scores)
    np.testing.assert_allclose(tensor.grad, expected, rtol=1e-4, atol=1e-6)


def many_draws(name):
    """The mean loss of a target at 0, among ten items: one of the user's own, three at 0.5, and
    five at -3."""
    rows = 40_000
    own = torch.tensor([1]), torch.zeros(rows, dtype=int), torch.ones(rows, dtype=int)
    candidates = Candidates(torch.zeros(rows, dtype=int), torch.tensor([1.0, 1, 3, 5]), *own)
    scores = torch.tensor([0, 9, 0.5, -3]).repeat(rows, 1)
    return losses_of(scores, candidates, objective=name).mean().item()


def test_bpr_is_batch_bpr_on_average():
    assert many_draws("bpr") == pytest.approx(many_draws("batch-bpr"), rel=0.03)


def test_warp_weights_the_hinge_by_the_rank_that_its_draws_imply():
    expected = sum(
        0.7 ** (draws - 1) * 0.3 * 1.5 * sum(1 / j for j in range(1, 9 // draws + 1))
        for draws in range(1, 101)
    )
    assert many_draws("warp") == pytest.approx(expected, rel=0.01)


def test_a_tie_counts_against_the_target():
    scores = np.random.default_rng(0).integers(0, 2, (4, 7)).astype(np.float32)
    expected = reference_ranks(scores, lambda lead: lead >= 0)
    assert counted_ranks(torch.tensor(scores), CANDIDATES).tolist() == expected


def subsets(targets, count, size, draws):
    generator, items = torch.Generator().manual_seed(0), torch.arange(count + 5)
    for _ in range(draws):
        yield draw_subset(
            torch.tensor(targets), items, torch.tensor([count]), size, generator, items.clone()
        )


@pytest.mark.parametrize("size", [10, 13])
def test_every_item_has_an_expected_weight_of_one_in_the_subset(size):
    weights, drawn = np.zeros(30), np.zeros(30)
    for items, columns, sampling_weights in subsets([29, 0, 7, 8, 7], 30, size, 4000):
        assert len(set(items[5:].tolist())) == size
        assert sampling_weights[:5].tolist() == [1, 1, 1, 1, 0]
        assert (items[columns] == items).all() and (sampling_weights[columns] > 0).all()
        np.add.at(weights, items, sampling_weights / 4000)
        drawn[items[5:]] += 1 / 4000
    np.testing.assert_allclose(weights, 1, atol=0.07)
    np.testing.assert_allclose(drawn, size / 30, atol=0.04)  # Five standard errors.


@pytest.mark.parametrize("size", [5, 100])
def test_the_whole_catalogue_may_be_the_subset(size):
    for items, _, sampling_weights in subsets([2], 5, size, 20):
        assert sorted(items[sampling_weights > 0].tolist()) == [0, 1, 2, 3, 4]
        assert sampling_weights.sum() == 5
