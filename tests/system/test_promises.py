"""The promises of docs/architecture.md, against whole servers."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from harness import Server, eventually, tiderank
from planted import SHELF, START, for_client, random_snapshot, share_on, visits

from tiderank.client import Client, Event, Filter, Item, TiderankError

TASTES = [(0, 0), (1, 1)]
ITEMS = 3000  # Enough for lists to come through the index.


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("trained"), "--index-seconds", 0.1) as server:
        server.client.upsert_items(Item(str(n)) for n in range(ITEMS))
        server.client.record_events(for_client(visits(TASTES, 400)))
        fitted = server.client.wait_until_learned(120).model_version
        eventually(lambda: server.client.status().index_version >= fitted, "there is an index")
        yield server


def tags_of(number):
    return [f"by-{divisor}" for divisor in (2, 3, 500) if number % divisor == 0]


@contextmanager
def paused(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def test_1_acknowledged_events_survive_kill_9_of_every_process(tmp_path):
    acknowledged, attempted = [], []

    def write_until_it_dies(address, writer):
        with Client(address, retry_seconds=0) as client:
            for turn in range(20_000):
                batch = [Event(f"{writer}-{turn % 9}", f"item-{turn}-{n}") for n in range(3)]
                attempted.extend(batch)
                try:
                    client.record_events(batch)
                except TiderankError:
                    return
                acknowledged.extend(batch)

    with Server(tmp_path, "--max-passes", 1) as server, ThreadPoolExecutor(3) as writers:
        server.client.record_events(first := for_client(visits(TASTES, 400)))
        before = server.client.wait_until_learned(120)
        assert before.durability == "appendfsync always"
        for writer in range(3):
            writers.submit(write_until_it_dies, server.address, writer)
        eventually(lambda: len(acknowledged) > 600, "writes are under way")
        server.kill_everything()
        writers.shutdown()

        client = server.start().client
        assert client.recommend("u0").model_version >= before.model_version
        assert client.record_events(first + acknowledged).accepted == 0
        client.record_events(attempted)
        assert client.wait_until_learned(120).events == len(first) + len(attempted)
        assert "Resumed from checkpoint" in server.output


def test_2_a_write_holds_for_the_next_request_on_every_replica(tmp_path, redis_url, name):
    flags = "--redis-url", redis_url, "--key-prefix", name, "--models-url", tmp_path / "models"
    with (
        Server(tmp_path / "a", "--role", "server", *flags) as first,
        Server(tmp_path / "b", "--role", "server", *flags) as second,
    ):

        def check_both_ways(round_name):
            pairs = itertools.cycle([(first.client, second.client), (second.client, first.client)])
            for turn, (writer, reader) in zip(range(20), pairs, strict=False):
                item_id = tag = f"{round_name}-{turn}"
                for write, expected in [
                    (Item(item_id, tags=[tag]), [item_id]),
                    (Item(item_id, hidden=True), []),
                    (Item(item_id, hidden=False), [item_id]),
                    (Event("reader", item_id), []),
                ]:
                    (writer.upsert_items if isinstance(write, Item) else writer.record_events)(
                        [write]
                    )
                    assert reader.recommend("reader", filter=Filter([tag])).item_ids == expected

        check_both_ways("never-trained")
        with Server(tmp_path / "c", "--role", "trainer", *flags) as trainer:
            first.client.record_events(for_client(visits(TASTES, 300)))
            second.client.wait_until_learned(120)
            assert trainer.metric("tiderank_trainer_fits_total") >= 1
            check_both_ways("training")
        assert first.client.status().training_state == "stopped"
        check_both_ways("trainer-gone")
        first.client.record_events(
            [Event("newcomer", str(SHELF)), Event("newcomer", str(SHELF + 1))]
        )
        assert share_on(1, second.client.recommend("newcomer").item_ids) == 1


def test_3_a_list_is_exactly_min_k_eligible(trained):
    client, rng = trained.client, random.Random(0)
    with paused(trained.child("trainer")):  # So that some items are unknown to the model.
        numbers = range(ITEMS + 50)
        client.upsert_items(Item(str(n), tags=tags_of(n), hidden=n % 97 == 96) for n in numbers)
        seen = {"stranger": set(), "reader": set(rng.sample(numbers, 300))}
        seen["glutton"] = set(rng.sample(numbers, ITEMS + 43))
        client.record_events(
            Event(user, str(n), "dislike") for user, items in seen.items() for n in items
        )
        few = rng.sample(numbers, 5)
        filters = [
            (Filter(), lambda n: True),
            (Filter(all_tags=["by-2", "by-3"]), lambda n: n % 6 == 0),
            (Filter(any_tags=["by-500", "unknown"]), lambda n: n % 500 == 0),
            (Filter(no_tags=["by-500"], exclude_item_ids=["1"]), lambda n: n % 500 and n != 1),
            (Filter(only_item_ids=[*map(str, few), "unknown"]), few.__contains__),
            (Filter(all_tags=["unknown"]), lambda n: False),
        ]
        for user, (rules, passes), k in itertools.product(seen, filters, (1, 10, 1000)):
            eligible = {n for n in numbers if passes(n) and n % 97 != 96} - seen[user] - {2}
            listed = client.recommend(user, k, filter=rules, recent_item_ids=["2"]).item_ids
            assert len(set(listed)) == len(listed) == min(k, len(eligible))
            assert set(map(int, listed)) <= eligible
        client.upsert_items(Item(str(n), tags=[], hidden=False) for n in numbers)  # As it was.
    client.wait_until_learned(120)


def test_4_serving_goes_on_through_swaps_pauses_and_deaths(trained):
    client, done = trained.client, threading.Event()

    def ask_until_done():
        with Client(trained.address, retry_seconds=0) as impatient:
            versions = set()
            while not done.wait(0.005):
                reply = impatient.recommend("u0")
                assert share_on(0, reply.item_ids) == 1 and len(reply.items) == 10
                versions.add(reply.model_version)
            return versions

    def cause_a_swap(turn):
        before = client.status().index_version
        client.record_events(for_client(visits(TASTES, 4, turn, 1000 + 4 * turn, START + 2400)))
        eventually(lambda: client.status().index_version > before, "a new index is served")

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask_until_done)
        try:
            for turn in range(3):
                cause_a_swap(turn)
            background = trained.child("trainer"), trained.child("builder")
            with paused(*background):
                client.record_events([Event("newcomer", str(SHELF + n)) for n in range(2)])
                assert share_on(1, client.recommend("newcomer").item_ids) == 1
                assert client.status().pending_events >= 2
            for process in background:
                process.kill()
            cause_a_swap(3)
        finally:
            done.set()
        assert len(asking.result()) > 3


def test_4_serving_goes_on_when_training_fails_and_status_says_so(tmp_path):
    with Server(tmp_path, "--models-url", "/dev/null/no-folder") as server:
        (events := tmp_path / "events.csv").write_text("user_id,item_id\nu,a\nv,b\n")
        result = tiderank("import", "events", events, "--wait", "--server", server.address)
        assert (result.returncode, "Training has failed" in result.stderr) == (1, True)
        assert server.client.recommend("u").item_ids == ["b"]


def test_5_a_damaged_model_is_not_served(tmp_path, new_store, redis_url, name):
    models = new_store(name).models
    models.publish_snapshot(term := models.acquire("test"), random_snapshot(5))
    flags = "--redis-url", redis_url, "--key-prefix", name, "--models-url", tmp_path / "models"
    with Server(tmp_path / "server", "--role", "server", *flags) as server:
        server.client.upsert_items(Item(str(n)) for n in range(5))
        before = server.client.recommend("u")
        diverged = random_snapshot(5, version=2)
        diverged.embeddings[0] = float("nan")
        models.publish_delta(term, diverged)
        eventually(lambda: server.metric("tiderank_refresh_failures_total"), "it is refused")
        after = server.client.recommend("u")
        assert (after.items, after.model_version) == (before.items, before.model_version)
        models.publish_snapshot(term, random_snapshot(5, version=3))
        eventually(lambda: server.client.recommend("u").model_version == 3, "it recovers")


def test_6_only_loopback_is_listened_on_and_the_data_is_private(trained):
    addresses = {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in trained.process.children(recursive=True)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert addresses == {"127.0.0.1"}
    assert {path.stat().st_mode & 0o077 for path in trained.data_dir.iterdir()} == {0}


def test_one_page_has_the_metrics_of_every_process(trained):
    def events(outcome):
        return trained.metric("tiderank_events_total", outcome=outcome)

    before = [events(outcome) for outcome in ("accepted", "duplicate", "rejected")]
    trained.client.record_events([Event("m", "0", time=START + 2400)] * 3 + [Event("m", "")])
    after = [events(outcome) for outcome in ("accepted", "duplicate", "rejected")]
    assert [b - a for a, b in zip(before, after, strict=True)] == [1, 2, 1]
    trained.http("/v1/items", b"{")
    assert (
        trained.metric("tiderank_calls_total", method="UpsertItems", code="INVALID_ARGUMENT") == 1
    )
    assert trained.metric("tiderank_call_seconds_count", method="RecordEvents") > 0
    trained.client.wait_until_learned(120)
    assert trained.metric("tiderank_trainer_lag_events") == 0
    for name in (
        "trainer_loss",
        "trainer_examples_total",
        "trainer_up",
        "model_age_seconds",
        "index_age_seconds",
        "index_rebuild_seconds_count",
    ):
        assert trained.metric(f"tiderank_{name}") > 0, name


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux lists a process's libraries")
def test_no_process_loads_both_torch_and_faiss(trained):
    for role, expected in {"worker": "faiss", "builder": "faiss", "trainer": "torch"}.items():
        paths = " ".join(mapping.path for mapping in trained.child(role).memory_maps())
        assert [name for name in ("faiss", "torch") if f"/{name}/" in paths] == [expected]
