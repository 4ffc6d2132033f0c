"""The fused loss against PyTorch: time, memory and accuracy."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
from triton.testing import do_bench, do_bench_cudagraph

from benchmarks.training.rank_cases import (
    TERMS,
    Losses,
    as_bf16_holds,
    errors_against_float64,
    formula,
    losses_and_gradients,
    random_case,
)
from tiderank.training.kernels.rank import fused_ranks
from tiderank.training.model.losses import ESTIMATORS, Candidates, Scores, estimate_ranks
from tiderank.training.model.objectives import rank_loss
from tiderank.training.settings import TrainingSettings

CUDA = torch.device("cuda")
SETTINGS = TrainingSettings()
MOST_OWN = 100  # A user's own items among the negatives number from 0 to this.


def microseconds(run: Callable[[], object]) -> float:
    """Replayed from a CUDA graph, so that no contender pays for its launches."""
    return 1000 * do_bench_cudagraph(run, rep=50, return_mode="median")


def bf16_flops() -> float:
    left, right = torch.randn(2, 8192, 8192, device=CUDA, dtype=torch.bfloat16)
    return 2 * 8192**3 / do_bench(lambda: left @ right, return_mode="median") * 1000


def fused(candidates: Candidates, settings: TrainingSettings = SETTINGS) -> Losses:
    def losses(scores: Scores) -> torch.Tensor:
        rounded = scores._replace(trend=scores.trend.bfloat16())
        return rank_loss(fused_ranks(rounded, candidates, settings.estimator), candidates, settings)

    return losses


def plain(candidates: Candidates) -> Losses:
    """The trainer's plain kernel, whose backward pass is written by hand and works in place."""

    def losses(scores: Scores) -> torch.Tensor:
        ranks = estimate_ranks(scores.matrix(), candidates, ESTIMATORS[SETTINGS.estimator])
        return rank_loss(ranks.float(), candidates, SETTINGS)

    return losses


def contenders(examples: int, negatives: int, dimensions: int) -> dict[str, Callable[[], object]]:
    scores, candidates, weights = random_case(examples, negatives, dimensions, CUDA, MOST_OWN)
    halved = Scores(*(factor.bfloat16() for factor in scores))
    halved_candidates = Candidates(
        **vars(candidates) | {"sampling_weights": candidates.sampling_weights.bfloat16()}
    )
    entries = {
        "fused": (fused(candidates), scores._replace(trend=halved.trend)),
        "eager, fp32": (plain(candidates), scores),
        "eager, bf16": (plain(halved_candidates), halved),
        "torch.compile, fp32": (
            torch.compile(formula(candidates, SETTINGS), dynamic=False),
            scores,
        ),
        "torch.compile, bf16": (
            torch.compile(formula(candidates, SETTINGS), dynamic=False),
            halved,
        ),
    }
    return {name: partial(losses_and_gradients, *entry, weights) for name, entry in entries.items()}


def extra_megabytes(run: Callable[[], object]) -> float:
    run()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def report_speed() -> None:
    peak = bf16_flops()
    print(f"\nA product of two 8,192 x 8,192 bf16 matrices: {peak / 1e12:.0f} TFLOP/s")
    print("\n| loss, forward and backward, 8,192 x 8,192 x 64 | µs | times the fused | extra MB |")
    lists = contenders(8192, 8192, 64)
    megabytes = {name: extra_megabytes(run) for name, run in lists.items()}
    times = {name: microseconds(run) for name, run in lists.items()}
    for name, time in times.items():
        print(f"| {name} | {time:.0f} | {time / times['fused']:.1f} | {megabytes[name]:.0f} |")

    print("\n| fused: batch x subset x dimensions | µs | share of the bf16 rate | extra MB |")
    for shape in [
        (8192, 8192, 64),
        (16_384, 16_384, 64),
        (32_768, 32_768, 64),
        (8192, 65_536, 192),
    ]:
        run = fused_run(*shape)
        time, (examples, negatives, dimensions) = microseconds(run), shape
        flops = (
            2 * examples * negatives * (4 * dimensions + 3 * 8)
        )  # Four products; three with trend.
        share = flops / time * 1e6 / peak
        print(f"| {shape} | {time:.0f} | {share:.0%} | {extra_megabytes(run):.0f} |")


def fused_run(examples: int, negatives: int, dimensions: int) -> Callable[[], object]:
    scores, candidates, weights = random_case(examples, negatives, dimensions, CUDA, MOST_OWN)
    scores = scores._replace(trend=scores.trend.bfloat16())
    return partial(losses_and_gradients, fused(candidates), scores, weights)


def report_accuracy() -> None:
    print("\n| relative error, worst of three losses | loss | queries | trend weights | items |")
    scores, candidates, weights = random_case(8192, 8192, 64, CUDA, MOST_OWN)
    inputs = {"bf16 inputs": as_bf16_holds(scores), "fp32 inputs": scores}
    for estimator, kind in itertools.product(TERMS, inputs):
        errors = []
        for loss in ("log", "polynomial", "exponential"):
            settings = TrainingSettings.model_validate({"estimator": estimator, "loss": loss})
            case = inputs[kind], candidates, weights, settings
            errors.append(errors_against_float64(fused(candidates, settings), *case))
        print(f"| {estimator}, {kind} |", *(f"{e:.1e} |" for e in torch.tensor(errors).amax(0)))
