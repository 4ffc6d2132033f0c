"""/v1/batch, with Segment's own library and with what the other libraries send."""

import base64
import contextlib
import gzip
import json
import socket
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from harness import Server, eventually, free_port, redis_server
from hypothesis import given
from hypothesis import strategies as st
from segment import analytics

from tiderank.client import Client
from tiderank.server.handlers.validation import MAX_REQUEST_BYTES
from tiderank.server.transport.http_front import MAX_CALLS, MAX_UNADMITTED

READ_KEY, WRITE_KEY = "read-0123456789abcdef", "write:0123456789abcdef="
NOTHING = {
    "success": True,
    "accepted": 0,
    "duplicates": 0,
    "merged": 0,
    "passed_over": {"other_type": 0, "other_event": 0, "no_product": 0},
    "rejected": [],
}


@pytest.fixture(scope="module")
def guarded(redis_url, tmp_path_factory):
    flags = "--role", "server", "--redis-url", redis_url, "--key-prefix", uuid.uuid4().hex
    keys = "--read-key", READ_KEY, "--write-key", WRITE_KEY
    weights = "--event-weights", "product_shared=2"
    with Server(tmp_path_factory.mktemp("guarded"), *flags, *keys, *weights) as server:
        server.client = Client(server.address, api_key=READ_KEY)
        yield server


@pytest.fixture
def library(monkeypatch):
    """Segment's client, which can reach nothing but the given server on loopback."""
    monkeypatch.setattr(analytics.request._session, "trust_env", False)  # No proxy, no .netrc.
    with contextlib.ExitStack() as stack:

        def connect(server, **options):
            assert urlsplit(server.url).hostname == "127.0.0.1"
            client = analytics.Client(WRITE_KEY, host=server.url, **options)
            stack.callback(client.join)
            return client

        yield connect


def track(user, event="Product Viewed", **properties):
    ids = {"userId": user, "messageId": uuid.uuid4().hex}
    return {"type": "track", "event": event, "properties": properties or {"product_id": "a"}} | ids


def send(server, *messages):
    status, reply = server.http("/v1/batch", {"batch": messages})
    assert status == 200, reply
    return reply


def history(server, user):
    return sorted((e.type, e.item_id, e.value or 0) for e in server.client.history(user))


def basic(key):
    return {"authorization": "Basic " + base64.b64encode(f"{key}:".encode()).decode()}


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_visit_through_segments_library(guarded, library, name, is_zipped):
    errors, visitor, then = [], f"cookie-{name}", datetime(2024, 5, 1, 12, 0, 0, 250_000, UTC)
    segment = library(guarded, gzip=is_zipped, on_error=lambda error, _: errors.append(error))
    clicked = {"product_id": 7, "recommendation_id": "r-1"}
    segment.track(None, "Product Clicked", clicked, anonymous_id=visitor, timestamp=then)
    segment.page(anonymous_id=visitor, name="Home")
    segment.identify(name, {"plan": "gold"}, anonymous_id=visitor)
    segment.track(f"old-{name}", "Product Shared", {"sku": "lamp"})
    segment.alias(f"old-{name}", name)
    lines = [
        {"product_id": "tent", "sku": "tent-red", "price": 100, "quantity": 2},
        {"product_id": "tent", "sku": "tent-blue", "price": 110},
    ]
    for _ in range(2):
        segment.track(name, "Order Completed", {"products": lines}, message_id="order-1")
    segment.track(name, "Order Refunded", {"products": lines[1:]})
    segment.flush()
    assert not errors
    assert history(guarded, name) == [
        ("order completed", "tent", 110),
        ("order completed", "tent", 200),
        ("order refunded", "tent", 110),
        ("product clicked", "7", 0),
        ("product shared", "lamp", 0),
    ]
    *_, oldest = guarded.client.history(visitor)
    assert (oldest.time, oldest.recommendation_id) == (then.timestamp(), "r-1")


def test_the_library_retries_until_redis_is_back(tmp_path, library):
    port, errors = free_port(), []
    with contextlib.ExitStack() as servers:
        with redis_server(tmp_path, port=port) as url:
            server = Server(tmp_path / "server", "--role", "server", "--redis-url", url)
            servers.enter_context(server)
        segment = library(server, on_error=lambda error, _: errors.append(error))
        segment.track("u", "Product Viewed", {"product_id": "tent"})
        refusals = {"method": "SegmentBatch", "code": "UNAVAILABLE"}
        eventually(lambda: server.metric("tiderank_calls_total", **refusals), "a batch has failed")
        merge = {"type": "alias", "previousId": "v", "userId": "u"}
        assert server.http("/v1/batch", {"batch": [merge]})[0] == 503
        with redis_server(tmp_path, port=port):
            segment.flush()
            assert (errors, history(server, "u")) == ([], [("product viewed", "tent", 0)])


@pytest.mark.parametrize(
    ("event", "properties", "expected"),
    [
        ("Product Added", {"productId": 12.0, "price": 5}, [("12", 0)]),
        ("product_viewed", {"product_id": "undefined", "sku": "s", "id": "i"}, [("s", 0)]),
        ("Viewed Product", {"id": 2**70}, [(str(2**70), 0)]),
        ("Product List Viewed", {"products": [{"id": "a"}, {"sku": "b"}]}, [("a", 0), ("b", 0)]),
        ("Checkout Started", {"products": [{"id": "a", "price": "?"}]}, [("a", 0)]),
        ("Order Completed", {"sku": "a", "price": "2.50", "quantity": "3"}, [("a", 7.5)]),
        ("Order Cancelled", {"products": [{"id": "a", "quantity": 0}, {"id": "b"}]}, [("b", 0)]),
        ("Order Refunded", {"order_id": "o", "id": "o", "total": 9}, []),
        ("Product List Viewed", {"id": "list", "products": []}, []),
        ("Promotion Clicked", {"promotion_id": "p"}, []),
    ],
)
def test_the_products_of_an_event(untrained, name, event, properties, expected):
    reply = send(untrained, track(name, event, **properties))
    assert history(untrained, name) == [(event.lower(), *line) for line in expected]
    assert (reply["rejected"], reply["passed_over"]["no_product"]) == ([], int(not expected))


def test_a_negative_quantity_is_a_refund(untrained, name):
    send(
        untrained, track(name, "Order Completed", products=[{"id": 1, "price": 4, "quantity": -2}])
    )
    assert history(untrained, name) == [("refund", "1", 8)]


def test_a_line_quotes_its_own_list_or_else_that_of_its_order(untrained, name):
    lines = [{"id": "a", "recommendationId": "own"}, {"id": "b"}]
    send(untrained, track(name, "Order Completed", products=lines, recommendation_id="order"))
    quoted = {event.item_id: event.recommendation_id for event in untrained.client.history(name)}
    assert quoted == {"a": "own", "b": "order"}


@pytest.mark.parametrize(
    "times",
    [
        {"timestamp": "2023-11-14T22:13:20.5Z", "originalTimestamp": "2020-01-01T00:00:00Z"},
        {"originalTimestamp": "2023-11-14T23:13:20.500000123+01:00"},
        {"timestamp": "2023-11-14T14:13:20.500-0800", "sentAt": "2020-01-01T00:00:00Z"},
        {"timestamp": "2023-11-14 22:13:20.5"},
    ],
)
def test_without_a_message_id_the_time_marks_duplicates(untrained, name, times):
    order = track(name, "Order Completed", products=[{"id": "a"}] * 2) | times | {"messageId": None}
    assert send(untrained, order, order) == NOTHING | {"accepted": 2, "duplicates": 2}
    assert {event.time for event in untrained.client.history(name)} == {1_700_000_000.5}


def test_other_messages_are_counted_and_passed_over(untrained, name):
    def counted():
        return untrained.metric("tiderank_segment_messages_total", outcome="other_event") or 0

    before = counted()
    others = [{"type": kind, "userId": name} for kind in ("page", "screen", "group", "identify")]
    reply = send(untrained, *others, track(name, "Product Shared"), track(name, name))
    assert reply == NOTHING | {"passed_over": {"other_type": 4, "other_event": 2, "no_product": 0}}
    assert (counted() - before, history(untrained, name)) == (2, [])
    assert name not in untrained.http("/metrics")[1]


def test_a_refused_merge_costs_nothing_else(untrained, name):
    first, second, visitor = (f"{who}-{name}" for who in ("first", "second", "cookie"))
    logins = [{"type": "identify", "anonymousId": visitor, "userId": u} for u in (first, second)]
    visit = track("undefined") | {"anonymousId": visitor}
    reply = send(untrained, visit, *logins, track(second) | {"anonymousId": visitor}, logins[0])
    (refusal,) = reply["rejected"]
    assert (reply["merged"], refusal["index"]) == (2, 2)
    assert refusal["reason"].startswith("visitor_id belongs to another user")
    assert history(untrained, first) == history(untrained, second) == [("product viewed", "a", 0)]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"type": None}, "type"),
        ({"userId": None}, "user_id"),
        ({"userId": "null"}, "user_id"),
        ({"userId": "\ud800"}, "userId"),
        ({"userId": True}, "userId"),
        ({"timestamp": "yesterday"}, "timestamp"),
        ({"timestamp": "0001-01-01T00:00:00+01:00"}, "timestamp"),
        ({"timestamp": "2999-01-01T00:00:00Z"}, "time"),
        ({"properties": "a"}, "properties"),
        ({"properties": {"name": "Tent"}}, "item_id"),
        ({"properties": {"product_id": "x" * 257}}, "item_id"),
        ({"properties": {"products": "a"}}, "products"),
        ({"properties": {"products": [{"id": 1}] * 1001}}, "products"),
        ({"type": "alias"}, "visitor_id"),
    ],
)
def test_a_bad_message_is_rejected_alone(untrained, name, bad, named):
    reply = send(untrained, track(name), track(name) | bad, track(name))
    (rejection,) = reply["rejected"]
    assert (reply["accepted"], rejection["index"], rejection["reason"].split()[0]) == (2, 1, named)


def test_a_bad_line_leaves_the_rest_of_its_order(untrained, name):
    lines = [
        {"id": "a", "price": "$5"},
        None,
        {"id": "b", "price": 1e308, "quantity": 9},
        {"id": 3},
    ]
    reply = send(untrained, track(name, "Order Completed", products=lines))
    assert reply["rejected"] == [{"index": 0, "reason": "price must be a finite number"}]
    assert history(untrained, name) == [("order completed", "3", 0)]
    assert "/v1/batch rejected" in untrained.output


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)
FIELDS = "type event userId anonymousId previousId messageId timestamp properties"
PROPERTIES = "product_id products price quantity recommendation_id"


@given(
    st.sampled_from(["track", "identify", "alias"]),
    st.dictionaries(st.sampled_from(FIELDS.split()), ANYTHING, max_size=2),
    st.dictionaries(st.sampled_from(PROPERTIES.split()), ANYTHING, max_size=2),
    ANYTHING,
)
def test_no_message_fails_its_batch(untrained, kind, fields, properties, whole):
    odd = track("odd", "Order Completed", sku="a", **properties) | {"type": kind} | fields
    assert send(untrained, odd, whole, track("plain"))["accepted"] >= 1


ZIPPED = gzip.compress(b'{"batch": []}', mtime=0)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"{", "not JSON", id="json"),
        pytest.param(b"[]", "must be a JSON object", id="array"),
        pytest.param(b"{}", "batch must be", id="no batch"),
        pytest.param({"batch": [{}] * 1001}, "at most 1,000", id="many"),
        pytest.param(b" " * (MAX_REQUEST_BYTES + 1), "is over", id="large"),
        pytest.param(gzip.compress(b" " * 8 * MAX_REQUEST_BYTES), "is over", id="large unzipped"),
        pytest.param(ZIPPED[:-4], "whole gzip", id="cut"),
        pytest.param(ZIPPED * 2, "whole gzip", id="twice"),
        pytest.param(ZIPPED[:2] + b"nonsense", "not gzip", id="gzip"),
    ],
)
def test_a_bad_body_is_refused_with_a_status_that_is_not_retried(untrained, body, cause):
    status, reply = untrained.http("/v1/batch", body)
    assert (status, cause in reply["message"]) == (400, True)


@pytest.mark.parametrize(
    ("key", "status"), [(WRITE_KEY, 200), (READ_KEY, 403), ("a guess", 401), ("", 401)]
)
def test_it_needs_the_write_scope_wherever_the_key_is(guarded, name, key, status):
    body = {"batch": [track(name)]}
    with_key = json.dumps(body | {"writeKey": key}).replace("=", r"\u003d").encode()  # As Gson.
    for sent in [
        (body, basic(key)),
        (body, {"authorization": f"Bearer {key}"}),
        (with_key,),
        (gzip.compress(with_key), {"content-encoding": "gzip"}),
    ]:
        assert guarded.http("/v1/batch", *sent)[0] == status
    assert len(history(guarded, name)) == (status == 200)


def test_a_malformed_key_is_no_key(guarded):
    for body in (b"{", {"batch": []}, {"writeKey": 5}, {"writeKey": "\ud800"}):
        assert guarded.http("/v1/batch", body)[0] == 401
    for header in ("Basic é", "Basic a", "Basic /w==", "Basic"):
        assert guarded.http("/v1/batch", {"batch": []}, {"authorization": header})[0] == 401
    assert guarded.http("/v1/events", {}, basic(WRITE_KEY))[0] == 401


def test_a_web_page_cannot_call_it(untrained, name):
    page = {"origin": "https://shop.example"}
    assert untrained.http("/v1/batch", {"batch": [track(name)]}, page)[0] == 403
    assert not history(untrained, name)


def begun(server, length, headers):
    """A connection on which a batch's header has been sent."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port))
    fields = {"host": "localhost", "content-length": length} | headers
    lines = "".join(f"{field}: {value}\r\n" for field, value in fields.items())
    connection.sendall(f"POST /v1/batch HTTP/1.1\r\n{lines}\r\n".encode())
    return connection


@pytest.mark.parametrize(
    ("headers", "most", "others_get"),
    [(basic(WRITE_KEY), MAX_CALLS, 429), ({}, MAX_UNADMITTED, 200)],
)
def test_overload_is_refused_and_callers_without_a_key_crowd_out_no_others(
    guarded, headers, most, others_get
):
    def status():
        return guarded.http("/v1/batch", {"batch": [], "writeKey": WRITE_KEY}, headers)[0]

    with contextlib.ExitStack() as stack:
        for _ in range(most):
            stack.enter_context(begun(guarded, 10, headers))
        eventually(lambda: status() == 429, "the server is full", 10)
        reader = {"authorization": f"Bearer {READ_KEY}"}
        assert guarded.http("/v1/trending", {}, reader)[0] == others_get
    eventually(lambda: status() == 200, "there is room again")


def test_a_long_batch_stalls_nobody_and_is_stored_though_its_sender_hangs_up(empty):
    lines = [{"id": number, "price": 1} for number in range(1000)]
    orders = [track(f"user-{n}", "Order Completed", products=lines) for n in range(30)]
    body = json.dumps({"batch": orders}).encode()
    with begun(empty, len(body), {}) as connection:
        connection.sendall(body)
        eventually(lambda: empty.client.status().events, "the batch is begun")
    waits = []

    def is_stored():
        started = time.monotonic()
        empty.client.trending()
        waits.append(time.monotonic() - started)
        return empty.client.status().events == 30_000

    eventually(is_stored, "the batch is stored")
    assert len(waits) > 1 and sorted(waits)[len(waits) // 2] < 0.25
