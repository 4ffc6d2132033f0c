"""The batch rank loss on a CPU, a block of examples at a time.

An example's loss depends on its own row of scores alone. So a block's gradients are worked out
while its scores are in the cache, and nothing as large as they are outlives the block.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..model.losses import Candidates, Estimator, Scores

_BLOCK_SCORES = 700_000
_NEGATIVES_STEP = (
    128  # Products in bf16 are compiled for each shape, so there should be few shapes.
)


class _BlockedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        (
            queries,
            trend_weights,
            embeddings,
            trend,
            candidates,
            weights,
            estimator,
            loss,
            products,
        ) = inputs
        group = len(queries) // len(trend)
        block = max(_BLOCK_SCORES // (len(embeddings) * group), 1) * group
        count, spare = len(embeddings), -len(embeddings) % _NEGATIVES_STEP
        negatives, trend = pad(embeddings.to(products), (0, 0, 0, spare)), pad(trend.mT, (0, spare))
        sampling_weights = pad(candidates.sampling_weights, (0, spare))
        masked_rows, masked_columns = candidates.masked
        of_queries, of_weights = torch.empty_like(queries), torch.empty_like(trend_weights)
        of_embeddings, total = torch.zeros(negatives.shape), queries.new_zeros(())
        for start in range(0, len(queries), block):
            rows, trends = slice(start, start + block), trend[start // group :][: block // group]
            targets, grouped = candidates.targets[rows, None], (len(trends), group, -1)
            leads = (queries[rows].to(products) @ negatives.T).float()
            leads.view(grouped).baddbmm_(trend_weights[rows].view(grouped), trends)
            leads -= leads.gather(1, targets)
            within = (start <= masked_rows) & (masked_rows < start + block)
            leads[masked_rows[within] - start, masked_columns[within]] = -torch.inf

            ranks, slopes = estimator(leads, sampling_weights)
            with torch.enable_grad():
                own = loss(ranks.requires_grad_()) @ weights[rows]
            upstream, total = torch.autograd.grad(own, ranks)[0][:, None], total + own
            slopes *= sampling_weights
            slopes.scatter_(1, targets, -slopes.sum(1, keepdim=True))
            of_weights[rows] = (trends @ slopes.view(grouped).mT).mT.flatten(0, 1) * upstream
            slopes = slopes.to(products)
            of_queries[rows] = (slopes @ negatives) * upstream
            of_embeddings += slopes.T @ (queries[rows] * upstream).to(products)
        ctx.gradients = of_queries, of_weights, of_embeddings[:count]
        return total

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * grad_outputs[0] for gradient in ctx.gradients), *[None] * 6


def blocked_loss(
    scores: Scores,
    candidates: Candidates,
    weights: Tensor,
    estimator: Estimator,
    loss_of_ranks: Callable[[Tensor], Tensor],
    products: torch.dtype,
) -> Tensor:
    """The examples' weighted losses, summed."""
    total: Any = _BlockedLoss.apply(
        *scores, candidates, weights, estimator, loss_of_ranks, products
    )
    return total
