"""The calls that say what a scenario has earned, and who took part in its experiments."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

from google.protobuf import json_format

from ...experiments import report
from ...experiments.experiment import Experiment, Variant
from ...experiments.inference import Comparison
from ...experiments.tally import MILLIONTHS, Exposure
from ...protos.v1 import recommender_pb2 as pb
from ...store.scenarios import TOTALS
from ...store.store import Store
from ..ledger import Ledger
from ..turns import next_turn
from . import tokens, validation, variants
from .scenarios import experiment_message
from .validation import InvalidError, NotFoundError

_SETTLING_SECONDS = 5  # Then a report goes out as it is, and the workers' upkeep goes on.
_MOST_LISTS = 2**40
_TOTALS_SAID = (
    "Revenue {revenue:,.2f}, purchases {purchases:,}, clicks {clicks:,}, lists {lists:,}."
)


class ReportCalls:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger

    def get_report(self, request: pb.GetReportRequest) -> pb.Report:
        experiment = _experiment(self._store, request.name, request.experiment)
        self._ledger.flush()
        counted = self._store.scenarios.totals(request.name)
        if experiment:
            live = self._live(experiment)  # First, since it may become final and lose its sums.
            final = self._store.scenarios.final_report(experiment)
            reply = json_format.Parse(final, pb.Report()) if final else live
        else:
            reply = pb.Report(summary=_TOTALS_SAID.format_map(counted), variants=[counted])
        reply.name = request.name
        reply.totals.CopyFrom(pb.Totals(**counted))
        return reply

    def list_participants(self, request: pb.ListParticipantsRequest) -> pb.ListParticipantsResponse:
        experiment = _experiment(self._store, request.name, request.experiment)
        place = tokens.read("participants", request.page_token).tolist()
        if not experiment:
            return pb.ListParticipantsResponse()
        if not place:
            self._ledger.flush()
        exposures, following = self._store.participants.page(experiment, *place or (0, 0))
        token = tokens.write("participants", following or ())
        reply = pb.ListParticipantsResponse(next_page_token=token)
        for user_id, (first_us, variant, lists) in exposures.items():
            reply.participants.add(
                scenario=request.name,
                experiment=experiment.number,
                user_id=user_id,
                variant=experiment.variants[variant].name,
                lists=lists,
            ).first_list_at.FromMicroseconds(first_us)
        return reply

    def restore_report(self, backed_up: pb.Report) -> None:
        experiment = _experiment(self._store, backed_up.name, backed_up.experiment.number)
        totals = {total: getattr(backed_up.totals, total) for total in TOTALS}
        if not math.isfinite(backed_up.totals.revenue):
            raise InvalidError("totals.revenue must be finite")
        self._store.scenarios.restore_totals(backed_up.name, totals)
        if experiment and experiment.ended_us and backed_up.final:
            self._store.scenarios.finalise(experiment, json_format.MessageToJson(backed_up))

    def restore_participants(self, participants: Sequence[pb.Participant]) -> None:
        scenarios = self._store.scenarios.current().values()
        stored = {(e.scenario, e.number): e for own in scenarios for e in own.experiments}
        exposures: defaultdict[str, dict[str, Exposure]] = defaultdict(dict)

        def add(own: pb.Participant) -> None:
            validation.check_id("user_id", own.user_id)
            validation.moment("first_list_at", own.first_list_at)
            experiment = stored.get((own.scenario, own.experiment))
            names = [variant.name for variant in experiment.variants] if experiment else []
            if not experiment or own.variant not in names:
                raise InvalidError("variant is none of a stored experiment of that scenario")
            if not 0 < own.lists < _MOST_LISTS:
                raise InvalidError("lists must be at least 1, and below a trillion")
            if not experiment.is_final:
                first_us, place = own.first_list_at.ToMicroseconds(), names.index(own.variant)
                exposures[experiment.key][own.user_id] = Exposure(first_us, place, own.lists)

        validation.all_of("participants", participants, add)
        if exposures:
            self._ledger.flush()  # Or lists that these include would be added afterwards.
            self._store.participants.enrol("", exposures)

    def _live(self, experiment: Experiment) -> pb.Report:
        give_up, warnings = time.monotonic() + _SETTLING_SECONDS, []
        for _ in self._store.tallies.settling():
            next_turn()
            if time.monotonic() > give_up:
                count = sum(self._store.tallies.stale_counts())
                warnings.append(f"The latest events of {count:,} users are still being counted.")
                break
        (reply := _compared(self._store, experiment)).warnings.extend(warnings)
        return reply


def finalise_due(store: Store) -> None:
    """Stores the reports of experiments that ended long enough ago. Settle first."""
    for experiment in store.scenarios.open_experiments():
        if 0 < experiment.open_until_us < time.time() * 1e6:
            (final := _compared(store, experiment)).final = True
            store.scenarios.finalise(experiment, json_format.MessageToJson(final))


def _experiment(store: Store, name: str, number: int) -> Experiment | None:
    """The latest for the number 0, and then None if there has been none."""
    validation.check_id("name", name)
    if not (scenario := store.scenarios.current().get(name)):
        raise variants.unknown(name)
    kept = {own.number: own for own in scenario.experiments}
    if number and number not in kept:
        raise NotFoundError(
            f"{name!r} has no experiment {number}; those that are kept are {[*kept]}."
        )
    return kept.get(number or max(kept, default=0))


def _compared(store: Store, experiment: Experiment) -> pb.Report:
    result = report.result(experiment, store.tallies.sums(experiment), time.time_ns() // 1000)
    return pb.Report(
        summary=result.summary,
        warnings=result.warnings,
        variants=map(_variant_report, experiment.variants, result.variants),
        experiment=experiment_message(experiment),
        measure=result.measure,
    )


def _variant_report(variant: Variant, result: report.VariantResult) -> pb.VariantReport:
    sums, comparisons, summary, looks = result
    message = pb.VariantReport(
        name=variant.name,
        share=variant.share,
        users=sums.users,
        lists=sums.lists,
        clicks=sums.clicks,
        purchases=sums.purchases,
        refunds=sums.refunds,
        revenue=sums.revenue / MILLIONTHS,
        purchases_uplift=_comparison(comparisons["purchases"]),
        clicks_uplift=_comparison(comparisons["clicks"]),
        summary=summary,
    )
    if revenue := comparisons["revenue"]:
        message.uplift, message.uplift_low, message.uplift_high = revenue
    for time_us, users, comparison in looks:
        look = message.looks.add(users=users, comparison=_comparison(comparison))
        look.time.FromMicroseconds(time_us)
    return message


def _comparison(comparison: Comparison | None) -> pb.Comparison | None:
    return pb.Comparison(**comparison._asdict()) if comparison else None
