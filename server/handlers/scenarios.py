"""The calls that store, list, delete and preview scenarios."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from google.protobuf.json_format import MessageToDict

from ...experiments.experiment import HOUR_US, Experiment, Variant
from ...protos.v1 import recommender_pb2 as pb
from ...store.scenarios import Known, Scenario, Scenarios
from ..ledger import Ledger
from ..turns import next_turn
from . import validation, variants
from .lists import ListCalls
from .replies import ListReply
from .validation import InvalidError, check_count
from .variants import MAX_SCENARIOS, OWN_LIST

MAX_NAME_BYTES, MAX_VARIANTS, MAX_SCENARIO_BYTES = 64, 10, 256 * 1024
EXPERIMENTS_KEPT = 20
_OPEN_US = 7 * 24 * HOUR_US  # After an experiment's end, for events that arrive late.
_ROUNDING = 0.0015  # So that three shares of 0.333 add up.


class ScenarioCalls:
    def __init__(self, scenarios: Scenarios, lists: ListCalls, ledger: Ledger) -> None:
        self._scenarios = scenarios
        self._lists = lists
        self._ledger = ledger

    def put(self, request: pb.PutScenarioRequest) -> pb.PutScenarioResponse:
        reply = pb.PutScenarioResponse(warnings=_twins(given := _checked(request)))

        def changed(known: Known) -> Scenario | None:
            old = known.get(request.name)
            if not old and len(known) >= MAX_SCENARIOS:
                raise InvalidError(f"name is new, and {MAX_SCENARIOS} scenarios are stored already")
            new = _successor(old, given, time.time_ns() // 1000)
            was, now = (own.running.number if own and own.running else 0 for own in (old, new))
            reply.changed = new is not old
            reply.ended, reply.started = (was, now) if was != now else (0, 0)
            return old if request.dry_run else new

        self._scenarios.change(request.name, changed)
        return reply

    def restore(self, backed_up: pb.Scenario) -> None:
        """A stored one stays. Ended experiments are open again, for their participants."""
        definition, open_until_us = _definition(_checked(backed_up)), _open_until(time.time())
        check_count("experiments", backed_up.experiments, EXPERIMENTS_KEPT)
        experiments = [_restored(backed_up.name, e, open_until_us) for e in backed_up.experiments]
        running = [own.variants for own in experiments if not own.ended_us]
        if running != [*filter(None, [_outline(backed_up.variants)])]:
            raise InvalidError("experiments must have one without an end if there are variants")
        restored = Scenario(backed_up.name, definition, tuple(experiments))
        self._scenarios.change(backed_up.name, lambda known: known.get(backed_up.name, restored))

    def list_scenarios(self, _: pb.ListScenariosRequest) -> pb.ListScenariosResponse:
        reply = pb.ListScenariosResponse()
        for _name, scenario in sorted(self._scenarios.current().items()):
            next_turn()
            (message := reply.scenarios.add()).CopyFrom(variants.definition(scenario))
            message.experiments.extend(map(experiment_message, scenario.experiments))
        return reply

    def delete(self, request: pb.DeleteScenarioRequest) -> pb.DeleteScenarioResponse:
        _check_name("name", request.name)
        self._ledger.flush()  # Or a new scenario of this name could inherit some counts.
        self._scenarios.change(request.name, lambda _: None)
        return pb.DeleteScenarioResponse()

    def preview(self, request: pb.PreviewScenarioRequest) -> list[ListReply]:
        kind, user_id, item_ids = request.call or "recommend", request.user_id, request.item_ids
        match kind:
            case "recommend":
                asked = pb.RecommendRequest(user_id=user_id, recent_item_ids=item_ids)
            case "similar" | "together":
                asked = pb.SimilarItemsRequest(user_id=user_id, item_ids=item_ids)
            case "trending":
                asked = pb.TrendingRequest(user_id=user_id)
            case _:
                raise InvalidError("call must be one of recommend, similar, together, trending")
        _check_variants(request.variants)
        lists = []
        for variant in variants.recipes(request.rules, request.variants):
            next_turn()
            lists.append(self._lists.preview(kind, asked, variant))
        return lists


def experiment_message(experiment: Experiment) -> pb.Experiment:
    outline = [variant._asdict() for variant in experiment.variants]
    message = pb.Experiment(number=experiment.number, variants=outline)
    message.started_at.FromMicroseconds(experiment.started_us)
    if experiment.ended_us:
        message.ended_at.FromMicroseconds(experiment.ended_us)
    return message


def _successor(old: Scenario | None, given: pb.Scenario, now_us: int) -> Scenario:
    """Other variants end the experiment that runs. Other rules for all of them do not."""
    definition, experiments = _definition(given), old.experiments if old else ()
    if old and definition == old.definition:
        return old
    if definition.get("variants") != (old.definition.get("variants") if old else None):
        end = {"ended_us": now_us, "open_until_us": _open_until(now_us / 1e6)}
        experiments = [own if own.ended_us else replace(own, **end) for own in experiments]
        if given.variants:
            number = experiments[-1].number + 1 if experiments else 1
            experiments.append(Experiment(given.name, number, _outline(given.variants), now_us))
    return Scenario(given.name, definition, tuple(experiments[-EXPERIMENTS_KEPT:]))


def _restored(name: str, message: pb.Experiment, open_until_us: int) -> Experiment:
    _check_variants(message.variants)
    if not message.variants:
        raise InvalidError("experiments must each have variants")
    for field in ("started_at", "ended_at"):
        validation.moment(field, getattr(message, field))
    times_us = message.started_at.ToMicroseconds(), message.ended_at.ToMicroseconds()
    outline = _outline(message.variants)
    return Experiment(name, message.number, outline, *times_us, times_us[1] and open_until_us)


def _checked(request: pb.PutScenarioRequest | pb.Scenario) -> pb.Scenario:
    """In one spelling, so that the same variants never pass for new ones."""
    _check_name("name", request.name)
    given = pb.Scenario(name=request.name, rules=request.rules, variants=request.variants)
    for variant in given.variants:
        variant.list = variant.list or OWN_LIST
    for own in (given, *given.variants):
        if not own.rules.filter.ByteSize():
            own.rules.ClearField("filter")
        if not own.rules.ByteSize():
            own.ClearField("rules")
    if (size := given.ByteSize()) > MAX_SCENARIO_BYTES:
        raise InvalidError(f"rules take {size:,} bytes; the limit is {MAX_SCENARIO_BYTES:,}")
    _check_variants(given.variants)
    variants.recipes(given.rules, given.variants)
    return given


def _twins(given: pb.Scenario) -> Iterator[str]:
    """Allowed, as an A/A test. But it is also what comes of trying to empty a shared rule."""
    for one, other in combinations(variants.recipes(given.rules, given.variants), 2):
        if one.list == other.list and one.preset.is_like(other.preset):
            yield (
                f'"{one.name}" and "{other.name}" get the same lists. A variant cannot remove a '
                "rule of its scenario: give that rule to the other variant instead."
            )


def _check_variants(given: Sequence[pb.Variant]) -> None:
    if len(given) > MAX_VARIANTS:
        raise InvalidError(f"variants has {len(given):,} entries; the limit is {MAX_VARIANTS}")
    for place, variant in enumerate(given):
        _check_name(f"variants[{place}].name", variant.name)
        if variant.name in (earlier.name for earlier in given[:place]):
            raise InvalidError(f"variants[{place}].name is {variant.name!r}, like an earlier one")
        if not 0 <= variant.share <= 1:
            raise InvalidError(
                f"variants[{place}].share is {variant.share:g}; it must be from 0 to 1, as in 0.5"
            )
    if given and abs((total := sum(variant.share for variant in given)) - 1) > _ROUNDING:
        raise InvalidError(f"variants have shares that add up to {total:g}; they must add up to 1")


def _check_name(field: str, name: str) -> None:
    validation.check_length(field, name, MAX_NAME_BYTES)
    validation.check_id(field, name)
    if name != name.strip() or not name.isprintable():
        raise InvalidError(f"{field} has a space at one end, or a character that cannot be seen")


def _definition(given: pb.Scenario) -> dict[str, object]:
    fields = MessageToDict(given, preserving_proto_field_name=True)
    return {name: value for name, value in fields.items() if name != "name"}


def _outline(given: Sequence[pb.Variant]) -> tuple[Variant, ...]:
    return tuple(Variant(own.name, own.share, own.list or OWN_LIST) for own in given)


def _open_until(now: float) -> int:
    return int(now * 1e6) + _OPEN_US
