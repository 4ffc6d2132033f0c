"""The batch rank objective as its formulas read, and random cases to compare a kernel on."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tiderank.ranking.trend import TREND_TERMS
from tiderank.training.data.batches import GROUP
from tiderank.training.model.losses import Contest, Scores
from tiderank.training.model.objectives import rank_loss
from tiderank.training.settings import TrainingSettings

Losses = Callable[[Scores], Tensor]

TERMS: dict[str, Callable[[Tensor], Tensor]] = {
    "margin": lambda leads: (1 + leads).relu(),
    "suppressed-margin": lambda leads: 2 * (1 + leads).relu().sigmoid() - 1,
    "sigmoid": torch.sigmoid,
}


def random_case(
    examples: int, rivals: int, dimensions: int, device: torch.device, most_own: int = 20
) -> tuple[Scores, Contest, Tensor]:
    """Unit vectors, and queries of length 5 that lean to their targets; then event weights."""
    torch.manual_seed(0)
    with device:
        targets = torch.randint(rivals, (examples,))
        vectors = normalize(torch.randn(rivals, dimensions))
        leaning = torch.randn(examples, dimensions) / dimensions**0.5 + 0.3 * vectors[targets]
        scores = Scores(
            5 * normalize(leaning),
            0.05 + 0.1 * torch.randn(examples, TREND_TERMS),
            vectors,
            torch.empty(-(-examples // GROUP), rivals, TREND_TERMS).exponential_(),
        )
        strides = 1 + torch.randint((rivals - 1) // most_own, (examples, most_own))
        contest = Contest(
            targets=targets,
            stands_for=torch.randint(40, (rivals,)).float().index_fill_(0, targets, 1),
            own_columns=((targets[:, None] + strides.cumsum(1)) % rivals).flatten(),
            own_starts=torch.arange(examples) * most_own,
            own_counts=torch.randint(most_own + 1, (examples,)),
        )
        return scores, contest, 0.5 + torch.rand(examples)


def as_bf16_holds(scores: Scores) -> Scores:
    """On other inputs, their rounding alone moves a few rivals across a margin's hinge."""
    return Scores(*(factor.bfloat16().float() for factor in scores))


def formula(contest: Contest, settings: TrainingSettings) -> Losses:
    """Plain autograd on the whole matrix, in the type of the scores."""
    examples, rivals = len(contest.targets), len(contest.stands_for)
    competes = contest.targets.new_ones(examples, rivals, dtype=torch.bool)
    competes[contest.excused] = False

    def losses(scores: Scores) -> Tensor:
        padding = (0, 0, 0, -examples % GROUP)
        whole_groups = [torch.nn.functional.pad(factor, padding) for factor in scores[:2]]
        matrix = Scores(*whole_groups, *scores[2:]).matrix()[:examples]
        terms = TERMS[settings.estimator](matrix - matrix.gather(1, contest.targets[:, None]))
        return rank_loss((terms * competes * contest.stands_for).sum(1), contest, settings)

    return losses


def losses_and_gradients(losses_of: Losses, scores: Scores, weights: Tensor) -> list[Tensor]:
    leaves = [factor.detach().requires_grad_() for factor in scores[:3]]
    losses = losses_of(Scores(*leaves, scores.trend))
    return [losses.detach(), *torch.autograd.grad(losses, leaves, weights.to(losses.dtype))]


def errors_against_float64(
    losses_of: Losses, scores: Scores, contest: Contest, weights: Tensor, settings: TrainingSettings
) -> list[float]:
    """The relative errors of the losses, and of the gradients for each of the three factors."""
    precise = Scores(*(factor.double() for factor in scores))
    expected = losses_and_gradients(formula(contest, settings), precise, weights)
    found = losses_and_gradients(losses_of, scores, weights)
    return [float((f - e).norm() / e.norm()) for f, e in zip(found, expected, strict=True)]
