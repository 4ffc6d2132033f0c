"""Serves the ranker only while it beats retrieval, on lists that it has not been trained on."""

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Mask
from ...ranking.features import NAMES
from ...ranking.metrics import gains
from ...ranking.ranker import HEADS
from .network import leads_over_targets

_K = 10
_REMEMBERED_LISTS = 3000
_FEWEST_LISTS = 50
# In standard errors: the gain that opens the gate, and the loss on unseen items that shuts it.
_OPENS_AT, _UNSEEN_SHUTS_AT = 1.5, -2.5
_OWN_EVENTS = NAMES.index("events")


class Gate:
    """One for each head. Most lists hide seen items, so the order of the others is checked too."""

    def __init__(self) -> None:
        self.is_open: Mask = np.zeros(HEADS, np.bool_)
        # By head, for all candidates and for the unseen: decayed sums of 1, gain and gain².
        self.sums = np.zeros((HEADS, 2, 3))

    def judge(
        self, head: int, features: Tensor, scores: Tensor, lifts: Tensor, weights: Tensor
    ) -> None:
        is_seen = features[..., _OWN_EVENTS] > 0
        views = (scores, weights), (scores.masked_fill(is_seen, -torch.inf), weights * ~is_seen)
        for sums, (own, targets) in zip(self.sums[head], views, strict=True):
            gain = _gains(own + lifts, targets) - _gains(own, targets)
            sums *= (1 - 1 / _REMEMBERED_LISTS) ** len(gain)
            sums += len(gain), gain.sum(), gain @ gain
        counts, totals, squares = self.sums[head].T
        overall, unseen = totals / np.sqrt(squares + 1e-9)
        is_ahead = overall > (0 if self.is_open[head] else _OPENS_AT)
        self.is_open[head] = counts[0] >= _FEWEST_LISTS and is_ahead and unseen > _UNSEEN_SHUTS_AT


def _gains(scores: Tensor, targets: Tensor) -> np.ndarray:
    """For each list that has targets, their mean discounted gain."""
    leads, rows = leads_over_targets(scores, targets)
    places = np.unique(rows.numpy(), return_inverse=True)[1]
    ranks = 1 + (leads >= 0).sum(dim=1).numpy()
    return np.bincount(places, gains(ranks, _K)) / np.bincount(places)
