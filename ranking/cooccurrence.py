"""The served co-occurrence counts: for each item or context tag, what goes with it most."""

import zlib
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np

from ..core.arrays import NO_ITEMS, Floats, Ints, Tensors, part_of, ragged, with_room
from ..core.compiled import Int32s, IntMatrix, Matrix, compiled

TAG_BUCKETS = 16_384  # Tags are hashed, so that any number of them takes the same room.

Int32Matrix = Annotated[Int32s, 2]


class Table(NamedTuple):
    """A sparse matrix with two weights in each entry, and two totals for each row."""

    totals: Matrix
    spans: Int32Matrix  # Where each row's entries start and end.
    columns: Int32s
    weights: Matrix
    used: int

    @classmethod
    def empty(cls) -> Self:
        pairs = np.zeros((0, 2), np.float32)
        return cls(pairs, np.zeros((0, 2), np.int32), np.zeros(0, np.int32), pairs, 0)

    def patched(
        self, rows: Ints, totals: Floats, lengths: Ints, columns: Int32s, weights: Floats
    ) -> Self:
        """With these rows replaced. Older versions may see them too, even with newer items."""
        table, size = self, rows.max(initial=-1) + 1
        if self.used + len(columns) > len(self.columns):
            table = self._compacted(len(columns))
        all_totals, spans = with_room(table.totals, size), with_room(table.spans, size)
        ends, used = table.used + lengths.cumsum(), table.used + len(columns)
        table.columns[table.used : used], table.weights[table.used : used] = columns, weights
        _set_rows(rows, totals, np.stack([ends - lengths, ends], 1), all_totals, spans)
        return type(self)(all_totals, spans, table.columns, table.weights, used)

    def entries(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """For each entry of these rows: its index into `rows`, its column and its weights."""
        known = np.flatnonzero(rows < len(self.spans))
        starts, ends = self.spans[rows[known]].astype(np.int64).T
        owners, places = ragged(ends - starts)
        places += starts[owners]
        return known[owners], self.columns[places].astype(np.int64), self.weights[places]

    def totals_of(self, rows: Ints) -> Floats:
        totals, known = np.zeros((len(rows), 2), np.float32), rows < len(self.totals)
        totals[known] = self.totals[rows[known]]
        return totals

    def _compacted(self, more: int) -> Self:
        rows = np.flatnonzero(self.spans[:, 1] > self.spans[:, 0])
        _, columns, weights = self.entries(rows)
        lengths, room = self.spans[rows, 1] - self.spans[rows, 0], (len(columns) + more) * 3 // 2
        spans = np.zeros(self.spans.shape, np.int32)  # Zeros take no memory until they are written.
        spans[rows] = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], 1)
        arrays = with_room(columns.astype(np.int32), room), with_room(weights, room)
        return type(self)(self.totals, spans, *arrays, len(columns))


@compiled
def _set_rows(
    rows: Ints, totals: Matrix, spans: IntMatrix, all_totals: Matrix, all_spans: Int32Matrix
) -> None:
    """Holds the GIL, unlike NumPy, so that no request reads half a span."""
    for place, row in enumerate(rows):
        for side in range(2):
            all_totals[row, side], all_spans[row, side] = totals[place, side], spans[place, side]


class Cooccurrence(NamedTuple):
    """A user adds to an entry once, and an entry is published only once two users have.

    | table | row | totals | column | weights |
    |---|---|---|---|---|
    | near | item | users, users who came back to it | item | just after it, just before it |
    | together | item | buyers | item | bought in the same visit |
    | item_tags | item | users who had a context | tag | users |
    | tag_items | tag | users of any item | item | users |

    `tag_items` has one more row, whose total counts the users of any item in any context.
    """

    near: Table
    together: Table
    item_tags: Table
    tag_items: Table

    @classmethod
    def empty(cls) -> Self:
        return cls(*(Table.empty() for _ in cls._fields))

    def patched(self, tensors: Tensors) -> Self:
        parts = ((table, part_of(tensors, name)) for name, table in self._asdict().items())
        return type(self)(*(table.patched(**own) if own else table for table, own in parts))


def tag_buckets(tags: Sequence[str]) -> Ints:
    if not tags:
        return NO_ITEMS
    return np.array([*{zlib.crc32(tag.encode()) % TAG_BUCKETS for tag in tags}])
