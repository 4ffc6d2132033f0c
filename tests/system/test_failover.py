"""A server goes on when Redis fails over or is resharded, and says what it needs of Redis."""

import os
import re
import signal
import socketserver
import threading
from contextlib import ExitStack
from pathlib import Path

import redis
from clusters import id_of, is_in_sync, port_of, redis_cluster, url_of
from harness import Server, eventually, free_port, redis_server, tiderank
from planted import for_client, visits
from redis.crc import key_slot

from tiderank.client import Client, Event, Item
from tiderank.store.connection import PARTITIONS


def serving(folder, url):
    return Server(folder, "--role", "server", "--redis-url", url)


def use(server, turn, retry_seconds=30):
    """Writes of every kind, on every partition. 120 events stay."""
    with Client(server.address, retry_seconds=retry_seconds) as client:
        client.upsert_items([Item(f"item-{turn}")])
        for ids in ("user", "cookie", "gone"):
            client.record_events(Event(f"{ids}-{turn}-{n}", f"item-{turn}") for n in range(60))
        for n in range(60):
            client.merge_user(visitor_id=f"cookie-{turn}-{n}", user_id=f"user-{turn}-{n}")
            client.delete_user(f"gone-{turn}-{n}")
        assert f"item-{turn}" not in client.recommend(f"cookie-{turn}-0").item_ids
        assert len([*client.list_events()]) == client.status().events == 120 * turn


def kill(primary):
    assert primary.execute_command("WAIT", 1, 10_000) == 1
    offset = primary.info()["master_repl_offset"]
    eventually(lambda: primary.info()["slave0"]["offset"] >= offset, "the replica has it all")
    os.kill(primary.info()["process_id"], signal.SIGKILL)


def test_it_follows_a_primary_that_is_demoted_and_one_that_dies(tmp_path):
    with ExitStack() as stack:
        nodes = []
        for name in "ab":
            (folder := tmp_path / name).mkdir()
            url = stack.enter_context(redis_server(folder, "--repl-diskless-sync-delay", 0))
            nodes.append(redis.Redis.from_url(url))
        one, other = nodes
        other.replicaof("127.0.0.1", port_of(one))
        eventually(lambda: is_in_sync(other), "the replica has synced")
        server = stack.enter_context(serving(tmp_path, url_of(other, one)))
        worker = server.child("worker")
        use(server, 1)

        one.execute_command("FAILOVER")
        eventually(lambda: is_in_sync(one), "they have changed places")
        use(server, 2, retry_seconds=0)

        kill(other)
        one.replicaof("NO", "ONE")
        use(server, 3)
        assert server.child("worker") == worker


def test_a_redis_that_has_become_a_replica_counts_as_down_until_it_is_promoted(tmp_path):
    with redis_server(tmp_path) as url, serving(tmp_path, url) as server:
        (node := redis.Redis.from_url(url)).replicaof("127.0.0.1", free_port())
        eventually(lambda: server.metric("tiderank_redis_up") == 0, "it has noticed")
        node.replicaof("NO", "ONE")
        use(server, 1)


def test_it_outlives_the_node_of_a_cluster_that_it_was_given(tmp_path):
    with redis_cluster(tmp_path, 3, spares=1) as nodes:
        nodes[-1].execute_command("CLUSTER REPLICATE", id_of(nodes[0]))
        eventually(lambda: is_in_sync(nodes[-1]), "the replica has synced")
        with serving(tmp_path, url_of(nodes[0])) as server:
            use(server, 1)
            kill(nodes[0])
            use(server, 2)
        with serving(tmp_path, url_of(*nodes[:2])) as server:
            use(server, 3)


def test_it_writes_at_every_stage_of_a_slots_migration(tmp_path):
    with redis_cluster(tmp_path, 1, spares=1) as nodes, serving(tmp_path, url_of(*nodes)) as server:
        source, target = nodes
        slots = [key_slot(str(tag).encode()) for tag in ("catalogue", "model", *range(PARTITIONS))]
        use(server, 1)
        for slot in slots:
            target.execute_command("CLUSTER SETSLOT", slot, "IMPORTING", id_of(source))
            source.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", id_of(target))
        for turn, share in enumerate([0, 0.5, 1], 2):
            for slot in slots:
                keys = source.execute_command("CLUSTER GETKEYSINSLOT", slot, 10_000)
                if keys := keys[: int(share * len(keys))]:
                    source.migrate("127.0.0.1", port_of(target), keys, 0, 10_000)
            use(server, turn, retry_seconds=0)
        for slot in slots:
            for node in (target, source):
                node.execute_command("CLUSTER SETSLOT", slot, "NODE", id_of(target))
        use(server, 5, retry_seconds=0)
        assert source.dbsize() == 0


def test_it_serves_and_trains_under_the_access_list_in_the_docs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/running.md").read_text()
    rule = re.search(r"^ACL SETUSER .*", manual, re.MULTILINE)[0].split()
    with redis_server(tmp_path) as url:
        (node := redis.Redis.from_url(url)).execute_command(*rule)
        url = url.replace("//", "//tiderank:PASSWORD@")
        with Server(tmp_path, "--redis-url", url, "--dimensions", 4) as server:
            use(server, 1)
            server.client.record_events(for_client(visits([(0, 0)], 20)))
            assert server.client.wait_until_learned(120).model_version
            assert (server.http("/readyz")[0], server.http("/metrics")[0]) == (200, 200)
        assert {entry["object"] for entry in node.acl_log()} <= {"info", "config|get", "client"}


def test_redis_6_is_refused_at_the_start(tmp_path):
    class Redis6(socketserver.BaseRequestHandler):
        def handle(self):
            while request := self.request.recv(10_000):
                hello = b"*2\r\n$7\r\nversion\r\n$6\r\n6.2.14\r\n" if b"HELLO" in request else b""
                self.request.sendall(hello or b"+OK\r\n" * request.count(b"*"))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Redis6) as old:
        threading.Thread(target=old.serve_forever, daemon=True).start()
        url = f"redis://127.0.0.1:{old.server_address[1]}"
        ports = "--grpc-port", 0, "--http-port", 0
        done = tiderank("serve", "--data-dir", tmp_path, *ports, "--redis-url", url)
        old.shutdown()
    assert done.returncode and "has version 6.2.14, and Tiderank needs 7" in done.stderr
