"""What an earlier release stored opens whole.

A fixture is never written again. A new format gets a fixture of its own, beside the others.
"""

import itertools
import json
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import pytest
import redis
from harness import Server, eventually, redis_server, state, tiderank
from stored import CrashError, records_of

from tiderank.client import Event
from tiderank.core.event_types import EventTypes
from tiderank.store.connection import Connection, partition_of
from tiderank.store.store import Store

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def expected_state():
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    for item in expected["items"]:  # Format 1 did not say so. Its attributes tell of an upsert.
        item["events_only"] = not any(item[field] for field in item.keys() - {"item_id", "missing"})
        item |= {"embedding": None, "description": None, "added_at": 0}
    for event in expected["events"]:
        event |= {"value": None, "context": ()}
    return expected, expected.pop("list")


@pytest.fixture
def outside_redis(tmp_path):
    shutil.copytree(FORMAT_1 / "data/redis", folder := tmp_path / "redis")
    with redis_server(folder) as url:
        eventually(lambda: not redis.Redis.from_url(url).info()["loading"], "Redis has loaded")
        yield url


def test_it_tells_its_version():
    assert version("tiderank") in tiderank("--version").stdout


def test_a_data_folder_and_a_backup_of_format_1_open_whole(tmp_path, empty):
    expected, listed = expected_state()
    shutil.copytree(FORMAT_1 / "data", tmp_path / "data")
    with Server(tmp_path, "--dimensions", 4) as server:
        assert state(server.client) == expected
        assert server.client.recommend("u0").item_ids == listed
        assert (
            server.client.record_events(
                [Event("ann", "tent", "purchase", event_id="order-1")]
            ).duplicates
            == 1
        )
        server.client.record_events([Event("cookie", "0")])
        eventually(lambda: "Resumed from checkpoint" in server.output, "the trainer has resumed")
        assert server.client.wait_until_learned(60).index_version
    assert tiderank("restore", FORMAT_1 / "backup.gz", "--server", empty.address).returncode == 0
    assert state(empty.client) == expected


def test_an_outside_redis_of_format_1_opens_whole_for_two_replicas(tmp_path, outside_redis):
    flags = "--role", "server", "--redis-url", outside_redis
    servers = [Server(tmp_path / name, *flags) for name in "ab"]
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        for server in pool.map(stack.enter_context, servers):
            assert state(server.client) == expected_state()[0]


def test_a_migration_that_dies_at_any_point_ends_as_one_that_does_not(tmp_path, outside_redis):
    client = redis.Redis.from_url(outside_redis)
    long_history = add_long_history(client, "long", 2300)
    before = {key: client.dump(key) for key in client.scan_iter()}

    def opened(round_trips=None):
        connection, sent = Connection(outside_redis, "tiderank"), itertools.count()
        send = connection.execute

        def execute(commands):
            if next(sent) == round_trips:
                send(commands[: len(commands) // 2])
                raise CrashError
            return send(commands)

        connection.execute, connection.call = execute, lambda *command: execute([command])[0]
        return Store(connection, str(tmp_path), EventTypes({}))

    whole = contents(client, store := opened())
    assert records_of(store, "long")[["item", "type", "time_us"]].tolist() == long_history
    for round_trips in itertools.count():
        client.flushall()
        for key, dump in before.items():
            client.restore(key, 0, dump)
        try:
            opened(round_trips)
            break
        except CrashError:
            assert contents(client, opened()) == whole
    assert round_trips > 60


def add_long_history(client, user_id, count):
    """As format 1 has it: a token, then records of 30 bytes."""
    key, token = f"tiderank:{{{partition_of(user_id)}}}:", b"12345678"
    events = [(n % 7, n % 2, n // 3) for n in range(count)]
    records = (struct.pack("<8xIHqq", *event, n + 1) for n, event in enumerate(events))
    client.set(f"{key}history:{user_id}", token + b"".join(records))
    client.hset(key + "users", token, user_id)
    client.hincrby(key + "counts", "events", count)
    return events


def contents(client, store):
    users = [
        u.decode()
        for own in store.connection.on_each_partition("ZRANGE", "ids", 0, -1)
        for u in own
    ]
    streams = store.connection.on_each_partition("XRANGE", "stream:2", "-", "+")
    histories = {user: records_of(store, user).tolist() for user in users}
    positions, *totals = store.totals()
    return histories, streams, [*positions], totals, sorted(client.keys())
