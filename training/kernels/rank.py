"""The rank estimate and its gradients in Triton, tile by tile, with no matrix of scores.

An estimate is one sum per row, so its gradient for the query is known before the loss is: the
forward pass sums both at once, as flash attention does. The backward pass computes the tiles again
and sums them by column. Products are in the trend's type, bf16 on a GPU, and sums in fp32.

The tiles know no mask. A pass over the few excused pairs takes their terms out again, rounding as
the tiles do, which keeps the inner loops short and the memory linear.
"""
# A launch turns tensors and numbers into Triton's types, and takes options of its own.
# pyright: reportArgumentType=false, reportCallIssue=false, reportReturnType=false

from typing import Any

import torch
import triton
from torch import Tensor

from ...ranking.trend import TREND_TERMS
from ..model.losses import Contest, Scores
from .pairs import excuse_row, finish_row
from .tiles import PART, sum_columns, sum_rows

_PROGRAMS = 264  # Two for each multiprocessor of an H100 or H200.
# Rivals at a time, and pipeline stages. With more, wide vectors would not fit a smaller card.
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
        vectors: Tensor,
        trend: Tensor,
        contest: tuple[Tensor, ...],
        estimator: str,
    ) -> Tensor:
        (examples, width), rivals = queries.shape, len(vectors)
        factors = queries, trend_weights, vectors, trend
        scores = tuple(factor.to(trend.dtype).contiguous() for factor in factors)
        targets, ranks, slopes = (queries.new_empty(examples) for _ in range(3))
        sums = ranks, slopes, *(queries.new_empty(examples, n) for n in (width, TREND_TERMS))
        excuse_row[examples,](
            scores, contest, targets, sums, rivals, width, triton.next_power_of_2(width), estimator,
            num_warps=1,
        )  # fmt: skip
        tile, stages = _NARROW if width == PART.value else _WIDE
        span = tile * _span(triton.cdiv(rivals, tile), len(trend))
        sum_rows[len(trend), triton.cdiv(rivals, span)](
            scores, contest[1], targets, sums, examples, rivals, span, width, estimator, tile,
            num_stages=stages,
        )  # fmt: skip
        ctx.forward_pass = scores, contest, targets, sums, estimator
        return ranks.clamp(min=0)  # Taking terms out again may leave a rounding error.

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scores, contest, targets, sums, estimator = ctx.forward_pass
        (examples, width), (groups, rivals, _) = scores[0].shape, scores[3].shape
        upstream = grad_outputs[0].contiguous()
        gradients = *map(torch.empty_like, sums[2:]), upstream.new_zeros(rivals, width)
        finish_row[examples,](
            scores, contest, targets, sums, upstream, gradients, rivals,
            width, triton.next_power_of_2(width), estimator, num_warps=1,
        )  # fmt: skip
        tile, stages = _NARROW if width == PART.value else _WIDE
        span = _span(groups, triton.cdiv(rivals, tile))
        sum_columns[triton.cdiv(rivals, tile), triton.cdiv(groups, span)](
            scores, contest[1], targets, upstream, gradients[2], examples, rivals, span,
            width, estimator, tile, num_stages=stages,
        )  # fmt: skip
        return *gradients, None, None, None


def fused_ranks(scores: Scores, contest: Contest, estimator: str) -> Tensor:
    """As `losses.estimate_ranks`. A row's own columns must be distinct, and not its target."""
    queries, trend_weights, vectors, trend = scores
    if padding := -queries.shape[1] % PART.value:
        queries, vectors = (torch.nn.functional.pad(t, (0, padding)) for t in (queries, vectors))
    own = contest.own_columns, contest.own_starts, contest.own_counts
    lists = contest.targets, contest.stands_for, *own
    ranks: Any = _FusedRanks.apply(queries, trend_weights, vectors, trend, lists, estimator)
    return ranks
