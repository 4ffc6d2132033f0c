"""Starting embeddings for matrix factorisation, which save it several passes."""

import warnings

import torch
from torch import Tensor

from .towers import unit

_ROUNDS = 6
_LENGTH = 0.3
# Adagrad's initial accumulator. From 0, any gradient would take a full step and undo the start.
START_SQUARES = 20.0


def spectral_start(
    users: Tensor,
    items: Tensor,
    shape: tuple[int, int],
    dimensions: int,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """Users' and items' rows of the leading singular vectors of the degree-normalised matrix."""
    weights = (users.bincount()[users] * items.bincount()[items]).rsqrt()
    with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
        entries = torch.sparse_coo_tensor(torch.stack([users, items]), weights, shape)
        matrix, transposed = entries.to_sparse_csr(), entries.T.to_sparse_csr()
    # A few rounds of subspace iteration are near enough for a start.
    of_items = torch.randn(shape[1], dimensions, generator=generator, device=users.device)
    for _ in range(_ROUNDS):
        of_items = _orthonormal(transposed @ (matrix @ of_items))
    of_users = matrix @ of_items
    of_items = transposed @ of_users  # Weights each direction by its strength.
    return unit(of_users, 1e-12) * _LENGTH, unit(of_items, 1e-12) * _LENGTH


def _orthonormal(columns: Tensor) -> Tensor:
    """From the small Gram matrix, in a tenth of QR's time. Spare directions become zeros."""
    strengths, axes = torch.linalg.eigh((columns.T @ columns).double())
    scales = torch.where(strengths > 1e-6 * strengths[-1], strengths.rsqrt(), 0)
    return columns @ (axes * scales).float()
