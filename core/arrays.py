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
Value = TypeVar("Value")


def part_of(tensors: dict[str, Value], part: str) -> dict[str, Value]:
    """The tensors that are named `part.name`, by that name."""
    prefix = f"{part}."
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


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
    """A matrix of zeros, aligned to a cache line."""
    room = np.zeros(rows * columns + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


def ragged(lengths: Ints) -> tuple[Ints, Ints]:
    """For a ragged array with these row lengths: each element's row, and its index in the row."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]


def end_to_end(rows: Sequence[NDArray[Scalar]]) -> tuple[NDArray[Scalar], Ints]:
    """The rows as a ragged array: their concatenation, and each row's end offset."""
    return np.concatenate(rows), np.fromiter(accumulate(map(len, rows)), np.int64, len(rows))


def with_rows(rows: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The rows' concatenation, and each entry's row."""
    if not any(lengths := [len(own) for own in rows]):
        return NO_ITEMS, NO_ITEMS
    return np.concatenate(rows, dtype=np.int64), np.repeat(np.arange(len(rows)), lengths)


def largest(values: np.ndarray, count: int) -> Ints:
    """The indices of the `count` largest values, largest first; a tie goes to the lower index."""
    if 0 < count < len(values):
        threshold = np.partition(values, -count)[-count]
        above = np.flatnonzero(values > threshold)
        places = np.concatenate([above, np.flatnonzero(values == threshold)[: count - len(above)]])
    else:
        places = np.arange(min(count, len(values)))
    return places[np.argsort(-values[places], kind="stable")]
