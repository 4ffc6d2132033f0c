"""Evaluates Tiderank and the baselines on one split."""

from collections.abc import Callable

from ..training.learner import StepReport
from ..training.settings import Tower, TrainingSettings
from .baselines import ItemKnn, Popular, Trending
from .model import Tiderank
from .scoring import Method, Outcome, score
from .splits import Split
from .summary import OURS

OnProgress = Callable[[str, float | None], None]  # What is going on, and the share done if known.


def baselines(split: Split) -> dict[str, Method]:
    # A file of training events without times, beside a test file, has no order to decay by.
    unordered = split.name == "given" and not split.fit.times.any()
    knn = ItemKnn(decay=1) if unordered else ItemKnn()
    return {"trending": Trending(), "popular": Popular(), "item_knn": knn}


def evaluate(
    split: Split,
    settings: TrainingSettings,
    k: int = 10,
    tower: Tower = "history",
    on_progress: OnProgress = lambda *_: None,
) -> dict[str, Outcome]:
    trained = 0

    def on_step(report: StepReport) -> None:
        nonlocal trained
        if report.fitting:
            trained += report.examples
            on_progress(f"Fitting, pass {1 + trained // len(split.fit)}", None)

    def scored(name: str, method: Method) -> Outcome:
        return score(method, split, k, lambda share: on_progress(f"Scoring {name}", share))

    methods = {OURS: Tiderank(settings, split.log.catalogue, tower, on_step)} | baselines(split)
    return {name: scored(name, method) for name, method in methods.items()}
