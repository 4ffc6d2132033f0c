"""The ranker's network as a worker runs it. A test keeps it equal to the one in PyTorch."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from ..core.arrays import Floats, Ints, Mask, Tensors
from ..core.compiled import Matrix, add_row, compiled, widen_vectors
from .features import FINGERPRINT, NAMES

# Each kind of list has its own weights, which are trained and judged on lists of that kind.
HEADS = WITHIN_VISIT, RETURN_VISIT, FIRST_VISIT = range(3)
OWN_EVENTS = NAMES.index("events")

_IGNORED = NAMES.index("ignored")
# Not learned: an item is shown the more often the likelier its click, which hides any fatigue.
_IGNORED_WEIGHT = -3
_FEWEST_AT_ONCE = 128  # Candidates. Short lists share a pass, so that its loops are vectorised.


class Ranker(NamedTuple):
    """One hidden layer. Each array is indexed by head."""

    hidden: Annotated[Floats, 3]  # [units, features + 1], ending in the bias.
    output: Matrix  # [units]
    # [2, features]: the range that was met in training. Beyond it, the network would only guess.
    limits: Annotated[Floats, 3]
    is_open: Annotated[Mask, 2]  # Whether it lifts unseen items, and the user's own.

    @classmethod
    def of(cls, tensors: Tensors) -> Self:
        """Without weights for today's features, it lifts nothing."""
        if tensors.get("fingerprint") == FINGERPRINT:
            return cls(*(tensors[name] for name in cls._fields))
        none = np.zeros((0, 0, 0), np.float32)
        return cls(none, none.sum(axis=0), none, np.zeros((len(HEADS), 2), np.bool_))

    @property
    def is_trained(self) -> bool:
        return len(self.hidden) > 0

    def lifts(self, features: Floats, ends: Ints, heads: Ints) -> Floats:
        """What is added to each candidate's score from retrieval. It may overwrite the features."""
        lifts, are_own = _IGNORED_WEIGHT * features[_IGNORED], features[OWN_EVENTS] > 0
        scratch = np.empty((2, len(lifts)), np.float32)
        _add_lifts(self, features, ends, heads, are_own, scratch, lifts)
        return lifts


@compiled
def _add_lifts(
    ranker: Ranker, features: Matrix, ends: Ints, heads: Ints, are_own: Mask, scratch: Matrix,
    lifts: Floats,
) -> None:  # fmt: skip
    widen_vectors()
    done = 0
    for row, end in enumerate(ends):
        start, head = done, heads[row]
        if end - start < _FEWEST_AT_ONCE and row + 1 < len(ends) and heads[row + 1] == head:
            continue
        done = end
        if not (ranker.is_open[head, 0] or ranker.is_open[head, 1]):
            continue
        for name in range(len(features)):
            least, most = ranker.limits[head, 0, name], ranker.limits[head, 1, name]
            values = features[name, start:end]
            for place in range(len(values)):
                values[place] = min(max(values[place], least), most)
        total, sums = scratch[0, : end - start], scratch[1, : end - start]
        total[:] = 0
        whole = len(features) - len(features) % 4
        for unit, weights in enumerate(ranker.hidden[head]):
            sums[:] = weights[-1]
            for name in range(0, whole, 4):  # Four at a time, to load and store the sums less.
                a, b, c, d = weights[name], weights[name + 1], weights[name + 2], weights[name + 3]
                of_a, of_b = features[name, start:end], features[name + 1, start:end]
                of_c, of_d = features[name + 2, start:end], features[name + 3, start:end]
                for at in range(len(sums)):
                    sums[at] += a * of_a[at] + b * of_b[at] + c * of_c[at] + d * of_d[at]
            for name in range(whole, len(features)):
                add_row(sums, features[name, start:end], weights[name])
            for place in range(len(total)):
                total[place] += ranker.output[head, unit] * max(sums[place], np.float32(0))
        for place in range(start, end):
            if ranker.is_open[head, int(are_own[place])]:
                lifts[place] += total[place - start]
