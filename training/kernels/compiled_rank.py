"""The margin estimate of the rank and its slopes, in one Numba pass over the score matrix."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from ...core.arrays import Floats, Ints
from ...core.compiled import Matrix, compiled_apart, inlined, widen_vectors
from ..model.losses import NEGATIVES_STEP, Candidates, Scores
from .compiled_histories import Cube, Ragged

Halves = Annotated[NDArray[np.uint16], 2]  # bf16, which NumPy lacks: a float's upper half.


class _Problem(NamedTuple):
    trend_weights: Matrix
    trend: Cube  # [groups, terms, negatives]
    targets: Ints
    sampling_weights: Floats
    own: Ragged
    # The results:
    ranks: Floats
    of_trend_weights: Matrix


@inlined
def _rank_row(problem: _Problem, example: int, row: Floats) -> None:
    """Overwrites a row of the embeddings' products with the slopes of its rank."""
    widen_vectors()
    trend = problem.trend[example * len(problem.trend) // len(problem.ranks)]
    weights, target = problem.trend_weights[example], problem.targets[example]
    offset = np.float32(1) - row[target]
    for term, weight in enumerate(weights):
        offset -= weight * trend[term, target]
    start = problem.own.starts[example]
    for column in problem.own.values[start : start + problem.own.lengths[example]]:
        row[column] = -np.inf
    row[target] = -np.inf

    # The eight terms are spelt out, so that their weights and sums stay in registers.
    w0, w1, w2, w3, w4, w5, w6, w7 = weights
    rank = total = s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero = np.float32(0)
    for at in range(len(row)):
        t0, t1, t2, t3 = trend[0, at], trend[1, at], trend[2, at], trend[3, at]
        t4, t5, t6, t7 = trend[4, at], trend[5, at], trend[6, at], trend[7, at]
        hinge = row[at] + offset + w0 * t0 + w1 * t1 + w2 * t2 + w3 * t3
        hinge += w4 * t4 + w5 * t5 + w6 * t6 + w7 * t7
        weight = problem.sampling_weights[at]
        row[at] = slope = weight if hinge > zero else zero
        rank += weight * (zero if hinge < zero else hinge)  # A NaN gets through.
        total += slope
        s0, s1, s2, s3 = s0 + slope * t0, s1 + slope * t1, s2 + slope * t2, s3 + slope * t3
        s4, s5, s6, s7 = s4 + slope * t4, s5 + slope * t5, s6 + slope * t6, s7 + slope * t7
    row[target], problem.ranks[example] = -total, rank
    for term, own in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        problem.of_trend_weights[example, term] = own - total * trend[term, target]


@compiled_apart
def _rank_floats(problem: _Problem, matrix: Matrix) -> None:
    widen_vectors()
    for example in range(len(matrix)):
        _rank_row(problem, example, matrix[example])


@compiled_apart
def _rank_halves(problem: _Problem, matrix: Halves, row: Floats) -> None:
    widen_vectors()
    for example in range(len(matrix)):
        halves = matrix[example]
        for at in range(len(row)):
            row[at] = np.uint32(halves[at] << 16).view(np.float32)
        _rank_row(problem, example, row)
        for at in range(len(row)):
            halves[at] = np.float32(row[at]).view(np.uint32) + 0x8000 >> 16


class _MarginRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        queries, trend_weights, embeddings, trend, candidates, products = inputs
        spare = -len(embeddings) % NEGATIVES_STEP
        padded = pad(embeddings.to(products), (0, 0, 0, spare))
        matrix = queries.to(products) @ padded.T
        ranks, of_weights = torch.empty(len(queries)), torch.empty(trend_weights.shape)
        own = candidates.own_columns.int(), candidates.own_starts, candidates.own_counts
        problem = _Problem(
            trend_weights.contiguous().numpy(),
            pad(trend.mT, (0, spare)).contiguous().numpy(),
            candidates.targets.numpy(),
            pad(candidates.sampling_weights, (0, spare)).numpy(),
            Ragged(*(column.numpy() for column in own)),
            ranks.numpy(),
            of_weights.numpy(),
        )
        if products == torch.bfloat16:
            row = np.empty(len(padded), np.float32)
            _rank_halves(problem, matrix.view(torch.uint16).numpy(), row)
        else:
            _rank_floats(problem, matrix.numpy())
        ctx.parts = matrix, queries, padded, len(embeddings), of_weights
        return ranks

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """Each row's factor goes into the small matrices, so the slopes need no further pass."""
        (slopes, queries, padded, count, of_weights), factors = ctx.parts, grad_outputs[0][:, None]
        of_queries = (slopes @ padded).float().mul_(factors)
        of_embeddings = (slopes.T @ (queries * factors).to(slopes.dtype))[:count].float()
        return of_queries, of_weights * factors, of_embeddings, None, None, None


def margin_ranks(scores: Scores, candidates: Candidates, products: torch.dtype) -> Tensor:
    ranks: Any = _MarginRanks.apply(*scores, candidates, products)
    return ranks
