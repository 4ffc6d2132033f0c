"""The batch rank objective of Liu and Natarajan (AAAI 2018, arXiv 1711.04019).

A target's rank is the number of negatives that score at least as high. An estimator smooths that
count by summing a function of each negative's lead, Δ = its score - the target's. A concave loss
of the estimate then spends the effort at the top of the list.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..tensors import pick, places_in, ragged

NEGATIVES_STEP = 128  # bf16 products are compiled for each shape, so pad to few shapes.


class Scores(NamedTuple):
    """A matrix of scores, as its factors. Examples come in equal groups, each with its trend."""

    queries: Tensor  # [examples, dimensions]
    trend_weights: Tensor  # [examples, terms]
    embeddings: Tensor  # [negatives, dimensions]
    trend: Tensor  # [groups, negatives, terms]

    def matrix(self, products: torch.dtype | None = None) -> Tensor:
        """`products` is the type in which the embeddings are multiplied, if not their own."""
        groups, count, terms = self.trend.shape
        padded = pad(self.embeddings.to(products), (0, 0, 0, -count % NEGATIVES_STEP))
        scores = (self.queries.to(products) @ padded.T)[:, :count].to(self.queries.dtype)
        weights = self.trend_weights.view(groups, -1, terms)
        return torch.baddbmm(
            scores.reshape(groups, -1, count), weights, self.trend.mT.contiguous()
        ).flatten(0, 1)


@dataclass(frozen=True)
class Candidates:
    """The targets, weights and mask of a score matrix: a row per example, a column per negative."""

    targets: Tensor  # The column of each row's target.
    sampling_weights: Tensor  # How many items of the catalogue each column represents.
    # The items in each user's history, which are masked for that user: a ragged array by row.
    own_columns: Tensor
    own_starts: Tensor
    own_counts: Tensor

    @cached_property
    def masked(self) -> tuple[Tensor, Tensor]:
        """The rows and columns of the masked pairs: each row's target and its user's own items."""
        rows, places = ragged(self.own_counts)
        own = pick(self.own_columns, pick(self.own_starts, rows) + places)
        return torch.cat([places_in(self.targets), rows]), torch.cat([self.targets, own])


# Each estimator takes the leads, which it may overwrite, and the columns' weights. It returns each
# row's weighted sum, and each term's slope, so that no other matrix is kept for the backward pass.
Estimator = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def margin(leads: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """max(0, 1 + Δ)"""
    terms = leads.add_(1).relu_()
    return terms @ weights, terms.sign_()


def suppressed_margin(leads: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """2 sigmoid(max(0, 1 + Δ)) - 1, which is tanh(max(0, 1 + Δ) / 2)"""
    terms = leads.add_(1).relu_().mul_(0.5).tanh_()
    return terms @ weights, terms.sign().addcmul_(terms, terms, value=-1).mul_(0.5)


def sigmoid(leads: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """sigmoid(Δ)"""
    terms = leads.sigmoid_()
    return terms @ weights, terms.addcmul_(terms, terms, value=-1)


ESTIMATORS: dict[str, Estimator] = {
    "margin": margin,
    "suppressed-margin": suppressed_margin,
    "sigmoid": sigmoid,
}


def log_loss(ranks: Tensor) -> Tensor:
    return torch.log1p(ranks)


def polynomial_loss(ranks: Tensor, power: float) -> Tensor:
    return (1 + ranks) ** power


def exponential_loss(ranks: Tensor, log_base: Tensor | float) -> Tensor:
    """1 - λ^(-rank), given log λ."""
    return -torch.expm1(-ranks * log_base)


def leads_over_targets(scores: Tensor, candidates: Candidates) -> Tensor:
    """Δ for every negative, and minus infinity for masked pairs."""
    leads = scores - scores.gather(1, candidates.targets[:, None])
    return leads.index_put_(candidates.masked, leads.new_full((), -torch.inf))


class _RankEstimate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, candidates: Candidates, estimator: Estimator) -> Tensor:
        leads = leads_over_targets(scores, candidates)
        ranks, ctx.slopes = estimator(leads, candidates.sampling_weights)
        ctx.candidates = candidates
        return ranks

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None]:
        gradients = ctx.slopes.mul_(grad_outputs[0][:, None]).mul_(ctx.candidates.sampling_weights)
        del ctx.slopes  # Overwritten, so a second backward pass must fail.
        gradients.scatter_(1, ctx.candidates.targets[:, None], -gradients.sum(1, keepdim=True))
        return gradients, None, None


def estimate_ranks(scores: Tensor, candidates: Candidates, estimator: Estimator) -> Tensor:
    ranks: Any = _RankEstimate.apply(scores, candidates, estimator)
    return ranks


def counted_ranks(scores: Tensor, candidates: Candidates) -> Tensor:
    """The plain count of negatives that score at least as high, scaled up to the catalogue."""
    is_ahead = leads_over_targets(scores, candidates) >= 0
    return is_ahead.to(scores.dtype) @ candidates.sampling_weights
