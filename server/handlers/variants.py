"""Which variant a user gets, and the rules that a scenario and its variant come to."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from google.protobuf.json_format import ParseDict

from ...protos.placeholders import PLACEHOLDERS
from ...protos.v1 import recommender_pb2 as pb
from ...store.scenarios import Scenario
from .rules import NO_PRESET, Preset
from .validation import InvalidError, NotFoundError, within

MAX_SCENARIOS = 100
LISTS = OWN_LIST, TRENDING, OLD_ROW = "tiderank", "trending", "none"


class Variant(NamedTuple):
    name: str = ""
    list: str = OWN_LIST
    preset: Preset = NO_PRESET


class Assignment(NamedTuple):
    variant: Variant = Variant()
    scenario: Scenario | None = None
    user_id: str = ""  # Empty unless they take part in an experiment.
    place: int = 0  # The variant's, among the scenario's.


UNASSIGNED = Assignment()


def assign(scenario: Scenario, user_id: str) -> Assignment:
    """Without a user there is nobody to compare, so such a list is the first variant's."""
    if not (scenario.running and user_id) or user_id in PLACEHOLDERS:
        return Assignment(_variants_of(scenario)[0], scenario)
    place = scenario.running.variant_of(user_id)
    return Assignment(_variants_of(scenario)[place], scenario, user_id, place)


def variants(rules: pb.ListRules, given: Sequence[pb.Variant]) -> list[Variant]:
    """Checks the rules. Without variants, there is one that has no name."""
    with within("rules"):
        shared = NO_PRESET.under(rules)
    made = []
    for place, variant in enumerate(given):
        if (variant.list or OWN_LIST) not in LISTS:
            raise InvalidError(f"variants[{place}].list must be one of {', '.join(LISTS)}")
        with within(f"variants[{place}].rules"):
            preset = shared.under(variant.rules)
        made.append(Variant(variant.name, variant.list or OWN_LIST, preset))
    return made or [Variant(preset=shared)]


def definition(scenario: Scenario) -> pb.Scenario:
    return ParseDict(scenario.definition, pb.Scenario(name=scenario.name))


def unknown(field: str, name: str) -> NotFoundError:
    return NotFoundError(f"{field} is {name[:64]!r}, and no scenario has that name")


@lru_cache(2 * MAX_SCENARIOS)
def _variants_of(scenario: Scenario) -> list[Variant]:
    stored = definition(scenario)
    return variants(stored.rules, stored.variants)
