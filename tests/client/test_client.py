from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import pytest
from harness import free_port

from tiderank.client import Client, Event, Filter, Item, TiderankError


class LosesFirstReply(grpc.GenericRpcHandler):
    """Passes calls on to a real server, and drops the reply to the first."""

    def __init__(self, upstream):
        self.upstream, self.calls = upstream, 0

    def service(self, details):
        def forward(request, context):
            reply = self.upstream.unary_unary(details.method)(request)
            self.calls += 1
            if self.calls == 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")
            return reply

        return grpc.unary_unary_rpc_method_handler(forward)


def test_a_retry_after_a_lost_reply_counts_nothing_twice(untrained, name):
    before = untrained.client.status().events
    with grpc.insecure_channel(untrained.address, [("grpc.enable_http_proxy", 0)]) as upstream:
        proxy = grpc.server(ThreadPoolExecutor(1), [handler := LosesFirstReply(upstream)])
        port = proxy.add_insecure_port("127.0.0.1:0")
        proxy.start()
        with Client(f"127.0.0.1:{port}") as client:
            written = client.record_events([Event(name, "a"), Event(name, "a")])
        proxy.stop(0)
    assert (handler.calls, written.duplicates) == (2, 2)
    assert untrained.client.status().events == before + 2


def test_long_inputs_are_split_and_rejections_keep_their_place(untrained, name):
    written = untrained.client.record_events(Event(name, "a" * (n != 2100)) for n in range(2500))
    assert (written.accepted, [r.index for r in written.rejected]) == (2499, [2100])
    heavy = [f"{n:256}" for n in range(100)]
    assert (
        untrained.client.upsert_items(Item(f"{name}{n}", tags=heavy) for n in range(200)).accepted
        == 200
    )


def test_a_datetime_and_its_epoch_seconds_are_one_time(untrained, name):
    times = datetime(2023, 11, 14, 22, 13, 20, 123456, UTC), 1_700_000_000.123456
    assert untrained.client.record_events(Event(name, "a", time=t) for t in times).duplicates == 1


def test_one_string_is_not_taken_for_a_list_of_letters(untrained):
    with pytest.raises(TypeError, match="no_tags"):
        untrained.client.recommend("u", filter=Filter(no_tags="sale"))


def test_no_server_is_a_clear_error():
    with (
        Client(f"127.0.0.1:{free_port()}", retry_seconds=0.2) as client,
        pytest.raises(TiderankError, match="Is Tiderank running"),
    ):
        client.status()


def test_a_mark_limits_pending_to_earlier_writes(untrained, name):
    earlier = untrained.client.status()
    untrained.client.record_events([Event(name, name)])
    assert untrained.client.status(earlier.mark).pending_events == earlier.pending_events
    assert untrained.client.status().pending_events == earlier.pending_events + 1
    with pytest.raises(TiderankError, match="Still learning"):
        untrained.client.wait_until_learned(timeout=0)
