from itertools import chain, repeat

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


def test_checks_see_the_running_average_and_the_fit_ends_with_the_best():
    network, seen = Network(4, "history", torch.Generator(), torch.float32), []
    network.items.reserve(20_000)
    qualities = iter([0.1, 0.2, 0.1, 0.3, 0.4, 0.2, 0.2])

    def values():
        return torch.cat([own.flatten() for own in network.tensors().values()]).unique().tolist()

    def quality():
        seen.extend(values())
        return next(qualities)

    stopping = EarlyStopping(network, quality, 10, batch=512)
    for check, value in enumerate([2, 4, 7, 1, 9, 0, 5], 1):
        for tensor in network.tensors().values():
            tensor.fill_(value)
        stopping.is_stale(10 * check)
        assert values() == [value]
    assert seen == [2, 3, 5, 3, 6, 3, 4]
    stopping.restore_best()
    assert values() == [6]


@pytest.mark.parametrize("steps_per_pass", [7, 500, 9000])
def test_the_likely_end_lies_ahead_and_is_right_once_the_gains_have_ended(steps_per_pass):
    network = Network(4, "history", torch.Generator(), torch.float32)
    qualities = chain(range(1, 21), repeat(20))
    stopping = EarlyStopping(network, qualities.__next__, steps_per_pass, batch=512)
    steps = 0
    while not stopping.is_stale(steps := steps + stopping.steps_per_check):
        assert stopping.likely_steps(steps) > steps
    assert stopping.likely_steps(steps) == steps
