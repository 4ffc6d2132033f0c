import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.ranking.catalogue import Item
from tiderank.store.connection import StoreReplacedError
from tiderank.store.event_types import MAX_TYPES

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
        assert items.upsert(batch) == [list(merged).index(c["item_id"]) for c in batch]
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


def test_invented_types_cannot_crowd_out_the_usual_ones(new_store, name):
    types = new_store(name).types
    numbers = [types.number(f"type-{n}") for n in range(MAX_TYPES)]
    assert numbers[0] is not None and numbers[-1] is None
    other = new_store(name).types
    assert other.names(0)[other.number("purchase")] == "purchase"
    assert other.number("type-0") == numbers[0]
