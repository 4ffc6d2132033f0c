"""The kernels that train on a CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import visits

from tiderank.training import checks
from tiderank.training.backend import CPU, REFERENCE
from tiderank.training.data import schedule
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings


def test_products_in_bf16_change_a_step_little():
    halved = replace(CPU, products=torch.bfloat16)
    assert 1e-4 < checks.disagreement(halved, TrainingSettings(dimensions=192)) < 0.03
    # Most of that comes from negatives that rounding moves across the margin's hinge.
    assert 1e-4 < checks.disagreement(halved, TrainingSettings(estimator="sigmoid")) < 0.03


def reading(backend, **dropouts):
    """Of a subset that holds under half of the catalogue."""
    learner = Learner(TrainingSettings(dimensions=64, subset_size=50), backend)
    learner.remember(visits([(n, n + 1, n + 2) for n in range(20)], 300))
    plan = next(schedule.stretches(np.array([640, 2000]), 2700, 128)).plan()
    return learner._kernels.read(learner._batcher.batch(plan, learner._generator), **dropouts)


def test_an_item_of_which_nothing_is_known_gets_the_average_of_many():
    learner = Learner(TrainingSettings(dimensions=8), CPU)
    learner.remember(visits([(n,) for n in range(100)], 2000))
    learner.reserve_items(2501)
    embeddings = learner.embeddings(torch.arange(2501))
    torch.testing.assert_close(embeddings[-1], embeddings[:-1].mean(dim=0), atol=0.03, rtol=0)


def test_dropout_leaves_out_its_share_and_never_the_last_event():
    left_out = reading(REFERENCE, dropout=0.25).negatives == 0
    assert left_out.float().mean() == pytest.approx(0.25, abs=0.02)
    assert len(left_out.unique(dim=0)) > 0.9 * len(left_out)
    whole, thinned = reading(REFERENCE).pools, reading(REFERENCE, history_dropout=0.9999).pools
    torch.testing.assert_close(thinned, whole[:, :1].expand_as(whole))
