"""Several workers behind one pair of ports."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from harness import Server, eventually, tiderank
from planted import for_client, share_on, visits

from tiderank.client import Event
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux deals connections out")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = "--workers", 2, "--dimensions", 16, "--max-passes", 5
    with Server(tmp_path_factory.mktemp("workers"), *flags) as server:
        server.client.record_events(for_client(visits([(0, 0), (1, 1)], 300)))
        server.client.wait_until_learned(120)
        yield server


@pytest.fixture
def stubs(server):
    """On enough connections to reach both workers."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    channels = [grpc.insecure_channel(server.address, options) for _ in range(24)]
    stubs = list(map(RecommenderStub, channels))
    version = server.client.wait_until_learned().model_version
    for stub in stubs:
        eventually(
            lambda stub=stub: stub.GetStatus(pb.GetStatusRequest()).model_version >= version,
            "each worker has the model",
        )
    yield stubs
    for channel in channels:
        channel.close()


def listed(stub, user_id):
    return [item.item_id for item in stub.Recommend(pb.RecommendRequest(user_id=user_id)).items]


def test_both_take_calls_and_an_event_holds_on_each_at_once(server, stubs):
    port = int(server.address.rpartition(":")[2])
    for worker in server.children("worker"):
        assert any(own.laddr.port == port and own.raddr for own in worker.net_connections())
    before = server.metric("tiderank_lists_total", list="recommend") or 0
    for stub in stubs:
        first, *rest = listed(stub, "u0")
        assert share_on(0, [first, *rest[:4]]) == 1
        server.client.record_events([Event("reader", first)])
        assert first not in listed(stub, "reader")
    assert server.metric("tiderank_lists_total", list="recommend") == before + 2 * len(stubs)


def test_calls_that_are_answered_together_get_what_they_get_alone(stubs):
    users = [f"u{n}" for n in range(300)]
    alone = [listed(stubs[0], user) for user in users]
    with ThreadPoolExecutor(32) as callers:
        assert list(callers.map(listed, [stubs[0]] * len(users), users)) == alone


def test_they_map_one_copy_which_outlasts_damage_to_the_published_file(server, stubs):
    (copy,) = (server.data_dir / "shared").glob("*.safetensors")
    for worker in server.children("worker"):
        assert str(copy) in [region.path for region in worker.memory_maps()]
    before = [listed(stub, "u1") for stub in stubs]
    newest = max(server.data_dir.glob("models/*/snapshot-*"))
    content = newest.read_bytes()
    newest.write_bytes(b"")
    assert [listed(stub, "u1") for stub in stubs] == before
    newest.write_bytes(content)


def test_each_keeps_its_threads_on_one_core_and_the_trainer_yields_to_them(server):
    def cores(worker):
        threads = {thread.id for thread in worker.threads()} - {worker.pid}
        return set().union(*map(os.sched_getaffinity, threads))

    for worker in server.children("worker"):
        eventually(lambda worker=worker: len(cores(worker)) == 1, "they are together")
        assert os.getsid(worker.pid) == os.getsid(server.child("trainer").pid)
        assert worker.nice() < server.child("trainer").nice()


def test_another_server_cannot_join_the_ports(server, tmp_path):
    port = server.address.rpartition(":")[2]
    flags = "--data-dir", tmp_path, "--workers", 2, "--grpc-port", port, "--http-port", 0
    assert f"Port {port} is in use" in tiderank("serve", *flags).stderr


def test_the_other_serves_while_a_dead_one_is_replaced(server):
    (dead := server.children("worker")[0]).kill()
    eventually(lambda: not dead.is_running(), "it is gone, with all its threads")
    assert server.http("/v1/recommend", {"user_id": "u0"})[0] == 200
    eventually(lambda: len(server.children("worker")) == 2, "it is replaced")
