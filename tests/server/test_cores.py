import pytest

from tiderank.server.cores import freest


@pytest.mark.parametrize(
    ("free", "own_use", "expected"),
    [
        ({0: 0.0, 1: 1.0}, 0.95, 0),  # It fills its core by itself.
        ({0: 0.0, 1: 0.2, 2: 1.0}, 0.5, 2),  # It shares its core.
        ({0: 0.0, 1: 0.6}, 0.5, 0),  # No core is much better.
        ({1: 0.0}, 1, 1),  # It may no longer use its core.
    ],
)
def test_a_worker_moves_only_to_a_clearly_freer_core(free, own_use, expected):
    assert freest(0, free, own_use) == expected
