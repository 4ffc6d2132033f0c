"""The ranker's training lists: those made most recently, with what their users then chose."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Floats, Ints
from ...core.compiled import Int32s
from ...ranking.candidates import MOST_PROPOSED
from ...ranking.features import NAMES
from ...ranking.ranker import OWN_EVENTS
from ...ranking.shortlists import RETRIEVED, Candidates

_KEPT = 2048
_WIDTH = RETRIEVED + MOST_PROPOSED


class Lists(NamedTuple):
    """Each tensor is [lists, candidates]. Padding scores minus infinity."""

    features: Tensor  # With one more axis.
    scores: Tensor  # From retrieval.
    weights: Tensor  # 0 unless it is a target.
    are_own: Tensor


class TrainingLists:
    """A ring of lists. Each has a key, under which targets may be added at any time."""

    def __init__(self) -> None:
        self._count = 0
        self._keys = np.full(_KEPT, -1)
        self._lengths = np.zeros(_KEPT, np.int64)
        self._items = np.zeros((_KEPT, _WIDTH), np.int32)
        self._scores = np.zeros((_KEPT, _WIDTH), np.float32)
        self._weights = np.zeros((_KEPT, _WIDTH), np.float32)
        self._features = torch.empty(_KEPT, _WIDTH, len(NAMES), dtype=torch.float16)

    def add(self, candidates: Candidates, rows: Ints, keys: Ints) -> Ints:
        """Keeps these of a batch's lists, and returns their slots."""
        slots = (self._count + np.arange(len(rows))) % _KEPT
        self._count += len(rows)
        self._reset(slots, keys)
        features = torch.from_numpy(candidates.features).half().T
        spans = [*pairwise([0, *candidates.ends.tolist()])]
        for slot, row in zip(slots.tolist(), rows.tolist(), strict=True):
            own = slice(*spans[row])
            length = self._lengths[slot] = own.stop - own.start
            self._items[slot, :length] = candidates.items[own]
            self._scores[slot, :length] = candidates.scores[own]
            self._features[slot, :length] = features[own]
        return slots

    def mark_targets(self, keys: Ints, items: Int32s, weights: Floats) -> None:
        """Events whose key has no list, or whose item was no candidate, are passed over."""
        order = self._keys.argsort()
        slots = order[np.searchsorted(self._keys, keys, sorter=order).clip(max=_KEPT - 1)]
        listed = np.flatnonzero(self._keys[slots] == keys)
        rows, columns = (self._items[slots[listed]] == items[listed, None]).nonzero()
        np.maximum.at(self._weights, (slots[listed[rows]], columns), weights[listed[rows]])

    def forget(self, keys: Ints) -> None:
        self._reset(np.flatnonzero(np.isin(self._keys, keys)), keys=-1)

    def with_targets(self, slots: Ints | None = None) -> Ints:
        slots = np.arange(min(self._count, _KEPT)) if slots is None else slots
        return slots[self._weights[slots].any(axis=1)]

    def batch(self, slots: Ints) -> Lists:
        width = self._lengths[slots].max()
        scores, weights = (
            torch.from_numpy(a[slots, :width]) for a in (self._scores, self._weights)
        )
        features = self._features[:, :width].index_select(0, torch.from_numpy(slots))
        return Lists(features.float(), scores, weights, features[..., OWN_EVENTS] > 0)

    def _reset(self, slots: Ints, keys: Ints | int) -> None:
        self._keys[slots], self._items[slots], self._weights[slots] = keys, -1, 0
        self._scores[slots], self._features[slots] = -np.inf, 0
