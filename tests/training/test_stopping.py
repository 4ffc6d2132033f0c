import pytest
import torch

from tiderank.training.model.network import Network
from tiderank.training.stopping import EarlyStopping


def last_and_best_check(qualities, steps_per_pass):
    network = Network(4, "history", torch.Generator(), torch.float32)
    stopping = EarlyStopping(network, iter(qualities).__next__, steps_per_pass, batch=512)
    checks = range(1, len(qualities) + 1)
    last = next(check for check in checks if stopping.is_stale(check * stopping.steps_per_check))
    return last, stopping.best_steps // stopping.steps_per_check


def test_a_slow_start_does_not_end_the_fit_of_a_large_log():
    qualities = [0.273, 0.272, 0.273, 0.31, 0.39, 0.39, 0.38, 0.38, 0.38]
    assert last_and_best_check(qualities, steps_per_pass=9000) == (8, 5)


@pytest.mark.parametrize(("steps_per_pass", "last"), [(40, 5), (500, 3), (3000, 4), (10**6, 5)])
def test_patience_is_a_pass_within_limits(steps_per_pass, last):
    assert last_and_best_check([0.2, 0.3, 0.3, 0.3, 0.3, 0.3], steps_per_pass) == (last, 2)
