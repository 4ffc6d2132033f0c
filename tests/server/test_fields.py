"""An event's value and context, and an item's embedding, description and time of arrival."""

import time
from dataclasses import replace
from datetime import timedelta

import grpc
import numpy as np
import pytest
from stored import served

from tiderank.cli import backups
from tiderank.client import Event, Filter, Item, TiderankError
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub
from tiderank.runtime.reporting import UserError

DAY = 86_400


@pytest.fixture
def client(store):
    with served(store) as client:
        yield client


def faults(written):
    return [(rejection.index, rejection.reason.split()[0]) for rejection in written.rejected]


def test_a_value_and_a_context_come_back_after_a_merge(client):
    events = [
        Event("cookie", "a", "purchase", 1, "", "r-1", 0.1 + 0.2, ["z:é😀", 'a:"\\\0']),
        Event("cookie", "b", "refund", 2, value=-1e300),
        Event("ann", "c", time=3, value=0),
        Event("ann", "d", time=4),
    ]
    client.record_events(events)
    client.merge_user(visitor_id="cookie", user_id="ann")
    expected = [replace(event, user_id="ann") for event in events]
    assert client.history("ann")[::-1] == [*client.list_events()] == expected


def test_a_bad_value_or_context_costs_only_its_event(client):
    fields = [
        {"value": float("nan")},
        {"value": float("-inf")},
        {"context": ["x" * 256] * 20},
        {"context": ["x"] * 21},
        {"context": ["x", ""]},
        {"context": ["é" * 129]},
    ]
    written = client.record_events(Event("u", "a", **own) for own in fields)
    assert faults(written) == [
        (0, "value"),
        (1, "value"),
        (3, "context"),
        (4, "context[1]"),
        (5, "context[0]"),
    ]
    assert written.accepted == len(client.history("u")) == 1
    with pytest.raises(TypeError, match="context"):
        Event("u", "a", context="country:de")


def test_content_is_kept_until_it_is_replaced_removed_or_deleted(client):
    def content():
        item = client.get_item("a")
        assert [vars(item)] == [*map(vars, client.list_items())]
        return item.embedding, item.description

    text = "é" * 4096
    client.upsert_items([Item("a", embedding=np.array([0.5, -2], np.float32), description=text)])
    client.upsert_items([Item("a", "Tent")])
    assert content() == ([0.5, -2], text)
    client.upsert_items([Item("a", embedding=[])])
    assert content() == (None, text)
    client.upsert_items([Item("a", embedding=[1], description="")])
    assert content() == ([1], None)
    client.upsert_items([Item("a", description="x"), Item("a", deleted=True), Item("a")])
    assert content() == (None, None)


def test_bad_content_costs_only_its_item(client):
    embeddings = [0, 0], [1, float("nan")], [1, 1e39], [1] * 4097, [1, 2], [1, 2, 3], [3, 4]
    items = [Item(str(n), "Tent", embedding=own) for n, own in enumerate(embeddings)]
    written = client.upsert_items(
        [*items, Item("7", description="x" * 8193), Item("8", added_at=-1)]
    )
    assert faults(written) == [
        *((n, "embedding") for n in (0, 1, 2, 3, 5)),
        (7, "description"),
        (8, "added_at"),
    ]
    assert "has 3 numbers, and the stored ones have 2" in written.rejected[4].reason
    assert [item.item_id for item in client.list_items()] == ["4", "6"]


def test_the_length_changes_once_no_other_item_has_an_embedding(client):
    client.upsert_items(Item(item_id, embedding=[1, 2]) for item_id in "abc")
    longer = Item("a", embedding=[1, 2, 3])
    client.delete_item("b")
    assert client.upsert_items([longer]).rejected
    with pytest.raises(TiderankError, match=r"items\[0\].embedding has 3"):
        client.restore(items=[longer])
    assert not client.upsert_items([Item("c", embedding=[]), longer]).rejected
    assert client.upsert_items([Item("c", embedding=[1, 2])]).rejected


def test_a_backup_that_no_server_would_take_is_not_written(client, tmp_path, monkeypatch):
    items = [Item("a", embedding=[1]), Item("b", embedding=[1, 2])]
    monkeypatch.setattr(client, "list_items", lambda: items)
    with pytest.raises(UserError, match="changed their length"):
        backups.write(client, tmp_path / "backup.gz")


def test_pages_of_large_entries_fit_the_default_limit_of_grpc(empty):
    def lengths(method, request, field):
        while True:
            yield len(getattr(reply := method(request), field))
            if not reply.next_page_token:
                return
            request.page_token = reply.next_page_token

    empty.client.upsert_items(
        Item(str(n), embedding=[1] * 4096, description="x" * 8192) for n in range(200)
    )
    empty.client.record_events(Event("u", "0", context=["x" * 256] * 20) for _ in range(900))
    with grpc.insecure_channel(empty.address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = RecommenderStub(channel)
        assert sum(lengths(stub.ListItems, pb.ListItemsRequest(), "items")) == 200
        assert sum(lengths(stub.ListEvents, pb.ListEventsRequest(), "events")) == 900


def test_an_item_is_added_once_and_new_arrivals_are_listed(client):
    def added():
        return {item.item_id: item.added_at for item in client.list_items()}

    def new(within):
        return set(client.trending(filter=Filter(added_within=within)).item_ids)

    began = time.time()
    client.record_events([Event("u", "viewed")])
    client.restore(items=[Item("restored")])
    feed = [
        *map(Item, ["a", "b", "viewed", "restored"]),
        Item("old", added_at=began - 9 * DAY),
        Item("launched", added_at=began - 9 * DAY, available_from=began - DAY),
    ]
    client.upsert_items(feed)
    first, mark = added(), client.status().mark
    assert 0 == first["restored"] < began < first["viewed"] < first["a"] == first["b"] < time.time()
    client.upsert_items(feed)
    assert client.status().mark == mark
    client.upsert_items([Item("a", deleted=True), Item("a")])
    assert added() == first
    assert new(3600) == {"a", "b", "viewed"}
    assert new(timedelta(days=2)) == {"a", "b", "viewed", "launched"}
    assert new(timedelta(days=36_500)) == first.keys() - {"restored"}
    assert (
        client.explain("u", "old", filter=Filter(added_within=DAY)).removed_by
        == "filter.added_within"
    )
    with pytest.raises(TiderankError, match=r"filter\.added_within must be longer"):
        new(0)


def test_over_http(empty):
    def rejected(noun, common, entries):
        _, reply = empty.http(f"/v1/{noun}", {noun: [common | own for own in entries]})
        return [(entry["index"], entry["reason"].split()[0]) for entry in reply["rejected"]]

    good = {"value": 9.5, "context": ["country:de"]}
    bad = {"value": "NaN"}, {"value": float("inf")}, {"value": "a lot"}, {"context": "de"}
    assert rejected("events", {"user_id": 1, "item_id": 2}, [*bad, good]) == [
        *enumerate(next(iter(own)) for own in bad)
    ]
    (event,) = empty.http("/v1/users/history", {"user_id": 1})[1]["events"]
    assert event | good == event

    good = {"embedding": [0.1, 2], "description": "Dry", "added_at": "2024-01-31T00:00:00Z"}
    bad = [{"embedding": own} for own in ([1, 10**400], [1, 1e39], [1, None], [1, "x"], [[1]], 1)]
    assert rejected("items", {"item_id": 2}, [*bad, good]) == [(n, "embedding") for n in range(6)]
    _, item = empty.http("/v1/items/get", {"item_id": 2})
    assert item | good == item
    assert not rejected("items", item, [{}, {"embedding": []}])
    assert empty.http("/v1/items/get", {"item_id": 2})[1] == item | {"embedding": []}
    _, reply = empty.http("/v1/trending", {"filter": {"added_within": 3600}})
    assert reply["items"] == []
