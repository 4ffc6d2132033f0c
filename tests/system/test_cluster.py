"""Two replicas and two trainers on a three-master Redis Cluster, with the models in S3."""

from contextlib import ExitStack

import boto3
import pytest
from clusters import redis_cluster, url_of
from harness import Server, eventually, free_port, point_at_s3
from moto.server import ThreadedMotoServer
from planted import SHELF, START, for_client, share_on, visits

from tiderank.client import Event, Filter, Item
from tiderank.store.models import LEASE_SECONDS

TASTES = [(0, 0), (1, 1)]


@pytest.fixture
def nodes(tmp_path):
    with redis_cluster(tmp_path, 3) as nodes:
        yield nodes


@pytest.fixture
def bucket(monkeypatch):
    (server := ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)).start()
    point_at_s3(monkeypatch, port)
    yield boto3.resource("s3").create_bucket(Bucket="models")
    server.stop()


def test_replicas_agree_and_a_standby_takes_over_from_a_trainer_that_cannot_return(
    tmp_path, nodes, bucket
):
    url = url_of(nodes[1])
    flags = (
        "--redis-url",
        url,
        "--models-url",
        "s3://models/shop",
        "--dimensions",
        16,
        "--index-seconds",
        0.5,
    )
    with ExitStack() as stack:

        def start(name, role):
            return stack.enter_context(Server(tmp_path / name, "--role", role, *flags))

        one = start("a", "server").client
        other = start("b", "server").client
        first = start("c", "trainer")
        one.record_events(events := for_client(visits(TASTES, 400)))
        assert other.record_events(events).duplicates == len(events)
        for client in (one, other):
            client.wait_until_learned(120)
            assert share_on(0, client.recommend("u0").item_ids) == 1
        eventually(lambda: other.status().index_version, "there is an index")
        assert all(node.dbsize() > 50 for node in nodes)
        assert {o.key.split("/")[-1].split("-")[0] for o in bucket.objects.all()} >= {
            "snapshot",
            "index",
        }

        for turn, (writer, reader) in enumerate([(one, other), (other, one)] * 10):
            writer.upsert_items([Item(f"item-{turn}", tags=[f"tag-{turn}"])])
            assert reader.recommend(f"user-{turn}", filter=Filter([f"tag-{turn}"])).items
            writer.record_events([Event(f"cookie-{turn}", f"item-{turn}", time=START + 2400)])
            reader.merge_user(visitor_id=f"cookie-{turn}", user_id=f"user-{turn}")
            assert not writer.recommend(f"user-{turn}", filter=Filter([f"tag-{turn}"])).items
        other.delete_user("cookie-3")
        assert len([*one.list_events()]) == one.status().events == len(events) + 19

        standby, sleeper = start("d", "trainer"), first.child("trainer")
        one.wait_until_learned(120)
        sleeper.suspend()
        try:
            one.record_events([Event("newcomer", str(SHELF), time=START + 2400)])
            eventually(
                lambda: not other.status().pending_events,
                "the standby has learned",
                LEASE_SECONDS + 60,
            )
            assert standby.metric("tiderank_trainer_examples_total")
        finally:
            sleeper.resume()
        eventually(lambda: "another trainer has taken over" in first.output, "it has found out")
        one.record_events([Event("newcomer", str(SHELF + 1), time=START + 2400)])
        assert (
            one.wait_until_learned(120).model_version <= other.wait_until_learned(120).model_version
        )
        shelves = Filter(only_item_ids=[str(n) for n in range(2 * SHELF)])
        assert share_on(1, other.recommend("newcomer", filter=shelves).item_ids) == 1
