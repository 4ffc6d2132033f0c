"""The calls on items, users and pages, which need no model."""

import http.client
import json
import queue
import time
from datetime import timedelta

import pytest
from harness import eventually

from tiderank.client import Boost, Diversity, Event, Filter, Item, Range, Seen, TiderankError
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.server.transport.grpc_front import MAX_STREAMS


@pytest.fixture
def client(untrained):
    return untrained.client


def every_list(client, item_ids, user_id="someone"):
    """What each call that ranks gives of these items."""
    these = Filter(only_item_ids=item_ids)
    replies = [
        client.recommend(user_id, filter=these),
        *client.batch_recommend([user_id], filter=these),
        client.similar_items("something", user_id=user_id, filter=these),
        client.trending(user_id=user_id, filter=these),
        client.rank_items(user_id, item_ids),
    ]
    return [sorted(reply.item_ids) for reply in replies]


@pytest.mark.parametrize(
    ("removal", "rule", "undoing"),
    [
        ({"hidden": True}, "hidden", {"hidden": False}),
        ({"missing": True}, "missing", {"hidden": False}),
        ({"deleted": True}, "deleted", {}),
        ({"available_from": time.time() + 3600}, "available_from", {"available_from": 0}),
        (
            {"available_until": time.time()},
            "available_until",
            {"available_until": time.time() + 3600},
        ),
    ],
)
def test_a_removed_item_is_gone_from_every_call_at_once(client, name, removal, rule, undoing):
    client.upsert_items([Item(name)])
    assert every_list(client, [name]) == [[name]] * 5
    client.upsert_items([Item(name, **removal)])
    client.record_events([Event("somebody-else", name)])
    assert every_list(client, [name]) == [[]] * 5
    assert client.explain("someone", name).removed_by == rule
    client.upsert_items([Item(name, **undoing)])
    assert every_list(client, [name]) == [[name]] * 5


def test_a_window_opens_and_closes_with_no_write(client, name):
    soon = time.time() + 1
    client.upsert_items(
        [
            Item(f"{name}-a", tags=[name], available_until=soon),
            Item(f"{name}-b", tags=[name], available_from=soon),
        ]
    )
    time.sleep(max(soon - time.time(), 0))
    assert client.recommend("u", filter=Filter([name])).item_ids == [f"{name}-b"]


@pytest.mark.parametrize("event_type", ["view", "dislike"])
def test_what_a_user_did_holds_for_every_call_at_once(client, name, event_type):
    other = f"{name}-other"
    client.upsert_items([Item(name), Item(other)])
    client.record_events([Event(name, name, event_type)])
    assert every_list(client, [name, other], name) == [*[[other]] * 4, [name, other]]
    assert (
        client.explain(name, name).removed_by == {"view": "seen", "dislike": "disliked"}[event_type]
    )


def test_an_item_is_read_back_as_its_upserts_left_it_and_a_deletion_forgets_it(client, name):
    numbers = {"price": 0.1 + 0.2, "stock": 0, "#": -1e300}
    client.upsert_items(
        [Item(name, "Tent", ["b", "a"], numbers=numbers | {"old": 1}, available_until=4e9 + 0.25)]
    )
    client.upsert_items([Item(name, numbers={"old": None, "size": 2})])
    assert client.get_item(name) == Item(
        name, "Tent", ["a", "b"], False, numbers | {"size": 2}, 0, 4e9 + 0.25, False
    )
    before = client.status().items
    for _ in "12":
        client.delete_item(name)
    assert client.status().items == before - 1
    for item_id in (name, "never-sent"):
        with pytest.raises(TiderankError) as failure:
            client.get_item(item_id)
        assert failure.value.code == "NOT_FOUND"
    client.upsert_items([Item(name)])
    assert client.get_item(name) == Item(name, "", [], False, {}, 0, 0, False)


def test_ranges_boosts_caps_and_attributes(client, name):
    prices = {"a": 5, "b": 20, "c": 20.01, "d": None, "e": 10}
    client.upsert_items(
        Item(name + i, tags=[name, f"brand:{i in 'ab'}"], numbers={"price": p})
        for i, p in prices.items()
    )
    cheap = Filter([name], ranges=[Range("price", max=20)])
    boosts = [Boost(2, item_id=f"{name}b"), Boost(1, tag="brand:True")]
    reply = client.recommend("u", filter=cheap, boosts=boosts, include_attributes=True)
    assert [(i.item_id[-1], i.score, i.numbers["price"]) for i in reply.items] == [
        ("b", 3, 20),
        ("a", 1, 5),
        ("e", 0, 10),
    ]
    assert set(reply.items[0].tags) == {name, "brand:True"}
    capped = client.recommend("u", filter=cheap, boosts=boosts, diversity=Diversity(1, "brand:"))
    assert [item_id[-1] for item_id in capped.item_ids] == ["b", "e", "a"]
    assert capped.items[0].tags == []
    assert client.explain("u", f"{name}c", filter=cheap).removed_by == "filter.ranges"


def test_groceries_come_back_and_read_articles_do_not(client, name):
    ago = {"bought": 40, "just-bought": 1, "viewed": 1}
    client.record_events(
        Event(name, name + i, "View" if i == "viewed" else "Purchase", time.time() - days * 86_400)
        for i, days in ago.items()
    )

    def listed(**options):
        reply = client.recommend(
            name, filter=Filter(only_item_ids=[name + i for i in ago]), **options
        )
        return {item_id.removeprefix(name) for item_id in reply.item_ids}

    assert listed() == set()
    assert listed(seen=[Seen("purchase")]) == {"viewed"}
    assert listed(seen=[Seen("PURCHASE", timedelta(days=30))]) == {"viewed", "bought"}
    assert listed(include_seen=True) == set(ago)


def test_rank_items_returns_what_it_is_given_with_dislikes_and_strangers_last(client, name):
    disliked, seen, fresh, stranger = (name + suffix for suffix in "abcd")
    client.record_events(
        [Event(name, disliked, "dislike"), Event(name, seen), Event("other", fresh)]
    )
    given = [stranger, disliked, seen, fresh, seen]
    reply = client.rank_items(
        name, given, boosts=[Boost(1, item_id=fresh), Boost(9, item_id=disliked)]
    )
    assert reply.item_ids == [fresh, seen, disliked, stranger]
    assert client.rank_items(name, [stranger]).item_ids == [stranger]
    assert client.rank_items(name, []).item_ids == []


def test_a_history_is_paged_newest_first_while_events_arrive(untrained, client, name):
    client.record_events(Event(name, f"item-{n}", "Cart", 100 + n // 4) for n in range(10))
    assert client.history(name, 1) == [Event(name, "item-9", "cart", 102)]
    token, found = "", []
    for turn in range(4):
        _, page = untrained.http(
            "/v1/users/history", {"user_id": name, "page_size": 3, "page_token": token}
        )
        found += [event["item_id"] for event in page["events"]]
        token = page["next_page_token"]
        client.record_events([Event(name, f"later-{turn}")])
    assert (found, token, page["total"]) == ([f"item-{n}" for n in reversed(range(10))], "", 13)


def test_a_visitor_becomes_the_user_for_late_events_and_for_deletion(client, name):
    cookie, items = f"{name}-cookie", [name + suffix for suffix in "abc"]
    client.record_events([early := Event(cookie, items[0], time=1), Event(name, items[1])])
    client.merge_user(visitor_id=cookie, user_id=name)
    assert client.record_events([early, Event(cookie, items[2])]).duplicates == 1
    for either in (name, cookie):
        assert [(e.user_id, e.item_id) for e in client.history(either)] == [
            (name, i) for i in items[::-1]
        ]
        assert client.recommend(either, filter=Filter(only_item_ids=items)).items == []
    with pytest.raises(TiderankError, match="belongs to another user") as failure:
        client.merge_user(visitor_id=cookie, user_id="somebody-else")
    assert failure.value.code == "FAILED_PRECONDITION"

    before = client.status()
    client.delete_user(cookie)
    assert client.history(name) == client.history(cookie) == []
    assert len(client.recommend(name, filter=Filter(only_item_ids=items)).items) == 3
    assert (client.status().events, client.status().users) == (before.events - 3, before.users - 1)
    assert name not in {event.user_id for event in client.list_events()}


def test_a_stream_acknowledges_each_batch_while_it_stays_open(client, name):
    batches = queue.SimpleQueue()
    replies = client.stream_events(iter(batches.get, None))
    for turn in range(3):
        batches.put(
            [Event(name, f"item-{turn}", time=5), Event(name, "item-0", time=5), Event(name, "")]
        )
        written = next(replies)
        assert (written.accepted, written.duplicates, written.rejected[0].index) == (1, 1, 2)
        assert len(client.history(name)) == turn + 1
    batches.put(None)
    assert list(replies) == []
    with pytest.raises(ZeroDivisionError):
        list(client.stream_events([] * (1 // n) for n in (1, 0)))


def test_open_streams_are_limited_and_starve_no_other_call(client):
    def opened():
        (batches := queue.SimpleQueue()).put([])
        next(replies := client.stream_events(iter(batches.get, None)))
        return batches, replies

    def can_open():
        try:
            return list(client.stream_events([[]]))
        except TiderankError as error:
            assert error.code == "RESOURCE_EXHAUSTED"

    streams = [opened() for _ in range(MAX_STREAMS)]
    assert not can_open()
    assert client.status().training_state == "stopped"
    for batches, replies in streams:
        replies.close()
        batches.put(None)
    eventually(can_open, "a stream is free")


def test_over_http_a_stream_is_one_event_on_each_line(untrained, name):
    lines = [json.dumps({"user_id": name, "item_id": n, "time": 5}) for n in range(1500)]
    lines[1200:1200] = ["", "{broken", '{"user_id": "u"}']
    body = "\r\n".join(lines).encode()
    connection = http.client.HTTPConnection(untrained.url.removeprefix("http://"))
    connection.request(
        "POST", "/v1/events/stream", (body[n : n + 999] for n in range(0, len(body), 999))
    )
    reply = json.load(connection.getresponse())
    connection.close()
    assert (reply["accepted"], [r["index"] for r in reply["rejected"]]) == (1500, [1201, 1202])
    assert untrained.http("/v1/events/stream", body)[1]["duplicates"] == 1500
    for hopeless, cause in [
        (b"x\n" * 5000, "bad lines"),
        (b" " * (4 * 2**20 + 1), "a line of over"),
    ]:
        status, reply = untrained.http("/v1/events/stream", hopeless)
        assert (status, cause in reply["message"]) == (400, True)


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("recommend", {"page_token": "bm9uc2Vuc2U="}, "page_token"),
        ("recommend", {"page_token": "é"}, "page_token"),
        ("recommend", {"explore_share": "NaN"}, "explore_share"),
        ("recommend", {"diversity": {}}, "diversity.max_per_tag"),
        ("recommend", {"boosts": [{"amount": 1}]}, "boosts[0]"),
        ("recommend", {"boosts": [{"tag": "a", "amount": "Infinity"}]}, "boosts[0].amount"),
        ("recommend", {"boosts": {"tag": "a"}}, "boosts"),
        ("recommend", {"seen": [{"within": 0}]}, "within"),
        ("recommend", {"seen": [{}], "include_seen": True}, "seen"),
        (
            "recommend",
            {"filter": {"ranges": [{"name": "p", "min": 2, "max": 1}]}},
            "filter.ranges[0]",
        ),
        (
            "recommend/batch",
            {"requests": [{"user_id": 1}, {"user_id": 1, "k": 0}]},
            "requests[1].k",
        ),
        ("recommend/batch", {"requests": [{"user_id": 1, "k": 1000}] * 101}, "requests"),
        ("similar", {}, "item_id"),
        ("trending", {"half_life": "-5s"}, "half_life"),
        ("rank", {"item_ids": ["a"] * 1001}, "item_ids"),
        ("explain", {}, "item_id"),
        ("users/history", {"page_size": 1001}, "page_size"),
        ("users/merge", {}, "visitor_id"),
        ("users/delete", {"user_id": ""}, "user_id"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(untrained, path, body, named):
    status, reply = untrained.http(
        f"/v1/{path}", body if "requests" in body else {"user_id": "u"} | body
    )
    assert (status, reply["message"].split()[0]) == (400, named)


def test_the_openapi_document_has_every_call_at_a_path_that_answers(untrained):
    _, document = untrained.http("/openapi.json")
    operations = {
        path: operation
        for path, methods in document["paths"].items()
        for operation in methods.values()
    }
    assert {o["operationId"] for o in operations.values()} == set(
        pb.DESCRIPTOR.services_by_name["Recommender"].methods_by_name
    )
    schemas = document["components"]["schemas"]
    assert schemas["Event"]["properties"]["user_id"]["description"] == "Who acted."
    for path, operation in operations.items():
        status, reply = untrained.http(path, {} if "requestBody" in operation else None)
        schema = operation["responses"]["200" if status == 200 else "default"]["content"][
            "application/json"
        ]["schema"]
        assert status in (200, 400, 404)
        fields = set(schemas[schema["$ref"].rpartition("/")[2]]["properties"])
        assert set(reply) == fields - {"columns"}
    assert "columns" in untrained.http("/v1/events/list", {"as_columns": True})[1]
