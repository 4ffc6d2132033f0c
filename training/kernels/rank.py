"""The rank estimate and its gradients in Triton, tile by tile, with no matrix of scores.

An estimate is one sum per row, so its gradient for the query is known before the loss is: the
forward pass sums both at once, as flash attention does. The backward pass computes the tiles again
and sums them by column. Products are in the trend's type, bf16 on a GPU, and sums in fp32.

The tiles apply no mask. A pass over the few masked pairs takes their terms out again, rounding as
the tiles do, which keeps the inner loops short and memory use linear.
"""
# A launch turns tensors and numbers into Triton's types, and takes options of its own.
# pyright: reportArgumentType=false, reportCallIssue=false, reportReturnType=false

from typing import Any

import torch
import triton
from torch import Tensor

from ...ranking.trend import TREND_TERMS
from ..model.losses import Candidates, Scores
from .pairs import finish_row, start_row
from .tiles import PART, sum_columns, sum_rows

_PROGRAMS = 264  # Two for each multiprocessor of an H100 or H200.
# Negatives at a time, and pipeline stages. With more, wide embeddings would not fit a smaller card.
_NARROW, _WIDE = (128, 3), (64, 2)


def _span(length: int, others: int) -> int:
    """How much of the length each program takes, so that enough of them share the work."""
    return triton.cdiv(length, max(_PROGRAMS // others, 1))


class _FusedRanks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        trend_weights: Tensor,
        embeddings: Tensor,
        trend: Tensor,
        candidates: tuple[Tensor, ...],
        estimator: str,
    ) -> Tensor:
        (examples, width), negatives = queries.shape, len(embeddings)
        factors = queries, trend_weights, embeddings, trend
        scores = tuple(factor.to(trend.dtype).contiguous() for factor in factors)
        targets, ranks, slopes = (queries.new_empty(examples) for _ in range(3))
        sums = ranks, slopes, *(queries.new_empty(examples, n) for n in (width, TREND_TERMS))
        start_row[examples,](
            scores, candidates, targets, sums, negatives,
            width, triton.next_power_of_2(width), estimator, num_warps=1,
        )  # fmt: skip
        tile, stages = _NARROW if width == PART.value else _WIDE
        span = tile * _span(triton.cdiv(negatives, tile), len(trend))
        sum_rows[len(trend), triton.cdiv(negatives, span)](
            scores, candidates[1], targets, sums, examples, negatives, span, width, estimator, tile,
            num_stages=stages,
        )  # fmt: skip
        ctx.forward_pass = scores, candidates, targets, sums, estimator
        return ranks.clamp(min=0)  # Taking terms out again may leave a rounding error.

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scores, candidates, targets, sums, estimator = ctx.forward_pass
        (examples, width), (groups, negatives, _) = scores[0].shape, scores[3].shape
        upstream = grad_outputs[0].contiguous()
        gradients = *map(torch.empty_like, sums[2:]), upstream.new_zeros(negatives, width)
        finish_row[examples,](
            scores, candidates, targets, sums, upstream, gradients, negatives,
            width, triton.next_power_of_2(width), estimator, num_warps=1,
        )  # fmt: skip
        tile, stages = _NARROW if width == PART.value else _WIDE
        span = _span(groups, triton.cdiv(negatives, tile))
        sum_columns[triton.cdiv(negatives, tile), triton.cdiv(groups, span)](
            scores, candidates[1], targets, upstream, gradients[2], examples, negatives, span,
            width, estimator, tile, num_stages=stages,
        )  # fmt: skip
        return *gradients, None, None, None


def fused_ranks(scores: Scores, candidates: Candidates, estimator: str) -> Tensor:
    """As `losses.estimate_ranks`. A row's own columns must be distinct, and not its target."""
    queries, trend_weights, embeddings, trend = scores
    if padding := -queries.shape[1] % PART.value:
        queries, embeddings = (
            torch.nn.functional.pad(t, (0, padding)) for t in (queries, embeddings)
        )
    own = candidates.own_columns, candidates.own_starts, candidates.own_counts
    unpacked = candidates.targets, candidates.sampling_weights, *own
    ranks: Any = _FusedRanks.apply(queries, trend_weights, embeddings, trend, unpacked, estimator)
    return ranks
