"""Which variant a user gets, and the rules that a scenario and its variant come to."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from google.protobuf.json_format import ParseDict

from ...protos.placeholders import PLACEHOLDERS
from ...protos.v1 import recommender_pb2 as pb
from ...store.scenarios import Scenario
from ...store.store import Store
from .rules import NO_PRESET, Preset
from .validation import InvalidError, NotFoundError, within

MAX_SCENARIOS = 100
LISTS = OWN_LIST, TRENDING, OLD_ROW = "tiderank", "trending", "none"


class Recipe(NamedTuple):
    """How a variant's lists are made."""

    name: str = ""
    list: str = OWN_LIST
    preset: Preset = NO_PRESET


class Assignment(NamedTuple):
    variant: Recipe = Recipe()
    scenario: Scenario | None = None
    user_id: str = ""  # Empty unless they take part in an experiment.
    place: int = 0  # The variant's, among the scenario's.


UNASSIGNED = Assignment()


def assign(scenario: Scenario, user_id: str, place: int | None = None) -> Assignment:
    """Without a user there is nobody to compare, so that is the first variant with a share."""
    served, experiment = _recipes_of(scenario), scenario.running
    if not experiment:
        return Assignment(served[0], scenario)
    if not user_id or user_id in PLACEHOLDERS:
        first = next(own for own, v in zip(served, experiment.variants, strict=True) if v.share)
        return Assignment(first, scenario)
    place = experiment.variant_of(user_id) if place is None else place
    return Assignment(served[place], scenario, user_id, place)


def reassign(
    guesses: Sequence[Assignment], aliases: Sequence[str], store: Store
) -> list[Assignment | None]:
    """Corrects assignments by what is stored. None if the scenario has changed.

    A user keeps the variant that they had as a visitor. Otherwise half of them would change it at
    the login, and what it does from then on would cancel out.
    """
    users = [
        own.user_id and (alias or own.user_id) for own, alias in zip(guesses, aliases, strict=True)
    ]
    asked = {own.scenario for own in guesses if own.user_id}
    experiments = {own: own.running for own in asked if own and own.running}
    found = store.participants.rows([*experiments.values()], {*filter(None, users)})
    rows, known = dict(zip(experiments, found, strict=True)), store.scenarios.known

    def corrected(guess: Assignment, user_id: str) -> Assignment | None:
        if not (scenario := guess.scenario):
            return guess
        if known.get(scenario.name) is not scenario:
            return None
        row = rows[scenario].get(user_id) if user_id else None
        return (
            guess
            if not row and user_id == guess.user_id
            else assign(scenario, user_id, row and row.variant)
        )

    return [*map(corrected, guesses, users)]


def recipes(rules: pb.ListRules, given: Sequence[pb.Variant]) -> list[Recipe]:
    """Checks the rules. Without variants, there is one that has no name."""
    with within("rules"):
        shared = NO_PRESET.under(rules)
    made = []
    for place, variant in enumerate(given):
        if (variant.list or OWN_LIST) not in LISTS:
            raise InvalidError(f"variants[{place}].list must be one of {', '.join(LISTS)}")
        with within(f"variants[{place}].rules"):
            preset = shared.under(variant.rules)
        made.append(Recipe(variant.name, variant.list or OWN_LIST, preset))
    return made or [Recipe(preset=shared)]


def definition(scenario: Scenario) -> pb.Scenario:
    return ParseDict(scenario.definition, pb.Scenario(name=scenario.name))


def unknown(name: str) -> NotFoundError:
    return NotFoundError(f"No scenario is named {name[:64]!r}.")


@lru_cache(2 * MAX_SCENARIOS)
def _recipes_of(scenario: Scenario) -> list[Recipe]:
    stored = definition(scenario)
    return recipes(stored.rules, stored.variants)
