"""Many growing lists of integers in one array, so that whole batches are read at once."""

import numpy as np

from ..ranking.arrays import Ints, ragged, with_room


class Runs:
    """One run of values per owner. A run that outgrows its room moves to the end of the array."""

    def __init__(self) -> None:
        self.lengths: Ints = np.zeros(0, np.int64)
        self._starts: Ints = np.zeros(0, np.int64)
        self._rooms: Ints = np.zeros(0, np.int64)
        self._values = np.zeros(1, np.int32)
        self._used = 0

    def reserve(self, owners: int) -> None:
        self.lengths = with_room(self.lengths, owners)
        self._starts = with_room(self._starts, owners)
        self._rooms = with_room(self._rooms, owners)

    def extend(self, owners: Ints, values: Ints) -> Ints:
        """Append each value to its owner's run, in order, and return its place there."""
        order = np.argsort(owners, kind="stable")
        touched, added = np.unique(owners, return_counts=True)
        self._make_room(touched, self.lengths[touched] + added)
        places = np.empty_like(order)
        places[order] = self.lengths[owners[order]] + ragged(added)[1]
        self._values[self._starts[owners] + places] = values
        self.lengths[touched] += added
        return places

    def clear(self, owners: Ints) -> None:
        self.lengths[owners] = 0

    def at(self, owners: Ints, places: Ints) -> Ints:
        return self._values[self._starts[owners] + places].astype(np.int64)

    def count_below(self, owners: Ints, bounds: Ints) -> Ints:
        """How many values of each ascending run lie below its bound: a bisection of all at once."""
        starts = self._starts[owners]
        ends = starts + self.lengths[owners]
        cursors = starts.copy()
        for power in reversed(range(int(self.lengths[owners].max(initial=0)).bit_length())):
            probes = cursors + (1 << power)
            below = self._values.take(probes - 1, mode="clip") < bounds
            np.copyto(cursors, probes, where=below & (probes <= ends))
        return cursors - starts

    def _make_room(self, owners: Ints, needed: Ints) -> None:
        cramped = needed > self._rooms[owners]
        owners = owners[cramped]
        rooms = np.maximum(needed[cramped], 2 * self._rooms[owners])
        starts = self._used + np.cumsum(rooms) - rooms
        self._used += int(rooms.sum())
        self._values = with_room(self._values, self._used + 1)
        runs, places = ragged(self.lengths[owners])
        self._values[starts[runs] + places] = self.at(owners[runs], places)
        self._starts[owners], self._rooms[owners] = starts, rooms
