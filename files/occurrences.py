"""Numbers equal rows, so that each is its own event and a second import gives the same ids."""

from collections.abc import Sequence
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from ..core.arrays import Ints
from .columnar import pc

_MIXER = np.int64(0x2545F4914F6CDD1D)
_MOST_IN_MEMORY = 2**16  # Hashes in one run.


class Occurrences:
    """Keeps each row's hash in a few sorted runs. The long ones lie in temporary files."""

    def __init__(self) -> None:
        self._runs: list[Ints] = []

    def number(self, columns: Sequence[pa.Array]) -> Ints:
        """For each row, how many equal ones there have been, itself included."""
        hashes = _hashes(columns)
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        counts = np.arange(1, len(hashes) + 1) - np.searchsorted(hashes, hashes)
        for run in self._runs:
            starts = np.searchsorted(run, hashes)
            seen = np.flatnonzero(run[np.minimum(starts, len(run) - 1)] == hashes)
            counts[seen] += np.searchsorted(run, hashes[seen], "right") - starts[seen]
        self._add(hashes)
        numbers = np.empty_like(counts)
        numbers[order] = counts
        return numbers

    def _add(self, hashes: Ints) -> None:
        """Merging runs of like length leaves a logarithmic number of them."""
        parts, size = [hashes], len(hashes)
        while self._runs and len(self._runs[-1]) <= 2 * size:
            parts.append(self._runs.pop())
            size += len(parts[-1])
        if size > _MOST_IN_MEMORY:
            with TemporaryFile() as file:
                run = np.concatenate(parts, out=np.asarray(np.memmap(file, np.int64, shape=size)))
        else:
            run = np.concatenate(parts)
        run.sort()
        self._runs.append(run)


def _hashes(columns: Sequence[pa.Array]) -> Ints:
    """Python's hashes differ from run to run, which the counts do not."""
    hashes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if pa.types.is_string(column.type):
            encoded = pc.dictionary_encode(column, null_encoding="encode")
            own = np.fromiter(map(hash, encoded.dictionary.to_numpy(False)), np.int64)
            hashes ^= own[encoded.indices.to_numpy()]
        else:
            hashes ^= column.fill_null(0).to_numpy().view(np.int64)
        hashes *= _MIXER
        hashes ^= (hashes.view(np.uint64) >> np.uint64(29)).view(np.int64)
    return hashes
