"""What a step minimises: a batch rank loss, or one of the objectives that it is compared with."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..settings import TrainingSettings
from . import losses
from .losses import Candidates, estimate_ranks, leads_over_targets

WARP_DRAWS = 100

Objective = Callable[[Tensor, Candidates], Tensor]  # From scores to each row's loss.


def objective(settings: TrainingSettings, generator: torch.Generator) -> Objective:
    return {
        "batch-rank": partial(batch_rank, settings=settings),
        "softmax": sampled_softmax,
        "batch-bpr": batch_bpr,
        "bpr": partial(bpr, generator=generator),
        "warp": partial(warp, generator=generator),
    }[settings.objective]


def batch_rank(scores: Tensor, candidates: Candidates, settings: TrainingSettings) -> Tensor:
    ranks = estimate_ranks(scores, candidates, losses.ESTIMATORS[settings.estimator])
    return rank_loss(ranks, candidates, settings)


def rank_loss(ranks: Tensor, candidates: Candidates, settings: TrainingSettings) -> Tensor:
    match settings.loss:
        case "log":
            return losses.log_loss(ranks)
        case "polynomial":
            return losses.polynomial_loss(ranks, settings.polynomial_power)
        case "exponential":
            # With a fixed base, the gradient would vanish as the catalogue grows.
            reach = settings.exponential_reach * candidates.sampling_weights.sum()
            return losses.exponential_loss(ranks, 1 / reach)


def sampled_softmax(scores: Tensor, candidates: Candidates) -> Tensor:
    """Cross-entropy, which is the log loss of a sum of exp(Δ)."""

    def exponential(leads: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        terms = leads.clamp_(max=60).exp_()
        return terms @ weights, terms

    return losses.log_loss(estimate_ranks(scores, candidates, exponential))


def batch_bpr(scores: Tensor, candidates: Candidates) -> Tensor:
    """BPR's loss, averaged over the catalogue."""

    def pairwise(leads: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return softplus(leads) @ weights, leads.sigmoid_()

    return estimate_ranks(scores, candidates, pairwise) / candidates.sampling_weights.sum()


def bpr(scores: Tensor, candidates: Candidates, generator: torch.Generator) -> Tensor:
    """Rendle and others (2009): -log sigmoid(-Δ) against one item drawn uniformly."""
    return softplus(drawn_leads(scores, candidates, 1, generator)[:, 0])


def warp(scores: Tensor, candidates: Candidates, generator: torch.Generator) -> Tensor:
    """Weston and others (2011): the first violator's hinge, times 1 + 1/2 + … + 1/rank."""
    hinges = (1 + drawn_leads(scores, candidates, WARP_DRAWS, generator)).relu()
    first, ranks = pairwise_ranks(hinges > 0, candidates.sampling_weights.sum().round())
    harmonic = torch.digamma(ranks + 1) + np.euler_gamma
    return harmonic * hinges.gather(1, first[:, None])[:, 0]


def pairwise_ranks(violations: Tensor, item_count: Tensor | int) -> tuple[Tensor, Tensor]:
    """Each row's first violating draw, and the rank that WARP infers from it: 0 without one."""
    first = violations.to(torch.uint8).argmax(1)
    return first, torch.floor((item_count - 1) / (first + 1)) * violations.any(1)


def drawn_leads(
    scores: Tensor, candidates: Candidates, draws: int, generator: torch.Generator
) -> Tensor:
    """The leads of negatives drawn with replacement, in proportion to their sampling weights."""
    columns = torch.multinomial(
        candidates.sampling_weights, len(scores) * draws, True, generator=generator
    )
    return leads_over_targets(scores, candidates).gather(1, columns.view(-1, draws))
