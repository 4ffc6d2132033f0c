"""The batch rank objective as its formulas read, and random cases to compare a kernel on."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tiderank.ranking.trend import TREND_TERMS
from tiderank.training.data.batches import GROUP
from tiderank.training.model.losses import Candidates, Scores
from tiderank.training.model.objectives import rank_loss
from tiderank.training.settings import TrainingSettings

Losses = Callable[[Scores], Tensor]

TERMS: dict[str, Callable[[Tensor], Tensor]] = {
    "margin": lambda leads: (1 + leads).relu(),
    "suppressed-margin": lambda leads: 2 * (1 + leads).relu().sigmoid() - 1,
    "sigmoid": torch.sigmoid,
}


def random_case(
    examples: int, negatives: int, dimensions: int, device: torch.device, most_own: int = 20
) -> tuple[Scores, Candidates, Tensor]:
    """Unit embeddings, and queries of length 5 that lean to their targets; then event weights."""
    torch.manual_seed(0)
    with device:
        targets = torch.randint(negatives, (examples,))
        embeddings = normalize(torch.randn(negatives, dimensions))
        leaning = torch.randn(examples, dimensions) / dimensions**0.5 + 0.3 * embeddings[targets]
        scores = Scores(
            5 * normalize(leaning),
            0.05 + 0.1 * torch.randn(examples, TREND_TERMS),
            embeddings,
            torch.empty(-(-examples // GROUP), negatives, TREND_TERMS).exponential_(),
        )
        strides = 1 + torch.randint((negatives - 1) // most_own, (examples, most_own))
        candidates = Candidates(
            targets=targets,
            sampling_weights=torch.randint(40, (negatives,)).float().index_fill_(0, targets, 1),
            own_columns=((targets[:, None] + strides.cumsum(1)) % negatives).flatten(),
            own_starts=torch.arange(examples) * most_own,
            own_counts=torch.randint(most_own + 1, (examples,)),
        )
        return scores, candidates, 0.5 + torch.rand(examples)


def as_bf16_holds(scores: Scores) -> Scores:
    """On other inputs, their rounding alone moves a few negatives across a margin's hinge."""
    return Scores(*(factor.bfloat16().float() for factor in scores))


def formula(candidates: Candidates, settings: TrainingSettings) -> Losses:
    """Plain autograd on the whole matrix, in the type of the scores."""
    examples, negatives = len(candidates.targets), len(candidates.sampling_weights)
    competes = candidates.targets.new_ones(examples, negatives, dtype=torch.bool)
    competes[candidates.masked] = False

    def losses(scores: Scores) -> Tensor:
        padding = (0, 0, 0, -examples % GROUP)
        whole_groups = [torch.nn.functional.pad(factor, padding) for factor in scores[:2]]
        matrix = Scores(*whole_groups, *scores[2:]).matrix()[:examples]
        terms = TERMS[settings.estimator](matrix - matrix.gather(1, candidates.targets[:, None]))
        return rank_loss(
            (terms * competes * candidates.sampling_weights).sum(1), candidates, settings
        )

    return losses


def losses_and_gradients(losses_of: Losses, scores: Scores, weights: Tensor) -> list[Tensor]:
    leaves = [factor.detach().requires_grad_() for factor in scores[:3]]
    losses = losses_of(Scores(*leaves, scores.trend))
    return [losses.detach(), *torch.autograd.grad(losses, leaves, weights.to(losses.dtype))]


def errors_against_float64(
    losses_of: Losses,
    scores: Scores,
    candidates: Candidates,
    weights: Tensor,
    settings: TrainingSettings,
) -> list[float]:
    """The relative errors of the losses, and of the gradients for each of the three factors."""
    precise = Scores(*(factor.double() for factor in scores))
    expected = losses_and_gradients(formula(candidates, settings), precise, weights)
    found = losses_and_gradients(losses_of, scores, weights)
    return [float((f - e).norm() / e.norm()) for f, e in zip(found, expected, strict=True)]
