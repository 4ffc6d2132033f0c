"""The streams that hand new events and merges to the trainer, one per partition.

An entry's id is the position of its last row, so a reader can tell exactly what it missed.
"""

import json
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from .connection import Connection
from .details import Context, Contexts, contexts_among
from .steps import COUNTS, STREAM

STREAMED = np.dtype([("user", "<i8"), ("item", "<u4"), ("type", "<u4"), ("time_us", "<i8")])

_MERGE = 2**32 - 1  # A merge's row: `user` is the visitor's token, and `time_us` the user's.
_ENTRIES_PER_READ = 256


class StreamGapError(Exception):
    """The streams no longer hold the events that follow the reader's positions."""


class News(NamedTuple):
    events: np.ndarray
    merges: list[tuple[int, int]]  # The tokens of a visitor and of their user.
    positions: Ints
    contexts: dict[int, Context]  # By row of `events`, for those that have one.


class Streams:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def heads(self) -> Ints:
        """The position of each partition's newest row."""
        counts = self._connection.on_each_partition("HGET", COUNTS, "events")
        return np.array([int(count or 0) for count in counts])

    def read(self, positions: Ints, heads: Ints, about: int) -> News:
        """About that many of the rows between positions and heads.

        Each partition gives the same share of its backlog, so that they advance together in time.
        """
        backlog = heads - positions
        if (backlog < 0).any():
            raise StreamGapError
        goals = positions + np.ceil(backlog * min(1, about / max(backlog.sum(), 1)))
        behind = np.flatnonzero(backlog).tolist()
        ranges = ((self._key(p), int(positions[p]) + 1, int(heads[p])) for p in behind)
        commands = [("XRANGE", *own, "COUNT", _ENTRIES_PER_READ) for own in ranges]
        reached, payloads, count, contexts = positions.copy(), [], 0, Contexts()
        for partition, entries in zip(behind, self._connection.execute(commands), strict=True):
            if not entries:
                raise StreamGapError
            for entry_id, (_, payload, *more) in entries:
                payloads.append(payload)
                if more:
                    contexts.add((count + row, tuple(tags)) for row, tags in json.loads(more[1]))
                count += (length := len(payload) // STREAMED.itemsize)
                reached[partition] += length
                if reached[partition] != int(entry_id.partition(b"-")[0]):
                    raise StreamGapError
                if reached[partition] >= goals[partition]:
                    break
        rows = np.frombuffer(b"".join(payloads), STREAMED)
        is_merge = rows["type"] == _MERGE
        merges = rows[is_merge][["user", "time_us"]].tolist()
        return News(rows[~is_merge], merges, reached, contexts_among(contexts.by_row, ~is_merge))

    def trim(self, positions: Ints) -> None:
        """Drop the rows up to these positions. The histories keep the events."""
        ends = enumerate(positions.tolist())
        self._connection.execute([("XTRIM", self._key(p), "MINID", end + 1) for p, end in ends])

    def _key(self, partition: int) -> str:
        return self._connection.key(partition, STREAM)
