"""The streams that hand new events to the trainer, one per partition.

An entry's id is the position of its last event, so a reader can tell exactly what it missed.
"""

import numpy as np

from ..ranking.arrays import Ints
from .connection import PARTITIONS, Connection

STREAM_CAP_EVENTS = 250_000  # Per partition. A trainer further behind refits from the histories.
STREAMED = np.dtype([("user", "<i8"), ("item", "<u4"), ("type", "<u2"), ("time_us", "<i8")])

_ENTRIES_PER_READ = 256


class StreamGapError(Exception):
    """The streams no longer hold the events that follow the reader's positions."""


class Streams:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def heads(self) -> Ints:
        """How many events each partition has accepted."""
        keys = (self._connection.key(partition, "counts") for partition in range(PARTITIONS))
        counts = self._connection.read([("HGET", key, "events") for key in keys])
        return np.array([int(count or 0) for count in counts])

    def read(self, positions: Ints, heads: Ints, about: int) -> tuple[np.ndarray, Ints]:
        """About that many of the events between positions and heads, and the positions after.

        Each partition gives the same share of its backlog, so that they advance together in time.
        """
        backlog = heads - positions
        if (backlog < 0).any():
            raise StreamGapError
        goals = positions + np.ceil(backlog * min(1, about / max(backlog.sum(), 1)))
        behind = np.flatnonzero(backlog).tolist()
        pipeline = self._connection.pipeline()
        for partition in behind:
            stream = self._connection.key(partition, "stream")
            start, end = int(positions[partition]) + 1, int(heads[partition])
            pipeline.xrange(stream, start, end, count=_ENTRIES_PER_READ)
        reached, payloads = positions.copy(), []
        for partition, entries in zip(behind, pipeline.execute(), strict=True):
            if not entries:
                raise StreamGapError
            for entry_id, entry in entries:
                payloads.append(entry[b"events"])
                reached[partition] += len(payloads[-1]) // STREAMED.itemsize
                if reached[partition] != int(entry_id.partition(b"-")[0]):
                    raise StreamGapError
                if reached[partition] >= goals[partition]:
                    break
        return np.frombuffer(b"".join(payloads), STREAMED), reached

    def trim(self, positions: Ints) -> None:
        """Drop the events up to these positions. The histories keep them."""
        pipeline = self._connection.pipeline()
        for partition, position in enumerate(positions.tolist()):
            stream = self._connection.key(partition, "stream")
            pipeline.xtrim(stream, minid=position + 1, approximate=False)
        pipeline.execute()
