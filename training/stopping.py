"""Early stopping for a fit, and the weights that it ends with."""

from collections.abc import Callable

import torch
from torch import Tensor

from .model.network import Network

_MOST_EXAMPLES_PER_CHECK = 2000 * 512
_PATIENCE_STEPS, _PATIENCE_CHECKS = 100, 3
_WORTHWHILE_GAIN = 1.003
_USUAL_PASSES = 3  # Until the last gain.
_SWAPPED_ROWS = 8192

Weights = dict[str, Tensor]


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
        self._usual_steps = _USUAL_PASSES * per_pass
        self._average: Weights = {}
        self._best: Weights = {}
        self._spare: Weights = {}  # An earlier best, whose memory the next average takes.
        self._best_quality = 0.0
        self._last_gain_steps = self._checked_steps = 0

    def is_stale(self, steps: int) -> bool:
        """Validate after this many steps. True once the patience has run out."""
        latest = self._network.tensors()
        self._update_average(latest)
        _swap(latest, self._average)
        quality = self._held_out_quality()
        _swap(latest, self._average)
        self._checked_steps = steps
        if quality > self._best_quality * _WORTHWHILE_GAIN:
            self._last_gain_steps = steps
        if quality > self._best_quality:
            self._spare, self._best = self._best, self._average
            self._best_quality, self.best_steps = quality, steps
        return steps - self._last_gain_steps >= self._patience

    def likely_steps(self, steps: int) -> int:
        """After this many steps, a guess at the step that ends the fit. It ignores `max_passes`."""
        last_gain, per_check = self._last_gain_steps, self.steps_per_check
        if last_gain == self._checked_steps or self._checked_steps < self._patience:
            last_gain = max(last_gain + per_check, self._usual_steps)
        return -(-max(last_gain + self._patience, steps) // per_check) * per_check

    def restore_best(self) -> None:
        if self._best:
            self._network.load(self._best)

    def _update_average(self, latest: Weights) -> None:
        """In place, unless it is the best so far. So there are never more than two copies."""
        earlier = self._average or latest
        if self._average is self._best or not self._average:
            self._average = self._spare or {n: torch.empty_like(t) for n, t in latest.items()}
        for name, tensor in latest.items():
            torch.lerp(earlier[name], tensor, 0.5, out=self._average[name])


def _swap(first: Weights, second: Weights) -> None:
    """A block at a time, since a table may take gigabytes."""
    for name, tensor in first.items():
        blocks = tensor.split(_SWAPPED_ROWS), second[name].split(_SWAPPED_ROWS)
        for left, right in zip(*blocks, strict=True):
            held = left.clone()
            left.copy_(right)
            right.copy_(held)
