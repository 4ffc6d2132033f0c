"""From the targets' ranks to metrics with 95% confidence intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Doubles, Ints, Mask
from ..ranking.metrics import gains
from .scoring import Outcome

OURS, RETRIEVAL = "tiderank", "retrieval"  # The second is our first stage alone.
METRICS = {"ndcg": "NDCG", "recall": "recall", "precision": "precision", "coverage": "coverage"}
_Z = 1.96


class Estimate(NamedTuple):
    value: float
    margin: float  # Half the width of the interval.

    def __str__(self) -> str:
        return f"{self.value:.4f} ± {self.margin:.4f}"


@dataclass(frozen=True)
class Figures:
    scored: int
    by_method: dict[str, dict[str, Estimate]]

    def to_json(self) -> dict[str, Any]:
        results = {
            method: {metric: value for metric, (value, _) in figures.items()}
            | {f"{metric}_margin": margin for metric, (_, margin) in figures.items()}
            for method, figures in self.by_method.items()
        }
        return {"scored": self.scored, "results": results}

    def cells(self, k: int) -> list[list[str]]:
        """A table's text, headings first."""
        rows = [[name, *map(str, figures.values())] for name, figures in self.by_method.items()]
        return [["", *(f"{label}@{k}" for label in METRICS.values())], *rows]


def heading(segment: str, figures: Figures) -> str:
    return f"{segment.replace('_', ' ').capitalize()}: {figures.scored:,} lists"


@dataclass(frozen=True)
class Summary:
    k: int
    overall: Figures
    segments: dict[str, Figures]
    best_baseline: str
    lead: Estimate  # Of our NDCG over the best baseline's, case by case.
    ndcg_by_round: dict[str, Doubles]
    ranker_gain: Estimate | None = None  # In NDCG, over retrieval alone.

    def on_ranker(self) -> str:
        if self.ranker_gain is None:
            return ""
        value, margin = self.ranker_gain
        return (
            f"The ranker adds {value:+.4f} ± {margin:.4f} to retrieval's NDCG@{self.k} of "
            f"{self._retrieval_ndcg(value):.4f}."
        )

    def _retrieval_ndcg(self, gain: float) -> float:
        return self.overall.by_method[OURS]["ndcg"].value - gain

    def verdict(self) -> str:
        value, margin = self.lead
        standing = "level with" if abs(value) <= margin else "ahead of" if value > 0 else "behind"
        return (
            f"Tiderank is {standing} the best baseline, {self.best_baseline}: "
            f"NDCG@{self.k} differs by {value:+.4f} ± {margin:.4f}."
        )

    def to_json(self) -> dict[str, Any]:
        ranker = self.ranker_gain and {
            "ndcg": self.ranker_gain.value,
            "margin": self.ranker_gain.margin,
            "retrieval_ndcg": self._retrieval_ndcg(self.ranker_gain.value),
        }
        return self.overall.to_json() | {
            "ranker": ranker,
            "k": self.k,
            "segments": {name: figures.to_json() for name, figures in self.segments.items()},
            "lead": {
                "over": self.best_baseline,
                "ndcg": self.lead.value,
                "margin": self.lead.margin,
            },
        }


def summarise(outcomes: Mapping[str, Outcome]) -> Summary:
    ours, retrieval = outcomes[OURS], outcomes.get(RETRIEVAL)
    outcomes = {name: outcome for name, outcome in outcomes.items() if name != RETRIEVAL}
    new_user, everything = ours.new_user[ours.cases], np.ones(len(ours.cases), np.bool_)
    segments = {
        "new_users": new_user,
        "known_users": ~new_user,
        "new_items": ours.new_item,
        "known_items": ~ours.new_item,
    }

    def over(targets: Mask) -> Figures:
        by_method = {name: figures(outcome, targets) for name, outcome in outcomes.items()}
        return Figures(len(np.unique(ours.cases[targets])), by_method)

    ndcg = {name: per_case(outcome, everything)[1]["ndcg"] for name, outcome in outcomes.items()}
    best = max((name for name in outcomes if name != OURS), key=lambda name: ndcg[name].mean())
    rounds = np.unique(ours.rounds, return_inverse=True)[1]
    return Summary(
        k=ours.k,
        overall=over(everything),
        segments={name: over(targets) for name, targets in segments.items() if targets.any()},
        best_baseline=best,
        lead=mean(ndcg[OURS] - ndcg[best], ours.users),
        ndcg_by_round={n: np.bincount(rounds, v) / np.bincount(rounds) for n, v in ndcg.items()},
        ranker_gain=retrieval
        and mean(ndcg[OURS] - per_case(retrieval, everything)[1]["ndcg"], ours.users),
    )


def figures(outcome: Outcome, targets: Mask | slice = slice(None)) -> dict[str, Estimate]:
    cases, values = per_case(outcome, targets)
    users = outcome.users[cases]
    means = {metric: mean(column, users) for metric, column in values.items()}
    return means | {"coverage": _coverage(outcome.lists[cases], users, outcome.item_count)}


def per_case(outcome: Outcome, targets: Mask | slice) -> tuple[Ints, dict[str, Doubles]]:
    """The cases that have any of these targets, and their metrics on those alone."""
    k, places = outcome.k, outcome.places[targets]
    cases, rows, counts = np.unique(outcome.cases[targets], return_inverse=True, return_counts=True)
    hits = np.bincount(rows, places <= k)
    ideal = np.cumsum(gains(np.arange(1, k + 1), k))[np.minimum(counts, k) - 1]
    ndcg = np.bincount(rows, gains(places, k)) / ideal
    return cases, {"ndcg": ndcg, "recall": hits / counts, "precision": hits / k}


def mean(values: Doubles, users: Ints) -> Estimate:
    """One user's cases resemble each other, so users are the independent units, not cases."""
    residuals = np.bincount(users, values - values.mean())
    return Estimate(float(values.mean()), float(_Z * np.linalg.norm(residuals) / len(values)))


def _coverage(lists: Ints, users: Ints, item_count: int) -> Estimate:
    """Were users resampled, an item listed for n of them would drop out with a chance of e^-n."""
    pairs = np.unique((users[:, None] * item_count + lists)[lists >= 0])
    audiences = np.unique(pairs % item_count, return_counts=True)[1]
    dropping = np.exp(-audiences.astype(np.float64))
    spread = float(np.sqrt((dropping * (1 - dropping)).sum()))
    return Estimate(len(audiences) / item_count, _Z * spread / item_count)
