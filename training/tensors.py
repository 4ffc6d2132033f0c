"""The few tensor idioms that the trainer's modules share."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Tensors

_ALIGNMENT = 64  # Bytes in a cache line.
_HUGE_BYTES = 4 << 20  # From here on NumPy asks for huge pages, which make random reads faster.


def with_room(table: Tensor, rows: int, fill: float = 0) -> Tensor:
    """The table itself if it has that many rows, or else a copy grown geometrically."""
    if rows <= len(table):
        return table
    grown = extended(table, max(rows, len(table) * 3 // 2))
    grown[len(table) :].fill_(fill)
    return grown


def extended(table: Tensor, rows: int) -> Tensor:
    """A copy with that many rows, of which the new ones are yet to be written."""
    shape = rows, *table.shape[1:]
    size = math.prod(shape) * table.itemsize
    if table.is_cpu and size >= _HUGE_BYTES:
        room = np.empty(size + _ALIGNMENT, np.uint8)
        aligned = torch.from_numpy(room[-room.ctypes.data % _ALIGNMENT :][:size])
        grown = aligned.view(table.dtype).view(shape)
    else:
        grown = table.new_empty(shape)
    grown[: len(table)] = table
    return grown


def ragged(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For a ragged array with these row lengths: each element's row, and its index in the row."""
    rows = torch.repeat_interleave(lengths)
    return rows, places_in(rows) - pick(lengths.cumsum(0) - lengths, rows)


def pick(table: Tensor, rows: Tensor) -> Tensor:
    """The same as `table[rows]`, but several times as fast on a CPU."""
    return table.index_select(0, rows)


def places_in(values: Tensor) -> Tensor:
    return torch.arange(len(values), device=values.device)


def first_places(keys: Tensor, scratch: Tensor) -> Tensor:
    """Where each key first occurs, without a sort. `scratch` has an entry for any possible key."""
    keys = keys.long()
    return pick(scratch.scatter_reduce_(0, keys, places_in(keys), "amin", include_self=False), keys)


def scan(values: Tensor, keys: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """A segmented scan, in place: running totals within each run of equal keys."""
    stride = 1
    while len(later := stride + (keys[stride:] == keys[:-stride]).nonzero()[:, 0]):
        values[later] = combine(pick(values, later), pick(values, later - stride))
        stride *= 2
    return values


def fetch_later(tensors: dict[str, Tensor]) -> Callable[[], Tensors]:
    """Lets another thread bring these to the host while training goes on. They must be copies."""
    device, aside = next(iter(tensors.values())).device, contextlib.nullcontext()
    if device.type == "cuda":
        stream = torch.cuda.Stream(device, priority=-1)  # Not the pool that graph capture uses.
        stream.wait_stream(torch.cuda.current_stream(device))
        aside = torch.cuda.stream(stream)

    def fetch() -> Tensors:
        with aside:
            return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    return fetch
