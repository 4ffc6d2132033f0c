"""No caller keeps the others out: not by going quiet, and not by going away."""

import asyncio
import contextlib
import http.client
import json
import queue
import select
import socket
import threading
import uuid

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from harness import Server, eventually
from prometheus_client import CollectorRegistry

from tiderank.client import Item
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub
from tiderank.server.transport import grpc_front, http_front
from tiderank.server.transport.access import Keys, Scope
from tiderank.server.transport.calls import Call
from tiderank.server.worker import Listeners, http_server

NO_KEYS = Keys(dict.fromkeys(Scope, ()))
# Seconds of work: each of a list's 100 items fills a tag, and starts another search.
SLOW_LISTS = [{"user_id": "u", "k": 100, "diversity": {"max_per_tag": 1}}] * 1000


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def connection_to(url):
    return http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)


def posted(url, path, body):
    (connection := connection_to(url)).request("POST", path, json.dumps(body))
    return connection


def open_stream(url):
    connection = connection_to(url)
    connection.putrequest("POST", "/v1/events/stream")
    connection.putheader("transfer-encoding", "chunked")
    connection.endheaders()
    return connection


def send_event(stream, user_id, item_id):
    line = json.dumps({"user_id": user_id, "item_id": item_id}).encode() + b"\n"
    stream.send(b"%x\r\n%s\r\n" % (len(line), line))


def is_closed(connection, sending=b""):
    try:
        connection.sendall(sending)
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(4096)
    except ConnectionError:
        return True


def test_quiet_http_streams_have_a_bound_of_their_own_and_lose_nothing(untrained, name, closing):
    def stream_status():
        return untrained.http("/v1/events/stream", b"\n")[0]

    streams = [closing(open_stream(untrained.url)) for _ in range(128)]
    eventually(lambda: stream_status() == 429, "the streams are full")
    assert untrained.http("/v1/recommend", {"user_id": name})[0] == 200
    send_event(streams[0], name, "late")
    eventually(lambda: untrained.client.history(name), "the event is stored")
    streams[1].close()
    eventually(lambda: stream_status() == 200, "a stream is free")


def test_quiet_reflection_streams_keep_no_call_waiting(untrained, closing):
    channel, codes = closing(channel_to(untrained.address)), []
    asked = [queue.SimpleQueue() for _ in range(64)]
    stub, streams = reflection_pb2_grpc.ServerReflectionStub(channel), []
    try:
        for requests in asked:
            requests.put(reflection_pb2.ServerReflectionRequest(list_services=""))
            streams.append(stub.ServerReflectionInfo(iter(requests.get, None), timeout=30))
            try:
                next(streams[-1])
            except grpc.RpcError as error:
                codes.append(error.code().name)
                assert codes[-1] == "RESOURCE_EXHAUSTED"
        assert 0 < len(codes) < len(asked)
        assert RecommenderStub(channel).GetStatus(pb.GetStatusRequest(), timeout=30).training_state
    finally:
        for requests in asked:
            requests.put(None)


@pytest.fixture
def front(monkeypatch):
    """Starts an HTTP front end with other limits, on calls that a test supplies. Gives its port."""
    with contextlib.ExitStack() as stack:

        def start(calls=(), **limits):
            for limit, value in limits.items():
                monkeypatch.setattr(f"tiderank.server.transport.http_connections.{limit}", value)
            listeners = Listeners("127.0.0.1", "", 0, NO_KEYS, None)
            return stack.enter_context(http_server(list(calls), CollectorRegistry(), listeners))

        yield start


def probed(connection):
    connection.request("GET", "/healthz")
    assert connection.getresponse().read() == b"ready\n"
    return connection


def test_a_late_header_is_timed_out_but_not_a_quiet_stream_or_an_idle_connection(front, closing):
    def record(request):
        return pb.RecordEventsResponse(accepted=len(request.events))

    calls = [Call("StreamEvents", "/v1/events/stream", Scope.WRITE, record)]
    port = front(calls, HEADER_SECONDS=0.5, _LINGER_SECONDS=0.5)
    url = f"127.0.0.1:{port}"
    stream, idle = closing(open_stream(url)), probed(closing(connection_to(url)))
    silent, trickling = (closing(socket.create_connection(("127.0.0.1", port))) for _ in range(2))
    second = probed(closing(connection_to(url))).sock
    for connection in (trickling, second):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nx: ")
    for connection, byte in [(trickling, b"x"), (second, b""), (silent, b"")]:
        eventually(lambda: is_closed(connection, byte), "it is closed", 20)  # noqa: B023
    assert not is_closed(idle.sock)
    send_event(stream, "u", "i")
    stream.send(b"0\r\n\r\n")
    assert json.load(stream.getresponse())["accepted"] == 1


def test_an_endless_header_is_refused(front, closing):
    endless = closing(socket.create_connection(("127.0.0.1", front())))
    endless.sendall(b"GET /healthz HTTP/1.1\r\nx: ")
    eventually(lambda: is_closed(endless, b"x" * 20_000), "it is closed", 20)


def test_an_offer_of_http_2_is_declined_and_the_body_is_read(untrained, closing):
    connection = closing(connection_to(untrained.url))
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    for body, status in [('{"user_id": "u"}', 200), ('{"k": 1}', 400), ('{"user_id": "u"}', 200)]:
        connection.request("POST", "/v1/recommend", body, offer)
        with connection.getresponse() as reply:
            assert (reply.status, b"not JSON" in reply.read()) == (status, False)


def test_a_refused_stream_is_closed_rather_than_read_and_discarded(front, closing, monkeypatch):
    monkeypatch.setattr(http_front, "MAX_STREAMS", 0)
    calls = [Call("StreamEvents", "/v1/events/stream", Scope.WRITE, print)]
    stream = closing(open_stream(f"127.0.0.1:{front(calls, _LINGER_SECONDS=0.2)}"))
    assert stream.getresponse().status == 429
    eventually(lambda: is_closed(stream.sock, b"1\r\n\n\r\n"), "its writes fail", 20)


def test_past_the_limit_the_longest_idle_connection_makes_room(front, closing):
    url = f"127.0.0.1:{front(MAX_CONNECTIONS=3)}"
    first, second, third = (probed(closing(connection_to(url))) for _ in range(3))
    probed(first)
    probed(closing(connection_to(url)))
    eventually(lambda: is_closed(second.sock), "the longest idle is closed", 20)
    assert not is_closed(first.sock) and not is_closed(third.sock)


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="needs Linux's TCP_REPAIR")
def test_a_dead_peer_frees_its_stream(front, closing, monkeypatch):
    monkeypatch.setattr(http_front, "MAX_STREAMS", 1)
    stored = threading.Event()

    def record(_):
        stored.set()
        return pb.RecordEventsResponse()

    calls = [Call("StreamEvents", "/v1/events/stream", Scope.WRITE, record)]
    url = f"127.0.0.1:{front(calls, _PROBE_AFTER_SECONDS=1)}"
    send_event(stream := closing(open_stream(url)), "u", "i")
    assert stored.wait(30)
    try:
        stream.sock.setsockopt(socket.IPPROTO_TCP, 19, 1)  # TCP_REPAIR: closing sends nothing.
    except OSError:
        pytest.skip("this user may not close a socket in silence")
    stream.close()
    eventually(
        lambda: closing(posted(url, "/v1/events/stream", {})).getresponse().status == 200,
        "the stream is free",
        20,
    )


def test_an_idle_connection_outlasts_a_load_balancers(front, closing, monkeypatch):
    timers, call_later = [], asyncio.BaseEventLoop.call_later

    def noted(loop, seconds, *arguments):
        timers.append((seconds, timer := call_later(loop, seconds, *arguments)))
        return timer

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_later", noted)
    probed(closing(connection_to(f"127.0.0.1:{front()}")))

    def running():  # The server's own tick is under a second.
        return [seconds for seconds, timer in [*timers] if seconds > 1 and not timer.cancelled()]

    eventually(lambda: min(running(), default=0) > 600, "only long timers run", 3)


def test_a_queued_http_call_is_dropped_if_its_caller_has_gone(front, closing):
    started, proceed = [], threading.Event()

    def trending(request):
        started.append(request.user_id)
        assert proceed.wait(30)
        return pb.RecommendResponse()

    url = f"127.0.0.1:{front([Call('Trending', '/t', Scope.READ, trending)])}"
    busy = [closing(posted(url, "/t", {"user_id": "busy"})) for _ in range(40)]
    eventually(lambda: len(started) == len(busy), "every thread is at work")
    gone, patient = (closing(posted(url, "/t", {"user_id": u})) for u in ("gone", "patient"))
    probed(other := closing(connection_to(url)))
    gone.close()
    probed(probed(other))
    proceed.set()
    assert patient.getresponse().status == 200
    assert set(started) == {"busy", "patient"}


@pytest.fixture(scope="module")
def shop(redis_url, tmp_path_factory):
    flags = "--role", "server", "--redis-url", redis_url, "--key-prefix", uuid.uuid4().hex
    with Server(tmp_path_factory.mktemp("shop"), *flags) as server:
        server.client.upsert_items(Item(str(n), tags=[str(n % 200)]) for n in range(1000))
        yield server


def lists_made(server):
    return server.metric("tiderank_lists_total", list="recommend") or 0


def send_batches(server, closing, over):
    """Returns once they are being worked on, with a way to abandon each."""
    before = lists_made(server)
    if over == "http":
        body = {"requests": SLOW_LISTS}
        ends = [closing(posted(server.url, "/v1/recommend/batch", body)).close for _ in range(50)]
    else:
        call = RecommenderStub(closing(channel_to(server.address))).BatchRecommend
        request = pb.BatchRecommendRequest(requests=SLOW_LISTS)
        ends = [call.future(request).cancel for _ in range(70)]
    eventually(lambda: lists_made(server) > before, "the batches are at work")
    return ends


@pytest.mark.parametrize("over", ["grpc", "http"])
def test_batches_let_other_calls_pass_and_stop_when_abandoned(shop, closing, over):
    def ended(code):
        return shop.metric("tiderank_calls_total", method="BatchRecommend", code=code) or 0

    cancelled, finished = ended("CANCELLED"), ended("OK")
    ends = send_batches(shop, closing, over)
    assert shop.client.recommend("bystander").items
    assert shop.http("/v1/recommend/batch", {"requests": [{"user_id": "bystander"}]})[0] == 200
    assert ended("OK") == finished + 1
    for end in ends:
        end()
    eventually(lambda: ended("CANCELLED") == cancelled + len(ends), "all have stopped", 30)
    assert ended("OK") == finished + 1


def test_sigterm_ends_batches_and_tells_a_stream_what_was_stored(shop, closing, name):
    send_event(stream := closing(open_stream(shop.url)), name, "0")
    eventually(lambda: shop.client.history(name), "the event is stored")
    held = [send_batches(shop, closing, over) for over in ("grpc", "http")]
    shop.process.terminate()
    reply = stream.getresponse()
    assert (reply.status, "all but the first 1 lines" in json.load(reply)["message"]) == (503, True)
    # The supervisor would kill a worker after 20 s.
    assert held and shop.process.wait(2 * grpc_front.DRAIN_SECONDS) == 0
    assert "Traceback" not in shop.output
