"""A long history has another form in Redis, and must behave like a short one."""

import random
import time
from itertools import islice

import numpy as np
import pytest
from harness import eventually, redis_server
from stored import items_of, pages, record, records_of, redis_of

from tiderank.core.event_types import EventTypes
from tiderank.core.events import RECORD
from tiderank.core.user_history import Seen, UserHistory
from tiderank.store.connection import Connection
from tiderank.store.deletions import Selection
from tiderank.store.histories import NewEvent
from tiderank.store.store import Store
from tiderank.store.timelines import END, Key
from tiderank.store.walks import Span

KINDS = {"view": 30, "impression": 10, "purchase": 3, "dislike": 1, "like": 1, "refund": 1}
RULES = [[Seen()], [], [Seen("purchase"), Seen("view", 50_000)], [Seen("", 9000)]]


@pytest.mark.parametrize("seed", range(6))
def test_it_matches_a_plain_ledger_through_backfills_resends_and_deletions(store, seed):
    store.types.numbers(KINDS)
    rng, now, types = random.Random(seed), time.time(), store.types.known
    ledger, by_id, by_time, items = [], set(), set(), rng.choice([5, 300, 100_000])

    def some_time():
        return int(now - rng.choice([0, rng.randrange(100_000)]) - 1) * 10**6

    def some_event():
        (kind,) = rng.choices([*KINDS], [*KINDS.values()])
        event_id = rng.choice(["", str(rng.randrange(2000))])
        return NewEvent("user", rng.randrange(items), types.numbers[kind], some_time(), event_id)

    for _ in range(14):
        batch = [some_event() for _ in range(rng.choice([1, 400, 900]))]
        batch += rng.sample(ledger, min(len(ledger), 50))
        expected = [False] * len(batch)
        for place, e in sorted(enumerate(batch), key=lambda pair: pair[1].time_us):
            if not ((e.item, e.type, e.event_id) in by_id if e.event_id else e[1:4] in by_time):
                expected[place] = True
                ledger.append(e), by_id.add((e.item, e.type, e.event_id)), by_time.add(e[1:4])
        assert store.histories.record(batch) == expected

        if rng.random() < 0.4:
            e = rng.choice(ledger)
            chosen = rng.choice(
                [Selection(Span(*sorted([some_time(), some_time() + 1]))), Selection(item=e.item)]
            )
            chosen = rng.choice([chosen, chosen._replace(type=e.type)])
            kept = [e for e in ledger if not is_selected(e, chosen)]
            assert store.deletions.delete_of_user("user", chosen) == len(ledger) - len(kept)
            ledger, by_id = kept, {(e.item, e.type, e.event_id) for e in kept}
            by_time = {e[1:4] for e in kept}

        ledger.sort(key=lambda event: event.time_us)
        records = records_of(store, "user")
        assert records[["item", "type", "time_us"]].tolist() == [e[1:4] for e in ledger]
        whole = UserHistory(records, types)
        for rules in RULES:
            (outline,), _ = store.user_histories.read(["user"], [rules])
            assert {*outline.seen(rules, now + 60)} == {*whole.seen(rules, now + 60)}
            assert {*outline.disliked} == {*whole.disliked}
            assert outline.positives.items.tolist() == whole.positives.items.tolist()
    walked = [owned.records for page in pages(store) for owned in page]
    assert np.concatenate([np.zeros(0, RECORD), *walked]).tolist() == records.tolist()
    assert store.totals().by_type.total() == len(ledger) > 1000


def is_selected(event, chosen):
    is_within = chosen.span.start_us <= event.time_us < chosen.span.end_us
    return is_within and chosen.item in (None, event.item) and chosen.type in (None, event.type)


def test_it_pages_back_through_events_of_one_moment_while_new_ones_come(store):
    store.histories.record(NewEvent("user", n, n % 3, 7) for n in range(5000))
    before, has_more, listed = END, True, []
    while has_more:
        owned, has_more, _ = store.histories.newest("user", before, 777)
        before, listed = Key.of(owned.records[0]), owned.records["item"].tolist() + listed
        record(store, "user", 10**6 + len(listed))
    assert listed == [*range(5000)]


def test_deleting_all_its_events_leaves_no_key(store):
    store.histories.record(NewEvent("user", n % 50, 0, n, str(n), {"a": 1}) for n in range(3000))
    assert store.deletions.delete_of_user("user", Selection()) == 3000
    assert (items_of(store, "user"), store.totals().users) == ([], 0)
    assert redis_of(store).keys(store.connection.key("*", "*user*")) == []


def test_a_write_and_a_list_move_no_more_bytes_as_the_history_grows(tmp_path):
    def bytes_moved(start, end):
        store.histories.record(NewEvent("user", n % 2000, 0, 10 * n) for n in range(start, end))
        before = client.info()
        store.histories.record(NewEvent("user", 0, 0, end + 10 * n + 1) for n in range(10))
        store.user_histories.read(["user"], [[Seen()]])
        eventually(lambda: not client.info()["aof_buffer_length"], "the write is in the file")
        after = client.info()
        return [
            after[name] - before[name] for name in ("aof_current_size", "total_net_output_bytes")
        ]

    with redis_server(tmp_path) as url:
        store = Store(Connection(url, "own"), str(tmp_path), EventTypes({}))
        client = redis_of(store)
        few, many = bytes_moved(0, 3000), bytes_moved(3000, 40_000)
    assert (np.array(many) < 1.5 * np.array(few)).all()


def test_a_walk_gets_past_a_page_that_deletions_have_left_one_event(store):
    kinds = store.types.numbers(f"type-{n}" for n in range(16)).values()
    store.histories.record(NewEvent("user", n, 0, n) for n in range(1200))
    store.histories.record(NewEvent("user", 0, kind, 5000) for kind in kinds)
    for time_us in range(200):  # Each page in turn is left with its last event.
        left = 1216 - time_us
        assert sum(len(o.records) for page in islice(pages(store), 99) for o in page) == left
        store.deletions.delete_of_user("user", Selection(Span(199 - time_us, 200 - time_us)))


def test_an_undated_history_is_read_back_past_what_dislikes_cancel(store):
    dislike = store.types.numbers(["dislike"])["dislike"]
    store.histories.record(NewEvent("user", n, 0, 0) for n in range(2000))
    store.histories.record(NewEvent("user", n, dislike, 1) for n in range(1300, 2000))
    (read,), _ = store.user_histories.read(["user"], [()])
    assert read.positives.items.tolist() == [*range(300, 1300)]
