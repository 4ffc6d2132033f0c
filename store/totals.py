"""How much is stored."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from .connection import Connection
from .nodes import pairs
from .steps import COUNTS


class Totals(NamedTuple):
    positions: Ints  # How far each partition's stream has come.
    users: int
    by_type: Counter[int]


def totals(connection: Connection) -> Totals:
    partitions = list(map(pairs, connection.on_each_partition("HGETALL", COUNTS)))
    by_type: Counter[int] = Counter()
    for counts in partitions:
        by_type.update({int(kind): int(count) for kind, count in counts.items() if kind.isdigit()})
    positions = np.array([int(counts.get(b"events", 0)) for counts in partitions])
    return Totals(positions, sum(int(counts.get(b"users", 0)) for counts in partitions), +by_type)
