"""What the client gets back about scenarios. `recommender.proto` describes every field."""

from collections.abc import Sequence
from dataclasses import dataclass

from .messages import ListRules, Variant


@dataclass(frozen=True)
class Experiment:
    number: int
    variants: Sequence[Variant]
    started_at: float
    ended_at: float | None = None


@dataclass(frozen=True)
class Scenario:
    name: str
    rules: ListRules | None = None
    variants: Sequence[Variant] = ()
    experiments: Sequence[Experiment] = ()


@dataclass(frozen=True)
class ScenarioChange:
    changed: bool
    ended: int
    started: int
    warnings: list[str]


@dataclass(frozen=True)
class Participant:
    scenario: str
    experiment: int
    user_id: str
    variant: str
    first_list_at: float
    lists: int


@dataclass(frozen=True)
class Totals:
    lists: int
    clicks: int
    purchases: int
    refunds: int
    revenue: float


@dataclass(frozen=True)
class Comparison:
    uplift: float
    low: float
    high: float


@dataclass(frozen=True)
class Look:
    time: float
    users: int
    comparison: Comparison | None


@dataclass(frozen=True)
class VariantReport:
    name: str
    share: float
    users: int
    lists: int
    clicks: int
    purchases: int
    refunds: int
    revenue: float
    uplift: float | None
    uplift_low: float | None
    uplift_high: float | None
    purchases_uplift: Comparison | None
    clicks_uplift: Comparison | None
    summary: str
    looks: list[Look]


@dataclass(frozen=True)
class Report:
    name: str
    summary: str
    warnings: list[str]
    variants: list[VariantReport]
    experiment: Experiment | None
    measure: str
    totals: Totals
    final: bool
