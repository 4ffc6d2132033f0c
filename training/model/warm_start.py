"""Starting embeddings for a large catalogue.

From random ones, items with a few events each take millions of events to find their neighbours.
A small catalogue does so within a pass, and gains nothing from this start.
"""

import torch
from torch import Tensor

from .optimiser import INITIAL_LENGTH, EmbeddingTable
from .spectral import spectral_start
from .towers import unit

LARGE_CATALOGUE = 100_000  # Items that have events.


def start_if_large(
    table: EmbeddingTable, users: Tensor, items: Tensor, generator: torch.Generator
) -> None:
    """Turns the rows of these events' items so that items with the same users lie close.

    They stay as short and as quick to move as random rows. Firmer ones rank worse on real logs.
    """
    numbers, columns = items.long().unique(return_inverse=True)
    if len(numbers) >= LARGE_CATALOGUE:
        shape = int(users.max()) + 1, len(numbers)
        _, rows = spectral_start(users.long(), columns, shape, table.rows.shape[1], generator)
        table.rows[numbers] = unit(rows, length=INITIAL_LENGTH)
