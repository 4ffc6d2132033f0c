from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.core.catalogue import Item
from tiderank.store.connection import StoreReplacedError
from tiderank.store.deletions import Selection
from tiderank.store.histories import NewEvent
from tiderank.store.items import MAX_STORED_NUMBERS, OtherLength
from tiderank.store.type_registry import MAX_TYPES

text = st.text(max_size=5)
changes = st.fixed_dictionaries(
    {"item_id": st.sampled_from(["7", "007", "1e3", '"\\\0😀'])},
    optional={"title": text, "tags": st.lists(text, max_size=2), "hidden": st.booleans()},
)


@given(st.lists(st.lists(changes, max_size=4), max_size=5))
def test_a_follower_of_the_log_sees_the_merged_items(new_store, batches):
    items, merged, followed, version = new_store().items, {}, {}, 0
    for batch in batches:
        for change in batch:
            merged.setdefault(change["item_id"], {}).update(change)
        numbers = items.upsert([change | {"upserted": True} for change in batch])
        assert numbers == [list(merged).index(c["item_id"]) for c in batch]
        for changed_at, item in items.changes(version):
            followed[item.number], version = item, changed_at
    assert followed == {
        number: Item(number, **fields | {"tags": tuple(fields.get("tags", ()))})
        for number, fields in enumerate(merged.values())
    }
    items.upsert(list(merged.values()))
    assert items.version(0) == version, "unchanged items are a no-op"


def test_a_long_log_is_read_whole(store):
    store.items.upsert([{"item_id": str(n)} for n in range(4500)])
    assert [item.number for _, item in store.items.changes(0)] == list(range(4500))


def test_a_catalogue_that_went_back_in_time_is_noticed(store):
    store.items.upsert([{"item_id": "a"}])
    with pytest.raises(StoreReplacedError):
        store.items.version(at_least=2)


def test_an_item_gathers_numbers_up_to_a_limit_which_a_backup_may_pass(store):
    def change(*names, **more):
        return {"item_id": "a", "numbers": dict.fromkeys(map(str, names), 1.0) | more}

    assert store.items.upsert([change(*range(MAX_STORED_NUMBERS)), change("x")]) == [0, None]
    assert store.items.upsert([change("x", **{"0": None})]) == [0]
    assert store.items.upsert([change("y")], is_limited=False) == [0]
    assert store.items.upsert([change("y", x=2.0)]) == [0]
    ((_, item),) = store.items.changes(0)
    assert (len(item.numbers), item.numbers["x"]) == (MAX_STORED_NUMBERS + 1, 2)


def test_junk_types_crowd_out_no_usual_one_and_make_room_once_deleted(new_store, name):
    store, other = new_store(name), new_store(name)
    junk = store.types.numbers(f"type-{n}" for n in range(MAX_TYPES + 1))
    assert len(junk) == MAX_TYPES
    store.histories.record(NewEvent("bot", 0, number, 1) for number in junk.values())
    usual = ["purchase", "add_to_cart", "type-0"]
    assert [*other.types.numbers([*usual, "new"])] == usual
    store.deletions.delete_of_user("bot", Selection(type=junk["type-7"]))
    assert other.types.numbers(["new", "newer"]).keys() == {"new"}
    assert other.types.numbers(["type-0"]) == {"type-0": junk["type-0"]}


def vector(*values):
    return np.array(values, "<f4").tobytes()


def test_content_reaches_only_those_who_ask_and_a_resent_feed_changes_nothing(store):
    item = {"item_id": "a", "upserted": True, "description": "=é\0", "embedding": vector(1, 2)}
    store.items.upsert([item], now=5.5)
    store.items.upsert([item, {"item_id": "a"}], now=9.0)
    assert [*store.items.changes(0)] == [(1, Item(0, "a", added_at=5.5))]
    whole = Item(0, "a", added_at=5.5, description="=é\0", embedding=vector(1, 2))
    assert [*store.items.changes(0, with_content=True)] == [(1, whole)]
    changes = {"embedding": vector(1, 3)}, {"description": ""}, {"added_at": 0}, {"embedding": b""}
    for version, change in enumerate(changes, 1):
        store.items.upsert([{"item_id": "a"} | change] * 2, now=9.0)
        whole = replace(whole, **change)
        assert [*store.items.changes(version, with_content=True)] == [(version + 1, whole)]


def test_of_workers_that_race_with_different_lengths_one_wins(new_store, name):
    def send(length):
        embedding = vector(*[1] * length)
        changes = [{"item_id": f"{length}-{n}", "embedding": embedding} for n in range(500)]
        return new_store(name).items.upsert(changes)

    with ThreadPoolExecutor() as pool:
        outcomes = [outcome for own in pool.map(send, [1000, 1001, 1002]) for outcome in own]
    stored = [len(item.embedding) // 4 for _, item in new_store(name).items.changes(0, True)]
    assert stored == [stored[0]] * 500
    assert outcomes.count(OtherLength(stored[0])) == 1000
