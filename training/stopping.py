"""Early stopping for a fit, and the weights that it ends with."""

from collections.abc import Callable

from torch import Tensor

from .model.network import Network

_MOST_EXAMPLES_PER_CHECK = 2000 * 512
_PATIENCE_STEPS, _PATIENCE_CHECKS = 100, 3
_WORTHWHILE_GAIN = 1.003


def held_out_count(events: int) -> int:
    """A twentieth of the log, up to a cap. A small log holds out up to a fifth, to have enough."""
    count = min(max(events // 20, 2500), events // 5, 8192)
    return count if count >= 50 else 0


class EarlyStopping:
    """Validates a running average of the weights, which ranks better than their latest values."""

    def __init__(
        self, network: Network, held_out_quality: Callable[[], float], per_pass: int, batch: int
    ) -> None:
        self.best_steps = 0
        self.steps_per_check = min(per_pass, -(-_MOST_EXAMPLES_PER_CHECK // batch))
        # A large catalogue gains next to nothing in its first checks, and much after them.
        self._patience = max(
            _PATIENCE_STEPS, min(per_pass, _PATIENCE_CHECKS * self.steps_per_check)
        )
        self._network = network
        self._held_out_quality = held_out_quality
        self._average: dict[str, Tensor] = {}
        self._best: dict[str, Tensor] = {}
        self._best_quality = 0.0
        self._last_gain_steps = 0

    def is_stale(self, steps: int) -> bool:
        """Validate after this many steps. True once the patience has run out."""
        latest = self._network.copy()
        self._average = {n: (t + self._average.get(n, t)) / 2 for n, t in latest.items()}
        self._network.load(self._average)
        quality = self._held_out_quality()
        self._network.load(latest)
        if quality > self._best_quality * _WORTHWHILE_GAIN:
            self._last_gain_steps = steps
        if quality > self._best_quality:
            self._best, self._best_quality, self.best_steps = self._average, quality, steps
        return steps - self._last_gain_steps >= self._patience

    def restore_best(self) -> None:
        if self._best:
            self._network.load(self._best)
