"""Serves the ranker only where it beats retrieval, on lists that it has not been trained on."""

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Doubles, Mask
from ...ranking.metrics import gains
from ...ranking.ranker import HEADS
from .network import leads_over_targets

_K, _TRIALS = 10, 3
_REMEMBERED_LISTS = 3000
_FEWEST_LISTS = 50
_OPENS_AT = 1.5  # Standard errors. It shuts again at 0.


class Gate:
    """Compares each head with retrieval in three trials.

    1. Among unseen items, which are all that most lists hold.
    2. Among all items.
    3. Among all items, when it lifts only the user's own.
    """

    def __init__(self) -> None:
        self.has_won: Mask = np.zeros((len(HEADS), _TRIALS), np.bool_)
        self.sums = np.zeros((len(HEADS), _TRIALS, 3))  # Decayed sums of 1, gain and gain².

    @property
    def is_open(self) -> Mask:
        """As in `Ranker`."""
        among_unseen, among_all, on_own = self.has_won.T
        return np.stack([among_unseen & among_all, among_unseen & among_all | on_own], axis=1)

    def judge(
        self, head: int, scores: Tensor, lifts: Tensor, weights: Tensor, are_own: Tensor
    ) -> None:
        unseen = scores.masked_fill(are_own, -torch.inf), lifts, weights * ~are_own
        trials = unseen, (scores, lifts, weights), (scores, lifts * are_own, weights)
        for trial, (before, added, targets) in enumerate(trials):
            gain, sums = (
                _gains(before + added, targets) - _gains(before, targets),
                self.sums[head, trial],
            )
            sums *= (1 - 1 / _REMEMBERED_LISTS) ** len(gain)
            sums += len(gain), gain.sum(), gain @ gain
            count, total, squares = sums
            needed = 0 if self.has_won[head, trial] else _OPENS_AT * np.sqrt(squares)
            self.has_won[head, trial] = count >= _FEWEST_LISTS and total > needed


def _gains(scores: Tensor, targets: Tensor) -> Doubles:
    """For each list that has targets, their mean discounted gain."""
    leads, rows = leads_over_targets(scores, targets)
    places = np.unique(rows.numpy(), return_inverse=True)[1]
    ranks = 1 + (leads >= 0).sum(dim=1).numpy()
    return np.bincount(places, gains(ranks, _K)) / np.bincount(places)
