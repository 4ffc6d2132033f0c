import threading

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.cli import overlap
from tiderank.client import EventColumns
from tiderank.files.events import EventBatch
from tiderank.files.findings import BadRow


def event(user_id, time_us, event_id=""):
    return EventColumns([user_id], ["item"], times_us=[time_us], event_ids=[event_id])


@pytest.mark.parametrize(
    ("second", "may_pass"),
    [
        (event("ann", 2), True),
        (event("bob", 1, "x"), True),
        (event("ann", 1), False),
        (event("ann", 2, "x"), False),
    ],
)
def test_a_batch_passes_another_only_if_their_order_changes_nothing(second, may_pass):
    first, has_started = event("ann", 1, "x"), threading.Event()

    def send(events):
        return has_started.wait(20 if may_pass else 0.2) if events is first else has_started.set()

    assert [*overlap.sent([(first, 1), (second, 2)], send)] == [(may_pass, 1), (None, 2)]


@given(st.lists(st.booleans(), max_size=20), st.integers(1, 5))
def test_the_parts_of_a_batch_report_every_line_once_and_in_order(are_good, size):
    good = pa.array([n for n, is_good in enumerate(are_good) if is_good], pa.int64())
    bad = [BadRow(n, "") for n, is_good in enumerate(are_good) if not is_good]
    lines = []
    for events, rows in EventBatch(pa.record_batch({"line": good}), bad).parts(size):
        assert len(events) <= size
        lines += sorted([*events["line"].to_pylist(), *(row.line for row in rows)])
    assert lines == [*range(len(are_good))]
