"""Every state that a server accepts comes back from its backup."""

import gzip
import json
import time
import uuid
from functools import partial
from itertools import chain

from harness import state, tiderank
from hypothesis import example, given, settings
from hypothesis import strategies as st
from planted import for_client, visits
from stored import crashing_after, served

from tiderank.cli import backups
from tiderank.client import Event, Item, TiderankError

FLOATS = partial(st.floats, allow_subnormal=False)  # A trainer in this process flushes those.
TEXT = st.text(st.characters(codec="utf-8"), max_size=6) | st.sampled_from(["İ" * 32, "é" * 128])
IDS = st.sampled_from(["a", "b", "c", "NA", "undefined", "é" * 128]) | TEXT
TIMES = st.none() | FLOATS(0, 2e9) | st.sampled_from([0, time.time() + 3000, 253_402_300_799.5])
NUMBERS = st.dictionaries(TEXT, st.none() | FLOATS(allow_nan=False), max_size=2) | st.builds(
    lambda name: {f"{name} {n}": n for n in range(100)}, st.integers(0, 3)
)
FLAGS = st.none() | st.booleans()
ITEMS = st.builds(
    Item,
    IDS,
    st.none() | TEXT,
    st.none() | st.lists(TEXT, max_size=2),
    FLAGS,
    NUMBERS,
    TIMES,
    TIMES,
    FLAGS,
    st.booleans(),
    embedding=st.none() | st.lists(st.sampled_from([0, 0.1, -3e38]), max_size=2),
    description=st.none() | TEXT,
    added_at=TIMES,
)
TYPES = st.sampled_from(["view", "Purchase", "impression"]) | TEXT
EVENTS = st.builds(
    Event,
    IDS,
    IDS,
    TYPES,
    TIMES,
    st.just("") | IDS,
    st.just("") | IDS,
    st.none() | FLOATS(),
    st.lists(TEXT, max_size=2),
)
CALLS = st.one_of(
    st.tuples(st.just("upsert_items"), st.fixed_dictionaries({"items": st.lists(ITEMS)})),
    st.tuples(st.just("record_events"), st.fixed_dictionaries({"events": st.lists(EVENTS)})),
    st.tuples(st.just("merge_user"), st.fixed_dictionaries({"visitor_id": IDS, "user_id": IDS})),
    st.tuples(st.just("delete_user"), st.fixed_dictionaries({"user_id": IDS})),
    st.tuples(st.just("delete_item"), st.fixed_dictionaries({"item_id": IDS})),
    st.tuples(st.just("delete_events"), st.fixed_dictionaries({"item_id": IDS})),
    st.tuples(st.just("end_feed"), st.just({})),
)


def upsert(*items):
    return "upsert_items", {"items": items}


def record(*events):
    return "record_events", {"events": events}


@settings(max_examples=100)
@given(st.lists(CALLS, min_size=3, max_size=12))
@example([upsert(Item("a", numbers={f"{p}{n}": n for n in range(100)})) for p in "xyz"])
@example([upsert(Item("NA")), record(Event("u", "NA")), ("delete_item", {"item_id": "NA"})])
@example([record(*(Event("u", "a", kind) for kind in [*map(str, range(256)), "buy", "cart"]))])
@example([record(Event("u", "a", time=5, event_id="1"), Event("u", "a", time=5, event_id="2"))])
@example([record(Event("u", "a", time=5), Event("u", "a", time=5, event_id="2"))])
def test_any_state_that_calls_can_reach_is_restored(new_store, tmp_path, made):
    file = tmp_path / f"{uuid.uuid4().hex}.gz"
    with served(new_store()) as old, served(new_store()) as new:
        for name, arguments in made:
            try:
                getattr(old, name)(**arguments)
            except TiderankError as error:
                assert error.code in ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "NOT_FOUND")
        backups.write(old, file)
        for may_merge in (False, True):
            backups.restore(new, file, may_merge)
            assert state(new) == state(old)
        assert new.status().has_feed == old.status().has_feed
        assert new.recommend("newcomer", 100).item_ids == old.recommend("newcomer", 100).item_ids


def test_a_backup_restores_to_the_same_state_and_a_damaged_one_to_none(untrained, empty, tmp_path):
    old, file = untrained.client, tmp_path / "backup.gz"
    old.upsert_items([Item("a", "Tent", ["x"], numbers={"price": 0.1}), Item("gone", deleted=True)])
    old.record_events([*for_client(visits([(0, 0), (1, 1)], 300)), Event("cookie", "gone", "Like")])
    old.merge_user(visitor_id="cookie", user_id="u1")
    assert (
        "1,801 events and 1 merged"
        in tiderank("backup", file, "--server", untrained.address).stdout
    )

    newer = gzip.compress(gzip.decompress(file.read_bytes()).replace(b'"format":2', b'"format":3'))
    for content, cause in [
        (file.read_bytes()[:-20], "not a whole backup"),
        (newer, "Upgrade Tiderank"),
    ]:
        (other := tmp_path / "other.gz").write_bytes(content)
        assert cause in tiderank("restore", other, "--server", empty.address).stderr
    assert empty.client.status().items == 0
    assert tiderank("restore", file, "--server", empty.address).returncode == 0
    assert "not empty" in tiderank("restore", file, "--server", empty.address).stderr
    assert tiderank("restore", file, "--merge", "--server", empty.address).returncode == 0
    assert state(empty.client) == state(old)


def test_a_merge_during_a_backup_hides_no_event_from_it(empty, tmp_path, monkeypatch):
    client = empty.client
    client.record_events(Event(f"cookie-{n % 200}", str(n)) for n in range(6000))  # Two pages.
    pages = client.list_columns()

    def with_merges():
        yield (first := next(own for own in pages if own))
        for n in range(200):
            client.merge_user(visitor_id=f"cookie-{n}", user_id=first.user_ids[0])
        yield from pages

    monkeypatch.setattr(client, "list_columns", with_merges)
    backups.write(client, tmp_path / "backup.gz")
    lines = map(json.loads, gzip.decompress((tmp_path / "backup.gz").read_bytes()).splitlines())
    items = [fields["item_ids"] for kind, fields in lines if kind == "events"]
    assert 0 < len(items[0]) < len({*chain(*items)}) == 6000


def test_a_backup_begun_during_a_long_visitors_merge_holds_every_event(new_store, tmp_path):
    store, file = new_store(), tmp_path / "backup.gz"
    with served(new_store(store.connection.prefix)) as old, served(new_store()) as new:
        old.record_events([Event("ann", "a"), *(Event("cookie", "b") for _ in range(20_000))])
        with crashing_after(store, 20):
            store.merges.merge("cookie", "ann")
        assert 20_001 < store.totals().by_type.total() < 40_001  # Some are in both places.
        assert backups.write(old, file)["event"] == 20_001
        backups.restore(new, file, may_merge=False)
        assert len(new.history("cookie")) == new.status().events == 20_001
