"""What happens when processes, Redis, the disk or the load go wrong."""

import http.client
import json
import os
import subprocess
import time
from collections import Counter

import grpc
import pytest
import redis
from faults import run_faults
from harness import Server, eventually, redis_server, tiderank
from planted import for_client, share_on, visits

from tiderank.client import Client, Event, Filter, Item, TiderankError
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.protos.v1.recommender_pb2_grpc import RecommenderStub
from tiderank.server.transport import grpc_front, http_front

SMALL = "--dimensions", 16, "--max-passes", 8


def code_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except TiderankError as error:
        return error.code
    return "OK"


def private_redis(server):
    return redis.Redis(unix_socket_path=os.path.relpath(server.data_dir / "redis/redis.sock"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("t"), *SMALL) as server:
        server.client.record_events(for_client(visits([(0, 0), (1, 1)], 400)))
        server.client.wait_until_learned(120)
        yield server


def test_random_kills_and_pauses_lose_and_double_nothing_and_break_no_list(tmp_path):
    outcome = run_faults(tmp_path, count=15, seed=1, long_history=5000)
    assert outcome.violations == []
    assert outcome.faults.total() == 15 and outcome.tally["events"] > 5100
    assert outcome.tally["lists"] > 30 and outcome.tally["back_up"] and outcome.tally["export"]


def test_with_redis_full_writes_fail_and_reads_and_deletions_go_on(trained):
    client = trained.client
    with private_redis(trained) as store:
        store.config_set("maxmemory", 1)
        try:
            assert code_of(client.record_events, [Event("u0", "0")]) == "RESOURCE_EXHAUSTED"
            assert code_of(client.upsert_items, [Item("new")]) == "RESOURCE_EXHAUSTED"
            assert trained.metric("tiderank_redis_fullness_ratio") > 1
            trained.child("worker").kill()
            assert share_on(0, client.recommend("u0").item_ids) == 1
            client.delete_user("u399")
            assert client.history("u399") == []
        finally:
            store.config_set("maxmemory", 0)
    assert client.record_events([Event("u0", "0")]).accepted == 1
    assert len(client.history("u0")) == 7


@pytest.mark.parametrize("fault", ["suspend", "kill"])
def test_with_redis_down_calls_fail_or_degrade_and_then_all_recovers(trained, fault):
    impatient, victim = Client(trained.address, retry_seconds=0), trained.child("redis")
    trained.client.wait_until_learned(60)
    trending = impatient.trending(filter=Filter(exclude_item_ids=["1"])).item_ids
    trained.process.suspend()  # Or the supervisor would start another at once.
    getattr(victim, fault)()
    try:
        eventually(lambda: trained.metric("tiderank_redis_up") == 0, "the worker has noticed")
        eventually(lambda: "Serving on with what is loaded" in trained.output, "its follower too")
        # A deadline that a wait for Redis would miss.
        hasty = Client(trained.address, timeout=1.5, retry_seconds=0)
        assert (
            code_of(hasty.recommend, "u0")
            == code_of(hasty.record_events, [Event("u", "0")])
            == "UNAVAILABLE"
        )
        for reply in (
            hasty.recommend("u0", recent_item_ids=["1"], allow_degraded=True),
            hasty.similar_items("1", allow_degraded=True),
            *hasty.batch_recommend(
                ["u0"], filter=Filter(exclude_item_ids=["1"]), allow_degraded=True
            ),
        ):
            assert (reply.degraded, reply.item_ids) == (True, trending)
        assert trained.http("/readyz")[0] == 200
    finally:
        trained.process.resume()
        if fault == "suspend":
            victim.resume()
    eventually(lambda: not impatient.recommend("u0", allow_degraded=True).degraded, "Redis is back")
    trained.client.record_events([Event(f"after-{fault}", "0")])
    eventually(lambda: not trained.client.status().pending_events, "the trainer is back")


def test_overload_is_shed_wave_after_wave_in_bounded_memory(trained):
    # Far slower to answer than to send, or on a busy machine the server might keep up.
    request = pb.BatchRecommendRequest(requests=[{"user_id": "u0" + "x" * 20}] * 50)
    worker, sizes = trained.child("worker"), []
    with grpc.insecure_channel(trained.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = RecommenderStub(channel).BatchRecommend
        for _ in range(5):
            wave = [call.future(request, timeout=60) for _ in range(6 * grpc_front.MAX_CALLS)]
            codes = Counter(future.code().name for future in wave)
            assert (
                set(codes) == {"OK", "RESOURCE_EXHAUSTED"}
                and codes["OK"] >= grpc_front.MAX_CALLS - 1
            )
            sizes.append(worker.memory_info().rss)
    assert sizes[-1] < sizes[1] + 20 * 2**20
    assert trained.client.recommend("u0").items


def half_sent(server, path="/v1/recommend", body=b'{"user_id": "u0"}'):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)
    connection.putrequest("POST", path)
    connection.putheader("content-length", len(body))
    connection.endheaders(body[:1])
    return connection, body[1:]


def test_http_sheds_overload_too_and_stays_ready(trained):
    for _ in range(2):
        waiting = [half_sent(trained) for _ in range(http_front.MAX_CALLS)]
        eventually(lambda: trained.http("/v1/recommend", {"user_id": "u0"})[0] == 429, "it is full")
        assert trained.http("/readyz")[0] == 200
        for connection, rest in waiting:
            connection.send(rest)
            assert connection.getresponse().status in (200, 429)
            connection.close()
        assert trained.http("/v1/recommend", {"user_id": "u0"})[0] == 200


def test_sigterm_lets_calls_finish_and_a_torn_file_and_lost_models_lose_nothing(tmp_path):
    with Server(tmp_path, *SMALL) as server:
        server.client.record_events(events := for_client(visits([(0, 0), (1, 1)], 400)))
        server.client.wait_until_learned(120)
        connection, rest = half_sent(
            server, "/v1/events", b'{"events": [{"user_id": "late", "item_id": "0"}]}'
        )
        server.http("/readyz")
        server.process.terminate()
        eventually(
            lambda: code_of(Client(server.address, retry_seconds=0).status) != "OK",
            "it takes no more",
        )
        connection.send(rest)
        assert json.load(connection.getresponse())["accepted"] == 1
        assert server.stop() == 0

        (tail,) = server.data_dir.glob("redis/*/*.incr.aof")
        tail.write_bytes(
            tail.read_bytes() + b"*1\r\n$5\r\nMULTI\r\n*4\r\n$8\r\nSETRANGE\r\n$30\r\ntider"
        )
        for path in server.data_dir.glob("models/*/*"):
            path.write_bytes(path.read_bytes()[:100])
        assert server.start().client.wait_until_learned(120).events == len(events) + 1
        assert share_on(0, server.client.recommend("u0").item_ids) == 1

        eventually(lambda: server.client.status().index_version, "there is an index")
        before = server.client.status().model_version
        for path in (
            *server.data_dir.glob("models/*/snapshot*"),
            *server.data_dir.glob("models/*/index*"),
        ):
            path.unlink()
        server.child("worker").kill()  # The idle trainer must now be asked for a new snapshot.
        eventually(lambda: server.client.status().model_version > before, "there is a new one")


def test_a_full_disk_loses_nothing_that_was_acknowledged(tmp_path):
    (disk := tmp_path / "data").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("this user may not mount a small file system")
    try:
        with Server(tmp_path, *SMALL) as server:
            impatient = Client(server.address, retry_seconds=0)
            acknowledged = for_client(visits([(0, 0)], 50))
            server.client.record_events(acknowledged)
            server.client.wait_until_learned(120)
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(2**24))
            for turn in range(1000):
                batch = [Event(f"user-{turn}", str(n)) for n in range(20)]
                if code_of(impatient.record_events, batch) != "OK":
                    break
                acknowledged += batch
            assert turn < 999, "writes went on succeeding"
            time.sleep(1)
            (disk / "filler").unlink()
            eventually(lambda: code_of(impatient.status) == "OK", "it is back")
            assert server.client.record_events(acknowledged).accepted == 0
            eventually(lambda: not server.client.status().pending_events, "the trainer is back")
    finally:
        subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize(
    ("options", "cause", "can_be_accepted"),
    [
        (("--appendonly", "no"), "no append-only file", True),
        (("--maxmemory-policy", "allkeys-lru"), "allkeys-lru", False),
    ],
)
def test_a_redis_that_may_lose_events_is_refused(tmp_path, options, cause, can_be_accepted):
    with redis_server(tmp_path, *options) as url:
        flags = "--role", "server", "--redis-url", url
        insisting = ["--allow-volatile-redis"] * (not can_be_accepted)
        done = tiderank(
            "serve",
            "--data-dir",
            tmp_path / "a",
            "--grpc-port",
            0,
            "--http-port",
            0,
            *flags,
            *insisting,
        )
        assert (done.returncode, cause in done.stderr) == (1, True)
        if can_be_accepted:
            with Server(tmp_path, *flags, "--allow-volatile-redis") as server:
                assert server.client.status().durability.startswith(cause)
