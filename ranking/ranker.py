"""The ranker's network as a worker runs it. A test keeps it equal to the one in PyTorch."""

from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Floats, Ints, Tensors
from ..core.compiled import Matrix, add_row, compiled, widen_vectors
from .features import FINGERPRINT, NAMES

HEADS, VISIT_START = 2, 1  # Head 0 is for lists within a visit.
MOST_LIFT = 20  # So that a boost of 100 still pins.
_IGNORED = NAMES.index("ignored")
# Not learned: an item is shown the more often the likelier its click, which hides any fatigue.
_IGNORED_WEIGHT = -3


class Ranker(NamedTuple):
    """One hidden layer. Each head is a whole set of weights."""

    hidden: Matrix  # [heads * units, features + 1], ending in the bias.
    output: Matrix  # [heads, units]

    @classmethod
    def of(cls, tensors: Tensors) -> Self:
        """Without weights for today's features, it lifts nothing."""
        if tensors.get("fingerprint") == FINGERPRINT:
            return cls(tensors["hidden"], tensors["output"])
        return cls(np.zeros((0, len(NAMES) + 1), np.float32), np.zeros((HEADS, 0), np.float32))

    @property
    def is_trained(self) -> bool:
        return len(self.hidden) > 0

    def lifts(self, features: Floats, ends: Ints, heads: Ints) -> Floats:
        """What is added to each candidate's score from retrieval."""
        lifts = np.zeros(features.shape[1], np.float32)
        _forward(self, features, ends, heads, np.empty_like(lifts), lifts)
        lifts += _IGNORED_WEIGHT * features[_IGNORED]
        return lifts


@compiled
def _forward(
    ranker: Ranker, features: Matrix, ends: Ints, heads: Ints, scratch: Floats, lifts: Floats
) -> None:
    widen_vectors()
    units = ranker.output.shape[1]
    for row, end in enumerate(ends):
        start, head = ends[row - 1] if row else 0, heads[row]
        sums, own = scratch[: end - start], lifts[start:end]
        for unit in range(units):
            weights = ranker.hidden[head * units + unit]
            sums[:] = weights[-1]
            for name in range(len(features)):
                add_row(sums, features[name, start:end], weights[name])
            for place in range(len(own)):
                own[place] += ranker.output[head, unit] * max(sums[place], np.float32(0))
        for place in range(len(own)):
            own[place] = min(max(own[place], -MOST_LIFT), MOST_LIFT)
