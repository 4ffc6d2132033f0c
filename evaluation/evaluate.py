"""Evaluates Tiderank and the baselines on one split."""

from collections.abc import Callable

from ..training.learner import StepReport
from ..training.settings import Tower, TrainingSettings
from .baselines import ItemKnn, OwnItems, Popular, Trending
from .model import Retrieval, Tiderank
from .scoring import Method, Outcome, score_all
from .splits import Split
from .summary import OURS, RETRIEVAL

OnProgress = Callable[[str, float | None], None]  # What is going on, and the share done if known.


def baselines(split: Split) -> dict[str, Method]:
    # A file of training events without times, beside a test file, has no order to decay by.
    unordered = split.name == "given" and not split.fit.times.any()
    knn = ItemKnn(decay=1) if unordered else ItemKnn()
    methods: dict[str, Method] = {"trending": Trending(), "popular": Popular(), "item_knn": knn}
    if split.log.repeats or not split.log.wanted.all():  # A list may hold the user's own items.
        methods |= {"most_used": OwnItems(by_count=True), "recently_used": OwnItems(by_count=False)}
    return methods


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

    ours = Tiderank(settings, split.log, tower, on_step)
    methods: dict[str, Method] = {OURS: ours} | baselines(split)
    if tower == "history":
        methods[RETRIEVAL] = Retrieval(ours)
    return score_all(methods, split, k, lambda share: on_progress("Scoring", share))
