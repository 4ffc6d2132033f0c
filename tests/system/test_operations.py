"""What an operator does: roll back, delete and watch."""

import json
import re
import shutil
import subprocess
import time
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

import pytest
from harness import Server, eventually, free_port, tiderank
from planted import SHELF, START, for_client, share_on, visits

from tiderank.client import Client, Event, Item, TiderankError

ROOT = Path(__file__).parents[2]
TASTES = [(0, 0), (1, 1)]
SMALL = "--dimensions", 16, "--max-passes", 8


def test_a_flood_is_rolled_back_deleted_and_unlearned(tmp_path):
    with Server(tmp_path, *SMALL, "--checkpoint-seconds", 0.1) as server:
        client = server.client

        def command(*words):
            done = tiderank(*words, "--server", server.address)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def leader():
            return client.trending(1).item_ids[0]

        client.record_events(for_client(visits(TASTES, 400)))
        client.wait_until_learned(120)
        good = eventually(lambda: client.list_models().current, "there is a checkpoint")
        client.record_events(Event(f"bot-{n}", "spam", time=START + 5000 + n) for n in range(400))
        client.wait_until_learned(120)
        eventually(lambda: client.list_models().current > good, "it has a checkpoint of its own")
        assert leader() == "spam"

        assert f"Model {good} is served" in command("models", "rollback", good)
        eventually(lambda: leader() != "spam", "the old model is served")
        assert client.roll_back_model(0) == client.roll_back_model(0) == good
        assert command("models", "list").splitlines()[-1].split()[::4] == [str(good), "held"]
        client.record_events([Event("honest", str(SHELF), time=START + 6000)])
        with pytest.raises(TiderankError, match="held"):
            client.wait_until_learned()
        server.child("trainer").kill()

        span = "--from", int(START + 5000), "--until", int(START + 5400)
        assert command("delete-events", *span).startswith("400 events match")
        assert client.status().events == 2801
        assert command("delete-events", *span, "--yes").startswith("400 events deleted")
        assert (client.status().events, client.status().users, leader() != "spam") == (
            2401,
            401,
            True,
        )

        command("models", "resume")
        client.wait_until_learned(120)
        assert leader() != "spam" and share_on(1, client.recommend("honest").item_ids) == 1
        fits = server.metric("tiderank_trainer_fits_total")
        command("models", "refit")
        eventually(
            lambda: server.metric("tiderank_trainer_fits_total") == fits + 1, "it has fitted"
        )
        assert (
            len([*server.data_dir.glob("models/*/checkpoint-*")])
            == len(client.list_models().models)
            <= 3
        )
        assert (
            "no such model"
            in tiderank("models", "rollback", 10**6, "--server", server.address).stderr
        )


def files_holding(folder, secret):
    found = []
    for path in folder.rglob("*"):
        try:
            found += [path] * (path.is_file() and secret in path.read_bytes())
        except FileNotFoundError:  # Redis has just replaced it.
            found.append(path)
    return found


def test_a_deleted_user_leaves_the_data_folder_and_the_trainer_and_old_events_expire(tmp_path):
    user, visitor, now = "erased@example.com", "erased-cookie", time.time()
    with Server(tmp_path, *SMALL, "--erasure-seconds", 2) as server:
        client = server.client
        client.upsert_items([Item("untouched")])
        client.record_events(for_client(visits(TASTES, 200, start=now - 86_400)))
        client.wait_until_learned(120)
        client.record_events(
            [Event(user, "rare"), Event(visitor, "rare"), Event(user, "0", "impression")]
        )
        client.record_events([Event("recent", "1"), Event("undated", "2", time=0)])
        client.merge_user(visitor_id=visitor, user_id=user)
        client.wait_until_learned(120)
        (log,) = server.data_dir.glob("redis/*/*.incr.aof")
        token = re.search(rb"events:%b\r\n\$\d+\r\n(.{8})" % user.encode(), log.read_bytes(), re.S)[
            1
        ]
        secrets = user.encode(), visitor.encode(), token
        assert all(files_holding(server.data_dir, secret) for secret in secrets)

        def is_counted():
            scores = {item.item_id: item.score for item in client.trending(1000).items}
            return scores["rare"] != scores["untouched"]

        assert is_counted()
        client.delete_user(user)
        eventually(
            lambda: not any(files_holding(server.data_dir, s) for s in secrets), "it is gone"
        )
        eventually(lambda: not is_counted(), "the trainer has forgotten")
        assert user not in server.output and client.status().events == 1202

        server.stop()
        server.start("--retention-days", 0.5)
        eventually(
            lambda: server.client.status().events == 2, "only the recent and the undated are left"
        )


@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not on the PATH")
def test_prometheus_scrapes_it_and_every_query_of_the_dashboard_and_the_alerts_has_data(tmp_path):
    shutil.copytree(ROOT / "deploy/prometheus", folder := tmp_path / "prometheus")
    (tmp_path / "key").write_text("a-key\n")
    panels = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
    queries = [
        t["expr"].replace("$__rate_interval", "1m") for panel in panels for t in panel["targets"]
    ]
    queries += re.findall(r"tiderank_\w+", (folder / "alerts.yml").read_text())
    address = f"127.0.0.1:{free_port()}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_data(query):
        try:
            reply = direct.open(f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}")
        except OSError:
            return False
        return any(series["value"][1] != "NaN" for series in json.load(reply)["data"]["result"])

    def all_have_data():
        client.put_scenario("home")
        reply = client.recommend(user_id := uuid.uuid4().hex, scenario="home")
        client.record_events(
            [Event(user_id, reply.item_ids[0], "click", recommendation_id=reply.recommendation_id)]
        )
        server.http("/v1/recommend", {})
        queries[:] = [query for query in queries if not has_data(query)]
        print(queries)
        return not queries

    with Server(tmp_path, *SMALL, "--api-key", "a-key") as server:
        client = Client(server.address, api_key="a-key")
        client.record_events(for_client(visits(TASTES, 100)))
        config = (folder / "prometheus.yml").read_text().replace("15s", "1s")
        config = config.replace("tiderank:8080", server.url.removeprefix("http://"))
        (folder / "prometheus.yml").write_text(
            config.replace("/run/secrets/read-key", str(tmp_path / "key"))
        )
        subprocess.run(["promtool", "check", "config", "prometheus.yml"], cwd=folder, check=True)
        command = (
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        )
        with subprocess.Popen(command, cwd=folder) as prometheus:
            try:
                eventually(all_have_data, "every query has data")
            finally:
                prometheus.terminate()
