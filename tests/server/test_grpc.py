import time
from queue import SimpleQueue

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tiderank.client import Event, EventType, Filter, Item, TiderankError
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub
from tiderank.server.transport.grpc_front import MAX_CALLS

TOO_LONG = "é" * 129


@pytest.fixture
def channel(untrained):
    with grpc.insecure_channel(untrained.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return RecommenderStub(channel)


def test_health_and_reflection(channel):
    check = health_pb2.HealthCheckRequest(service="tiderank.v1.Recommender")
    assert health_pb2_grpc.HealthStub(channel).Check(check).status == 1
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert "tiderank.v1.Recommender" in reflected.get_services()
    (service,) = reflected.FindFileContainingSymbol("tiderank.v1.Recommender").service
    assert "Recommend" in [method.name for method in service.method]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("user_id", ""),
        ("user_id", TOO_LONG),
        ("item_id", ""),
        ("item_id", TOO_LONG),
        ("type", "t" * 65),
        ("event_id", TOO_LONG),
        ("time", {"seconds": int(time.time()) + 86_400}),
        ("time", {"seconds": 2**62}),
        ("time", {"seconds": -1}),
        ("time", {"seconds": 5, "nanos": -1}),
    ],
)
def test_a_bad_event_is_named_and_its_neighbours_are_kept(stub, name, field, value):
    good = {"user_id": name, "item_id": "é" * 128}
    reply = stub.RecordEvents(pb.RecordEventsRequest(events=[good, good | {field: value}, good]))
    assert (reply.accepted, reply.duplicates) == (2, 0)
    assert [(r.index, r.reason.split()[0]) for r in reply.rejected] == [(1, field)]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"item_id": ""}, "item_id"),
        ({"title": "t" * 1025}, "title"),
        ({"tags": ["a", ""]}, "tags[1]"),
        ({"tags": ["a"] * 101}, "tags"),
        ({"tags": ["a"], "clear_tags": True}, "clear_tags"),
    ],
)
def test_a_bad_item_is_named_and_its_neighbours_are_kept(stub, name, fields, named):
    items = [{"item_id": name} | fields, {"item_id": name}]
    reply = stub.UpsertItems(pb.UpsertItemsRequest(items=items))
    assert reply.accepted == 1
    assert [(r.index, r.reason.split()[0]) for r in reply.rejected] == [(0, named)]


@pytest.mark.parametrize(
    ("method", "fields", "named"),
    [
        ("Recommend", {}, "user_id"),
        ("Recommend", {"user_id": TOO_LONG}, "user_id"),
        *(("Recommend", {"user_id": "u", "k": k}, "k") for k in (-1, 0, 1001)),
        ("Recommend", {"recent_item_ids": ["a", ""]}, "recent_item_ids[1]"),
        ("Recommend", {"recent_item_ids": ["a"] * 1001}, "recent_item_ids"),
        ("Recommend", {"user_id": "u", "filter": {"no_tags": ["a"] * 101}}, "filter.no_tags"),
        ("RecordEvents", {"events": [{"user_id": "u", "item_id": "i"}] * 1001}, "events"),
        ("UpsertItems", {"items": [{"item_id": "i"}] * 1001}, "items"),
        ("GetStatus", {"mark": "1.2"}, "mark"),
    ],
)
def test_a_bad_request_is_an_invalid_argument(stub, method, fields, named):
    with pytest.raises(grpc.RpcError) as failure:
        getattr(stub, method)(getattr(pb, f"{method}Request")(**fields))
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert failure.value.details().split()[0] == named


def test_what_counts_as_a_duplicate(stub, name):
    def accepted(**fields):
        event = {"user_id": name, "item_id": "a"} | fields
        return stub.RecordEvents(pb.RecordEventsRequest(events=[event])).accepted

    assert [accepted(), accepted()] == [1, 1]
    assert [accepted(event_id="e"), accepted(event_id="e", type="view")] == [1, 0]
    assert [accepted(event_id="e", type="cart"), accepted(event_id="e", item_id="b")] == [1, 1]
    assert [accepted(time={"seconds": 9}), accepted(time={"seconds": 9})] == [1, 0]


def test_an_upsert_keeps_the_fields_it_is_not_given(untrained, name):
    client = untrained.client

    def titles_after(item):
        client.upsert_items([item])
        return [i.title for i in client.recommend("u", filter=Filter(all_tags=[name])).items]

    assert titles_after(Item(name, "Old", [name], hidden=True)) == []
    assert titles_after(Item(name, "New")) == []
    assert titles_after(Item(name, hidden=False)) == ["New"]
    assert titles_after(Item(name, tags=[])) == []


def test_every_event_but_an_impression_makes_an_item_seen(untrained, name):
    client, types = untrained.client, ["view", "dislike", "impression", "made-up"]
    client.record_events(Event(name, f"{name}-{t}", t) for t in types)
    these = Filter(only_item_ids=[f"{name}-{t}" for t in types])
    assert client.recommend(name, filter=these).item_ids == [f"{name}-impression"]
    with_seen = client.recommend(name, filter=these, include_seen=True).item_ids
    assert set(with_seen) == {f"{name}-{t}" for t in types if t != "dislike"}
    assert client.status().event_types["made-up"] == EventType(1, 1, "as a view")


def test_ids_are_opaque_text(untrained, name):
    client, ids = untrained.client, ["7", "007", "7.0", "a", "A", " a", "{x}*\0\n", "😀"]
    client.upsert_items(Item(item_id, tags=[name]) for item_id in ids)
    client.record_events(Event(item_id, item_id) for item_id in ids)
    for user_id in ids:
        listed = client.recommend(user_id, filter=Filter(any_tags=[name])).item_ids
        assert set(listed) == set(ids) - {user_id}


def test_the_client_reports_the_code_and_the_reason(untrained):
    with pytest.raises(TiderankError, match="k is 0") as failure:
        untrained.client.recommend("u", 0)
    assert failure.value.code == "INVALID_ARGUMENT"


@pytest.mark.parametrize("ending", ["no request", "cancelled", "hasty", "bad", "large", "sound"])
def test_a_list_call_frees_its_place_however_it_ends(channel, stub, ending):
    recommend = channel.stream_unary("/tiderank.v1.Recommender/Recommend")
    large = {"filter": {"exclude_item_ids": [f"{n:0200}" for n in range(50)]}}
    request = pb.RecommendRequest(user_id="u", **large if ending == "large" else {})
    wires = {"no request": [], "bad": [b"\xff"]}.get(ending, [request.SerializeToString()])
    codes = {"no request": "UNIMPLEMENTED", "bad": "INVALID_ARGUMENT"}
    for _ in range(2 * MAX_CALLS):
        held = SimpleQueue()
        call = recommend.future(iter(held.get, None) if ending == "cancelled" else iter(wires))
        if ending in ("cancelled", "hasty"):
            call.cancel()
            held.put(None)
            stub.Trending(pb.TrendingRequest())
        else:
            assert call.code().name == codes.get(ending, "OK")
    assert stub.Recommend(request).recommendation_id
