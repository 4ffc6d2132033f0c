"""Events that are sent as columns."""

import math
import uuid
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.client import Event, EventColumns
from tiderank.protos.columns import MAX_COLUMN_EVENTS
from tiderank.server.handlers import event_batches, validation

NOW_US = 1_700_000_000 * 10**6
IDS = st.sampled_from(["a", "b", "", "null", "é" * 100, "é" * 200, "x" * 256, "x" * 257])
ROWS = st.lists(
    st.tuples(
        IDS,
        st.sampled_from(["", "view", "Purchase", "é" * 30, "é" * 40]),
        st.sampled_from([-1, 0, 1, NOW_US, NOW_US + 10**6, 1000 * NOW_US]),
        IDS,
        IDS,
        st.sampled_from([None, 0.0, -2.5, math.inf]),
        st.lists(IDS, max_size=2).map(tuple) | st.just(tuple(map(str, range(21)))),
    ),
    min_size=1,
    max_size=12,
)


def columns(user_id, rows):
    return EventColumns([user_id] * len(rows), *zip(*rows, strict=True))


@given(IDS, ROWS)
def test_no_bad_event_passes_as_plainly_sound(user_id, rows):
    events, now = columns(user_id, rows), NOW_US / 1e6
    doubtful = {*event_batches._doubtful(events, now)}
    for row, event in enumerate(events.events()):
        try:
            validation.check_event(event, now=now, is_upserted=lambda _: False)
        except validation.InvalidError:
            assert row in doubtful


@given(ROWS)
def test_columns_are_stored_and_rejected_as_single_events_are(untrained, rows):
    client, ann, bob = untrained.client, uuid.uuid4().hex, uuid.uuid4().hex
    rows = [row for row in rows if 0 <= row[2] < 1000 * NOW_US] or [("a", "", 1, "", "", None, ())]
    events = [Event(bob, item, kind, at / 1e6, *rest) for item, kind, at, *rest in rows]
    assert client.record_columns(columns(ann, rows)) == client.record_events(events)
    of_ann, of_bob = ([astuple(own)[1:] for own in client.history(user)] for user in (ann, bob))
    assert of_ann == of_bob


def test_any_number_can_be_sent_and_a_rejection_keeps_its_place(empty):
    count = MAX_COLUMN_EVENTS + 5
    items = [*["a"] * (count - 2), "", "b"]
    events = EventColumns([f"u{n % 99}" for n in range(count)], items, times_us=range(count))
    written = empty.client.record_columns(events)
    assert (written.accepted, [own.index for own in written.rejected]) == (count - 1, [count - 2])
    listed = [at for page in empty.client.list_columns() for at in page.times_us]
    assert sorted(listed) == [*range(count - 2), count - 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"columns": {"user_ids": ["a", "b"], "item_ids": ["c"]}}, "item_ids has 1 entries"),
        ({"columns": {"user_ids": ["a"], "item_ids": ["c"], "types": ["", ""]}}, "types has 2"),
        ({"columns": {"user_ids": ["a"] * (MAX_COLUMN_EVENTS + 1)}}, "user_ids"),
        ({"columns": {}, "events": [{"user_id": "a", "item_id": "c"}]}, "one or the other"),
    ],
)
def test_columns_that_do_not_fit_together_are_refused(untrained, body, cause):
    before = untrained.client.status().events
    status, reply = untrained.http("/v1/events", body)
    assert status == 400 and cause in str(reply)
    assert untrained.client.status().events == before
