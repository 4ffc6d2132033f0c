"""Many growing rows of integers in one tensor, so that whole batches are read at once."""

import torch
from torch import Tensor

from ..tensors import pick, ragged, with_room


class RaggedArray:
    """One row of values per owner. A row that outgrows its capacity moves to the tensor's end."""

    def __init__(self, device: torch.device) -> None:
        self.values = torch.zeros(1, dtype=torch.int32, device=device)
        self.starts = torch.zeros(1, dtype=torch.int64, device=device)
        self.lengths = torch.zeros_like(self.starts)
        self.halvings = 0  # The steps of a binary search of the longest row.
        self._rooms = torch.zeros_like(self.starts)
        self._used = 0

    def reserve(self, owners: int) -> None:
        self.lengths = with_room(self.lengths, owners)
        self.starts = with_room(self.starts, owners)
        self._rooms = with_room(self._rooms, owners)

    def extend(self, owners: Tensor, values: Tensor) -> Tensor:
        """Append each value to its owner's row, in order, and return its index there."""
        in_order, order = owners.sort(stable=True)
        touched, added = in_order.unique_consecutive(return_counts=True)
        needed = self.lengths[touched] + added
        self._make_room(touched, needed)
        places = torch.empty_like(order)
        places[order] = pick(self.lengths, in_order) + ragged(added)[1]
        self.values[pick(self.starts, owners) + places] = values.int()
        self.lengths[touched] = needed
        if len(needed):
            self.halvings = max(self.halvings, int(needed.max()).bit_length())
        return places

    def clear(self, owners: Tensor) -> None:
        self.lengths[owners] = 0

    def at(self, owners: Tensor, places: Tensor) -> Tensor:
        return pick(self.values, pick(self.starts, owners) + places)

    def whole(self, owners: Tensor) -> tuple[Tensor, Tensor]:
        """These owners' rows, concatenated: each value's index into `owners`, and the value."""
        rows, places = ragged(pick(self.lengths, owners))
        return rows, self.at(pick(owners, rows), places)

    def count_below(self, owners: Tensor, bounds: Tensor) -> Tensor:
        """How many values of each sorted row lie below its bound: a batched binary search."""
        starts = pick(self.starts, owners)
        ends = starts + pick(self.lengths, owners)
        cursors = starts.clone()
        for power in reversed(range(self.halvings)):
            probes = (cursors + (1 << power)).minimum(ends)
            below = pick(self.values, (probes - 1).clamp_(min=0)) < bounds
            cursors = torch.where(below, probes, cursors)
        return cursors - starts

    def _make_room(self, owners: Tensor, needed: Tensor) -> None:
        cramped = needed > self._rooms[owners]
        owners = owners[cramped]
        rooms = needed[cramped].maximum(2 * self._rooms[owners])
        starts = self._used + rooms.cumsum(0) - rooms
        self._used += int(rooms.sum())
        self.values = with_room(self.values, self._used + 1)
        rows, places = ragged(self.lengths[owners])
        self.values[starts[rows] + places] = self.at(owners[rows], places)
        self.starts[owners], self._rooms[owners] = starts, rooms
