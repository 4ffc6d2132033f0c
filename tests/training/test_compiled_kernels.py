"""The Numba kernels, against the plain ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import START

from benchmarks.training.rank_cases import losses_and_gradients, random_case
from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.training.backend import CPU, REFERENCE
from tiderank.training.data import schedule
from tiderank.training.data.batches import OWN_ITEMS
from tiderank.training.kernels.compiled_rank import margin_ranks
from tiderank.training.learner import Learner
from tiderank.training.model.losses import estimate_ranks, margin
from tiderank.training.settings import TrainingSettings

COMPILED = replace(REFERENCE, compiled=True)
ITEMS, EVENTS = 900, 3000


def twins(tower="history", **settings):
    """Half of the events are one user's, whose history passes every limit."""
    rng = np.random.default_rng(0)
    users = rng.integers(1, 300, EVENTS) * (rng.random(EVENTS) < 0.5)
    assert (users == 0).sum() > OWN_ITEMS + 300
    items = (ITEMS * rng.random(EVENTS) ** 3).astype(np.int64)
    times = START + rng.exponential(300, EVENTS).cumsum()
    events = Events(users, items, times, rng.uniform(0.5, 2, EVENTS).astype(np.float32))
    catalogue = [Item(n, "", tags=("a", "b", str(n % 7))[n % 4 :]) for n in range(ITEMS)]
    for backend in (REFERENCE, COMPILED):
        learner = Learner(TrainingSettings(subset_size=100, **settings), backend, tower=tower)
        learner.describe(catalogue)
        learner.remember(events)
        learner.buffer.levels_before[::3] = -torch.arange(8.0).flip(0)
        learner.network.attributes.rows.normal_(0, 0.02, generator=learner._generator)
        yield learner


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dimensions": 21, "dropout": 0, "history_dropout": 0},
        {"dimensions": 4, "loss": "exponential", "dropout": 0.3, "history_dropout": 0.6},
        {"estimator": "sigmoid"},
        {"objective": "warp"},
        {"tower": "user"},
    ],
    ids=str,
)
def test_from_one_seed_they_take_the_same_steps(settings):
    plain, compiled = twins(**settings)
    for starts in ([0, 1400], [EVENTS - 70, 700, EVENTS - 5], [2000]):
        compiled.network.load(before := plain.network.copy())
        for learner in (plain, compiled):
            learner.step(next(schedule.stretches(np.array(starts), EVENTS, 256)))
        found = compiled.network.tensors()
        for name, expected in plain.network.tensors().items():
            change = (expected - before[name]).norm()
            assert (found[name] - expected).norm() <= 1e-3 * change + 1e-6, name
        assert torch.equal(*(own.take_changes()[0] for own in (plain, compiled)))
        assert torch.equal(*(own.network.attributes.changed for own in (plain, compiled)))


def test_they_serve_the_same_embeddings():
    for items in (torch.arange(ITEMS), torch.arange(0)):
        torch.testing.assert_close(*(learner.embeddings(items) for learner in twins()))


@pytest.mark.parametrize(("products", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize("shape", [(64, 40, 4), (192, 701, 100)], ids=str)
def test_the_rank_estimate_and_its_gradients_are_the_plain_ones(shape, products, tolerance):
    scores, candidates, weights = random_case(*shape, CPU.device)
    plain, compiled = (
        losses_and_gradients(ranks_of, scores, weights)
        for ranks_of in (
            lambda own: estimate_ranks(own.matrix(products), candidates, margin),
            lambda own: margin_ranks(own, candidates, products),
        )
    )
    for found, expected in zip(compiled, plain, strict=True):
        assert (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("products", [torch.float32, torch.bfloat16])
def test_a_diverged_embedding_is_not_hidden(products):
    scores, candidates, _ = random_case(64, 30, 64, CPU.device)
    scores.embeddings[7] = torch.nan
    candidates.own_counts.zero_()
    assert margin_ranks(scores, candidates, products).isnan().all()
