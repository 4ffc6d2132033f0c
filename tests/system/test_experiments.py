"""Scenarios on whole servers: restarts, outages, a cluster, backups, commands and metrics."""

import json
import signal
import time
from dataclasses import replace

import pytest
import redis
from clusters import redis_cluster, url_of
from harness import Server, eventually, redis_server, tiderank
from planted import SHELF, for_client, visits
from stored import served

from tiderank.cli import backups
from tiderank.client import Event, Experiment, Item, ListRules, Scenario, Totals, Variant
from tiderank.core.event_types import EventTypes
from tiderank.server.handlers.reports import finalise_due
from tiderank.store.connection import Connection
from tiderank.store.store import Store

HALVES = [Variant("old", 0.5, list="none"), Variant("new", 0.5)]
USERS = [f"user-{n}" for n in range(40)]
FILE = {
    "scenarios": [
        {"name": "cart", "rules": {"k": 2, "seen": [{"type": "purchase", "within": 3600}]}},
        {
            "name": "home",
            "rules": {"filter": {"ranges": [{"name": "price", "min": 0}]}, "include_seen": False},
            "variants": [
                {"name": "old", "share": 0.5, "list": "none"},
                {"name": "new", "share": 0.5},
            ],
        },
    ]
}


def shop(client):
    client.upsert_items([Item("tent"), Item("stove")])
    client.put_scenario("home", ListRules(k=1, allow_degraded=True), HALVES)
    rows = client.batch_recommend(USERS, scenario="home")
    client.record_events(
        Event(user, "tent", "purchase", recommendation_id=row.recommendation_id, value=2.5)
        for user, row in zip(USERS, rows, strict=True)
    )


def counted(client):
    report = client.get_report("home")
    sums = (sum(getattr(own, f) for own in report.variants) for f in ("users", "lists", "revenue"))
    return (*sums, report.totals)


def without_times(report):
    return replace(report, variants=[replace(own, looks=[]) for own in report.variants])


def test_counts_outlast_a_stop_a_crash_and_an_outage(tmp_path):
    with Server(tmp_path) as server:
        shop(server.client)
        assert server.metric("tiderank_scenario_lists_total", scenario="home") == 40
        assert (
            server.metric("tiderank_scenario_events_total", scenario="home", type="purchase") == 40
        )
        assert server.metric("tiderank_scenario_revenue_total", scenario="home") == 100
        server.client.recommend("the last", scenario="home")
        server.stop()
        assert counted(server.start().client) == (41, 41, 100, Totals(41, 0, 40, 0, 100))
        server.kill_everything()
        assert counted(server.start().client) == (41, 41, 100, Totals(41, 0, 40, 0, 100))
        (paused := server.child("redis")).send_signal(signal.SIGSTOP)
        try:
            assert server.client.recommend("in the outage", scenario="home").degraded
        finally:
            paused.send_signal(signal.SIGCONT)
        assert counted(server.client) == (42, 42, 100, Totals(42, 0, 40, 0, 100))


def test_replicas_on_a_cluster_share_one_experiment(tmp_path):
    with redis_cluster(tmp_path, 3) as nodes:
        flags = "--role", "server", "--redis-url", url_of(nodes[0])
        with Server(tmp_path / "a", *flags) as one, Server(tmp_path / "b", *flags) as other:
            shop(one.client)
            splits = (
                [r.variant for r in s.client.batch_recommend(USERS, scenario="home")]
                for s in (one, other)
            )
            assert next(splits) == next(splits)
            other.client.merge_user(visitor_id=USERS[0], user_id=USERS[1])
            other.client.delete_user(USERS[2])
            expected = 38, 117, 97.5, Totals(120, 0, 40, 0, 100)
            eventually(lambda: counted(other.client) == expected, "both have written their counts")


def test_lists_go_on_while_redis_refuses_writes_and_are_counted_later(tmp_path):
    with redis_server(tmp_path) as url, redis.from_url(url) as admin:
        store = Store(Connection(url, "full"), str(tmp_path / "models"), EventTypes({}))
        with served(store) as client:
            shop(client)
            before = counted(client)
            admin.config_set("maxmemory", 1)
            assert not client.recommend("late", scenario="home").degraded
            assert counted(client) == before
            admin.config_set("maxmemory", 0)
            assert counted(client) == (41, 41, 100, Totals(41, 0, 40, 0, 100))


def test_a_backup_brings_back_scenarios_and_every_report(new_store, tmp_path):
    with served(store := new_store()) as client, served(new_store()) as restored:
        shop(client)
        client.put_scenario("home", ListRules(k=2), HALVES[::-1])
        client.get_report("home")

        def aged(known):
            first, second = known["home"].experiments
            return replace(known["home"], experiments=(replace(first, open_until_us=1), second))

        store.scenarios.change("home", aged)
        finalise_due(store)
        for share in (0.5, 0.9):
            client.batch_recommend(USERS, scenario="home")
            client.record_events(Event(user, "stove", "purchase", value=share) for user in USERS)
            client.put_scenario("home", None, [Variant("a", share), Variant("b", 1 - share)])
        client.merge_user(visitor_id=USERS[0], user_id=USERS[1])
        client.put_scenario("cart", ListRules(half_life=900))
        for name in ("cart", "home"):
            client.recommend(USERS[0], scenario=name)
        backups.write(client, tmp_path / "backup.gz")
        for _ in range(2):
            backups.restore(restored, tmp_path / "backup.gz", may_merge=True)
            assert restored.list_scenarios() == client.list_scenarios()
            for asked in [("cart", 0), *(("home", number) for number in range(1, 5))]:
                assert without_times(restored.get_report(*asked)) == without_times(
                    client.get_report(*asked)
                )
        reports = [restored.get_report("home", number) for number in range(1, 5)]
        assert [sum(v.users for v in own.variants) for own in reports] == [40, 39, 39, 1]
        assert [own.final for own in reports] == [True, False, False, False]


def test_merging_an_old_backup_in_keeps_what_came_after_it(store, tmp_path):
    with served(store) as client:
        shop(client)
        backups.write(client, tmp_path / "backup.gz")
        for _ in range(2):  # The second time, experiment 1 is another one.
            client.put_scenario("home", ListRules(k=2), HALVES[::-1])
            client.batch_recommend(USERS[:7] * 6, scenario="home")
            before = client.list_scenarios(), counted(client)
            backups.restore(client, tmp_path / "backup.gz", may_merge=True)
            assert (client.list_scenarios(), counted(client)) == before
            client.delete_scenario("home")


def test_a_trending_variant_lists_what_trends(tmp_path):
    with Server(tmp_path, "--dimensions", 16, "--max-passes", 3) as server:
        client = server.client
        client.record_events(for_client(visits([(0, 0), (1, 1), (1, 1)], 600)))
        client.wait_until_learned(120)
        client.put_scenario("home", None, [Variant("all", 1, list="trending")])
        trending = client.trending(user_id="u0").item_ids
        assert client.recommend("u0", scenario="home").item_ids == trending
        assert client.rank_items("u0", trending[::-1], scenario="home").item_ids == trending
        assert client.similar_items(trending[0], 9, scenario="home").item_ids == trending[1:]
        assert min(map(int, trending)) >= SHELF > max(map(int, client.recommend("u0").item_ids))


def test_a_file_is_applied_exported_and_pruned(empty, tmp_path):
    def run(*arguments):
        done = tiderank(*arguments, "--server", empty.address)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (file := tmp_path / "scenarios.json").write_text(json.dumps(FILE), "utf-16")
    empty.client.put_scenario("by hand")
    planned = run("scenarios", "apply", file, "--dry-run", "--prune")
    assert [own.name for own in empty.client.list_scenarios()] == ["by hand"]
    applied = run("scenarios", "apply", file, "--prune")
    assert applied == "by hand: deleted\ncart: stored\nhome: stored, experiment 1 started\n"
    assert planned.startswith(applied)
    file.write_text(run("scenarios", "export"))
    assert run("scenarios", "apply", file) == "cart: unchanged\nhome: unchanged\n"
    assert run("scenarios", "list").splitlines()[1] == "home  experiment 1: old 50%, new 50%"
    assert empty.client.list_scenarios()[1].rules.include_seen is False


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"scenarios": [{"name": "a"},]}', "line 1 column"),
        ("{}", 'has no "scenarios"'),
        ('{"scenarios": [{"name": "a", "rules": {"kk": 1}}]}', "'kk' is no field of ListRules"),
        ('{"scenarios": [{"name": "a", "rules": {"k": 1, "k": 2}}]}', "has 'k' 2 times"),
        ('{"scenarios": [{"name": "a"}, {"name": "a"}]}', "2 scenarios named 'a'"),
        ('{"scenarios": [{"name": "a"}, {"name": "b", "rules": {"k": 0}}]}', "'b': rules.k is 0"),
    ],
)
def test_a_bad_file_changes_nothing(untrained, tmp_path, text, message):
    (file := tmp_path / "scenarios.json").write_text(text)
    done = tiderank("scenarios", "apply", file, "--prune", "--server", untrained.address)
    assert (done.returncode, untrained.client.list_scenarios()) == (1, [])
    assert message in done.stderr


def test_the_report_command(empty):
    client = empty.client
    start = time.time() - 86_400
    client.restore(scenarios=[Scenario("home", None, HALVES, [Experiment(1, HALVES, start)])])
    shop(client)
    report = client.get_report("home")
    _, summary, _, header, old, new, _, _, chart = tiderank(
        "report", "home", "--server", empty.address
    ).stdout.splitlines()
    assert summary == report.summary
    assert "too early to tell" in summary
    for line, own in zip((old, new), report.variants, strict=True):
        cells = dict(zip(header.split(), line.split(), strict=False))
        assert (cells["users"], cells["per"]) == (str(own.users), "2.50")
    assert chart.endswith("0.0%")
    as_json = json.loads(tiderank("report", "home", "--json", "--server", empty.address).stdout)
    assert as_json["totals"]["revenue"] == 100
    unknown = tiderank("report", "hom", "--server", empty.address)
    assert (unknown.returncode, "No scenario is named" in unknown.stderr) == (1, True)
