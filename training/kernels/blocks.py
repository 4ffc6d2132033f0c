"""The batch rank loss on a CPU, a block of examples at a time.

An example's loss depends on its own row of scores alone. So a block's gradients are worked out
while its scores are in the cache, and nothing as large as they are outlives the block.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..model.losses import Contest, Estimator, Scores

_BLOCK_SCORES = 700_000
_RIVALS_STEP = 128  # Products in bf16 are compiled for each shape, so there should be few shapes.


class _BlockedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        queries, trend_weights, vectors, trend, contest, weights, estimator, loss, products = inputs
        group = len(queries) // len(trend)
        block = max(_BLOCK_SCORES // (len(vectors) * group), 1) * group
        count, spare = len(vectors), -len(vectors) % _RIVALS_STEP
        rivals, trend = pad(vectors.to(products), (0, 0, 0, spare)), pad(trend.mT, (0, spare))
        stands_for = pad(contest.stands_for, (0, spare))
        excused_rows, excused_columns = contest.excused
        of_queries, of_weights = torch.empty_like(queries), torch.empty_like(trend_weights)
        of_vectors, total = torch.zeros(rivals.shape), queries.new_zeros(())
        for start in range(0, len(queries), block):
            rows, trends = slice(start, start + block), trend[start // group :][: block // group]
            targets, grouped = contest.targets[rows, None], (len(trends), group, -1)
            leads = (queries[rows].to(products) @ rivals.T).float()
            leads.view(grouped).baddbmm_(trend_weights[rows].view(grouped), trends)
            leads -= leads.gather(1, targets)
            within = (start <= excused_rows) & (excused_rows < start + block)
            leads[excused_rows[within] - start, excused_columns[within]] = -torch.inf

            ranks, slopes = estimator(leads, stands_for)
            with torch.enable_grad():
                own = loss(ranks.requires_grad_()) @ weights[rows]
            upstream, total = torch.autograd.grad(own, ranks)[0][:, None], total + own
            slopes *= stands_for
            slopes.scatter_(1, targets, -slopes.sum(1, keepdim=True))
            of_weights[rows] = (trends @ slopes.view(grouped).mT).mT.flatten(0, 1) * upstream
            slopes = slopes.to(products)
            of_queries[rows] = (slopes @ rivals) * upstream
            of_vectors += slopes.T @ (queries[rows] * upstream).to(products)
        ctx.gradients = of_queries, of_weights, of_vectors[:count]
        return total

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * grad_outputs[0] for gradient in ctx.gradients), *[None] * 6


def blocked_loss(
    scores: Scores,
    contest: Contest,
    weights: Tensor,
    estimator: Estimator,
    loss_of_ranks: Callable[[Tensor], Tensor],
    products: torch.dtype,
) -> Tensor:
    """The examples' weighted losses, summed."""
    total: Any = _BlockedLoss.apply(*scores, contest, weights, estimator, loss_of_ranks, products)
    return total
