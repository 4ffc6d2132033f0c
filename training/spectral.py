"""Starting vectors for matrix factorisation, which save it several passes."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .towers import unit

_ROUNDS = 6
_LENGTH = 0.3


def spectral_start(
    users: np.ndarray,
    items: np.ndarray,
    shape: tuple[int, int],
    dimensions: int,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """Users' and items' rows of the leading singular vectors of the degree-normalised matrix."""
    weights = (np.bincount(users)[users] * np.bincount(items)[items]) ** -0.5
    matrix = sparse.csr_array((weights.astype(np.float32), (users, items)), shape)
    # A few rounds of subspace iteration are near enough for a start.
    of_items = rng.standard_normal((shape[1], dimensions), np.float32)
    for _ in range(_ROUNDS):
        of_users = _orthonormal(matrix @ of_items)
        of_items = _orthonormal(matrix.T @ of_users)
    of_items = matrix.T @ (matrix @ of_items)  # Weights each direction by its strength.
    return _scaled(matrix @ of_items), _scaled(of_items)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    basis = np.linalg.qr(columns).Q
    return np.pad(basis, [(0, 0), (0, columns.shape[1] - basis.shape[1])])


def _scaled(rows: np.ndarray) -> Tensor:
    return unit(torch.from_numpy(rows), 1e-12) * _LENGTH
