"""The fields that the requests for lists share, checked and turned into ranking's types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from ...core.arrays import NO_ITEMS, Ints
from ...core.catalogue import Boost, Filter
from ...core.facets import Range
from ...core.user_history import Seen
from ...protos.v1 import recommender_pb2 as pb
from ...ranking.arrange import Arrangement, Diversity
from ...ranking.shortlists import RETRIEVED
from . import tokens
from .validation import (
    MAX_FILTER_IDS,
    MAX_RULES,
    MAX_TAGS,
    InvalidError,
    check_context,
    check_count,
    check_id,
    check_ids,
    count_or,
    seconds_or,
)

DEFAULT_K = 10
_DEFAULT_HALF_LIFE_SECONDS = 16 * 3600
_MAX_BOOST = 1000
_LONGEST_KNOWN_BYTES = 512
_RULE_FIELDS = frozenset(pb.ListRules.DESCRIPTOR.fields_by_name)


class Rules(NamedTuple):
    """Which items may be listed, and what is added to their scores."""

    filter: Filter
    seen: list[Seen]
    boosts: list[Boost]
    context: Sequence[str] = ()
    only_seen: Sequence[Seen] = ()


class Page(NamedTuple):
    rules: Rules
    arrangement: Arrangement
    earlier: Ints  # The items of the pages before.
    include_attributes: bool
    allow_degraded: bool
    half_life_seconds: float


@dataclass(frozen=True, eq=False)
class Preset:
    """Checked rules, which more rules can be laid over: a scenario's, a variant's, a request's."""

    fields: Mapping[str, Any]  # All but the filter, as the messages that set them have them.
    page: Page

    def under(self, layer: pb.ListRules) -> "Preset":
        """The layer's filter narrows this one, and its other fields replace these."""
        below, own = dict(self.fields), {field.name: value for field, value in layer.ListFields()}
        own.pop("filter", None)
        if layer.seen:  # The two exclude each other.
            below.pop("include_seen", None)
        if layer.include_seen:
            below.pop("seen", None)
        narrowed = self.page.rules.filter & _filter(layer.filter)
        return Preset(below | own, _page(pb.ListRules(**below | own), narrowed))

    def is_like(self, other: "Preset") -> bool:
        return self.fields == other.fields and self.page.rules.filter == other.page.rules.filter


def page(request: Message, preset: Preset) -> Page:
    """An app sends the same rules for many users, so the checked rules are cached."""
    given = {field.name: value for field, value in request.ListFields()}
    fields = {name: given[name] for name in given.keys() & _RULE_FIELDS}
    own = preset.page
    if fields:
        wire = (layer := pb.ListRules(**fields)).SerializeToString()
        is_short = len(wire) <= _LONGEST_KNOWN_BYTES
        own = _known_page(preset, wire) if is_short else preset.under(layer).page
    if token := given.get("page_token"):
        earlier = tokens.read("list", token)
        wanted = own.arrangement._replace(earlier=earlier[:RETRIEVED])
        return own._replace(arrangement=wanted, earlier=earlier)
    return own


@lru_cache(maxsize=1024)
def _known_page(preset: Preset, wire: bytes) -> Page:
    return preset.under(pb.ListRules.FromString(wire)).page


def _page(given: pb.ListRules, own_filter: Filter) -> Page:
    if not 0 <= given.explore_share <= 1:
        raise InvalidError(f"explore_share is {given.explore_share}; it must be from 0 to 1")
    if given.include_seen and given.seen:
        raise InvalidError("seen cannot go with include_seen, which makes nothing count as seen")
    seen, only_seen = _seen("seen", given.seen), _seen("only_seen", given.only_seen)
    if not (seen or only_seen or given.include_seen):
        seen = [Seen()]
    check_context("context", given.context)
    return Page(
        Rules(own_filter, seen, _boosts(given), tuple(given.context), only_seen),
        Arrangement(count_or(given, "k", DEFAULT_K), _diversity(given), given.explore_share),
        NO_ITEMS,
        given.include_attributes,
        given.allow_degraded,
        seconds_or(given, "half_life", _DEFAULT_HALF_LIFE_SECONDS),
    )


def _seen(field: str, given: Sequence[pb.Seen]) -> list[Seen]:
    check_count(field, given, MAX_RULES)
    return [Seen(rule.type.lower(), seconds_or(rule, "within", np.inf)) for rule in given]


def _boosts(request: pb.ListRules) -> list[Boost]:
    check_count("boosts", request.boosts, MAX_RULES)
    for place, boost in enumerate(request.boosts):
        if bool(boost.tag) == bool(boost.item_id):
            raise InvalidError(f"boosts[{place}] needs either a tag or an item_id")
        if not abs(boost.amount) <= _MAX_BOOST:
            raise InvalidError(f"boosts[{place}].amount must be from -1,000 to 1,000")
    return [Boost(boost.amount, boost.tag, boost.item_id) for boost in request.boosts]


def _diversity(request: pb.ListRules) -> Diversity | None:
    if not request.HasField("diversity"):
        return None
    if request.diversity.max_per_tag < 1:
        raise InvalidError("diversity.max_per_tag must be at least 1")
    return Diversity(request.diversity.max_per_tag, request.diversity.tag_prefix)


def _filter(message: pb.Filter) -> Filter:
    given = message.ListFields()
    lists: dict[str, Any] = {f.name: list(values) for f, values in given if f.type == f.TYPE_STRING}
    for name, values in lists.items():
        check_ids(f"filter.{name}", values, MAX_TAGS if name.endswith("tags") else MAX_FILTER_IDS)
    check_count("filter.ranges", message.ranges, MAX_RULES)
    ranges = [_range(f"filter.ranges[{n}]", bounds) for n, bounds in enumerate(message.ranges)]
    seconds = message.added_within.ToNanoseconds() / 1e9
    if message.HasField("added_within") and seconds <= 0:
        raise InvalidError("filter.added_within must be longer than 0 seconds")
    return Filter(**lists, ranges=ranges, added_within=seconds)


def _range(field: str, message: pb.Range) -> Range:
    check_id(f"{field}.name", message.name)
    bounds = Range(**{given.name: value for given, value in message.ListFields()})
    if not bounds.min <= bounds.max:
        raise InvalidError(f"{field} has a min above its max, or a bound that is no number")
    return bounds


NO_PRESET = Preset({}, _page(pb.ListRules(), Filter()))
