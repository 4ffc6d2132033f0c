"""The call that restores a backup. Whatever was once stored is accepted, despite the limits."""

import time

from ...protos.v1 import recommender_pb2 as pb
from . import event_batches, validation
from .events import EventCalls
from .items import ItemCalls
from .reports import ReportCalls
from .scenarios import ScenarioCalls


def restore(
    request: pb.RestoreRequest,
    items: ItemCalls,
    events: EventCalls,
    scenarios: ScenarioCalls,
    reports: ReportCalls,
) -> pb.RestoreResponse:
    changes = validation.all_of("items", request.items, validation.item_change)
    columns = event_batches.read(request)
    for row, reason in event_batches.faults(request, columns, time.time(), _check_event).items():
        raise validation.InvalidError(f"events[{row}].{reason}")
    validation.all_of("aliases", request.aliases, validation.check_merge)
    for place, reason in items.write(changes, is_backup=True).items():
        raise validation.InvalidError(f"items[{place}].{reason}")
    events.restore(columns, request.aliases)
    validation.all_of("scenarios", request.scenarios, scenarios.restore)
    validation.all_of("reports", request.reports, reports.restore_report)
    reports.restore_participants(request.participants)
    return pb.RestoreResponse(events=len(columns))


def _check_event(event: pb.Event) -> None:
    validation.check_stored_event(event)
    # Types are stored in lower case, which may take more than MAX_TYPE_BYTES.
    validation.check_length("type", event.type, validation.MAX_ID_BYTES)
    validation.moment("time", event.time)
