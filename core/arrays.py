"""Array types and the few array idioms that every package needs."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]
Tensors = dict[str, np.ndarray]

NO_ITEMS = np.zeros(0, np.int64)

Scalar = TypeVar("Scalar", bound=np.generic)


def with_room(table: NDArray[Scalar], rows: int, fill: float = 0) -> NDArray[Scalar]:
    """The table itself if it has that many rows, or else a copy grown geometrically."""
    if rows <= len(table):
        return table
    grown = np.zeros((max(rows, len(table) * 3 // 2), *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    if fill:  # Zeros take no memory until they are written.
        grown[len(table) :] = fill
    return grown


def aligned_zeros(rows: int, columns: int) -> Floats:
    """A table that starts at a cache line."""
    room = np.zeros(rows * columns + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


def ragged(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - (np.cumsum(lengths) - lengths)[runs]


def end_to_end(runs: Sequence[NDArray[Scalar]]) -> tuple[NDArray[Scalar], Ints]:
    """One array of them all, and where each ends in it."""
    return np.concatenate(runs), np.fromiter(accumulate(map(len, runs)), np.int64, len(runs))


def largest(values: np.ndarray, count: int) -> Ints:
    """The places of the `count` largest values, largest first; a tie goes to the earlier place."""
    if 0 < count < len(values):
        threshold = np.partition(values, -count)[-count]
        above = np.flatnonzero(values > threshold)
        places = np.concatenate([above, np.flatnonzero(values == threshold)[: count - len(above)]])
    else:
        places = np.arange(min(count, len(values)))
    return places[np.argsort(-values[places], kind="stable")]
