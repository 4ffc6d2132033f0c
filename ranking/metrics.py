"""The targets' ranks in a matrix of scores, and their discounted gains."""

import numpy as np

from ..core.arrays import Doubles, Floats, Ints


def places(scores: Floats, rows: Ints, targets: Ints, k: int) -> tuple[Ints, Ints]:
    """Each target's rank in its row, from 1, or k + 1 if it is not in the top k; and the lists.

    A tie counts against the target. What scores minus infinity, or has no column, is never listed.
    The lists are [rows, k] in no order, with -1 where there is no item that is surely in the top k.
    """
    if scores.shape[1] <= k:
        scores = np.pad(scores, [(0, 0), (0, k + 1 - scores.shape[1])], constant_values=-np.inf)
    leaders = np.argpartition(scores, -k - 1, axis=1)[:, -k - 1 :]
    top = np.take_along_axis(scores, leaders, 1)
    own = np.where(targets < scores.shape[1], scores[rows, targets % scores.shape[1]], -np.inf)
    lists = np.where(top[:, 1:] > top[:, :1], leaders[:, 1:], -1)
    return np.count_nonzero(~(top[rows] < own[:, None]), axis=1), lists


def gains(places: Ints, k: int) -> Doubles:
    """The discounted gain of each rank. With one target to a list, this is its NDCG@k."""
    return (places <= k) / np.log2(1 + places)
