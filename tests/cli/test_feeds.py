"""Dry runs, nightly feeds and exports."""

import gzip
import tracemalloc
import uuid

import pytest
from harness import Server, free_port, tiderank

from tiderank.client import Event, Item
from tiderank.files.readers import read_events


def test_a_dry_run_finds_what_the_server_would_reject_and_needs_none(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        f"who,item_id,time\nu,a,1\nu,{'x' * 300},1\nu,b,99999999999\n"
    )
    flags = "--dry-run", "--wait", "--column", "user_id=who", "--server", f"127.0.0.1:{free_port()}"
    done = tiderank("import", "events", path, *flags)
    assert (done.returncode, done.stdout) == (1, "events: 1 valid and not sent, 2 rejected\n")
    assert "line 3: item_id has 300 bytes" in done.stderr and "line 4: time" in done.stderr


def test_many_rows_with_one_fault_do_not_hide_another(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "user_id,item_id,time\n" + ",a,1\n" * 500 + "u,a,soon\n"
    )
    report = tiderank("import", "events", path, "--dry-run").stderr
    assert "line 502: time 'soon'" in report and "400 more rejected rows" in report


def test_reading_undated_rows_takes_no_memory_for_each(tmp_path, monkeypatch):
    monkeypatch.setattr("tiderank.files.text.PIECE_BYTES", 2**14)
    rows = 300_000
    (path := tmp_path / "a.csv").write_text(
        "user_id,item_id\n" + "".join(f"u{n},i\n" for n in range(rows))
    )
    tracemalloc.start()
    assert sum(1 for _ in read_events(path)) == rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * rows  # A dictionary would take several times that.


def test_a_nightly_feed_hides_what_it_lacks_until_that_returns(untrained, tmp_path):
    def sync(numbers, *flags, ending=b""):
        rows = "".join(f"{n},Thing {n}\n" for n in numbers)
        (path := tmp_path / "feed.csv").write_bytes(f"item_id,title\n{rows}".encode() + ending)
        return tiderank(
            "import", "items", path, "--hide-missing", "--server", untrained.address, *flags
        )

    def listed():
        return sorted(map(int, untrained.client.recommend("u", 100).item_ids))

    untrained.client.upsert_items(Item(str(n), hidden=n == 0) for n in range(20))
    assert "missing: 2 would be hidden" in sync(range(18), "--dry-run").stdout
    for refused in (sync([*range(10), 50]), sync([*range(19), 50], ending=b"19"), sync([])):
        assert (refused.returncode, "cut short" in refused.stderr) == (1, True)
    assert listed() == list(range(1, 20))
    assert sync(range(18)).stdout == "items: 18 accepted, 0 rejected\nmissing: 2 hidden\n"
    untrained.client.upsert_items([Item("19", numbers={"price": 1})])
    assert listed() == list(range(1, 18))
    assert sync([0, 1, 19], "--max-missing", 1).returncode == 0
    assert listed() == [1, 19]


def test_an_export_imports_to_the_same_state(tmp_path, redis_url):
    def new_server(name):
        return Server(
            tmp_path / name,
            "--role",
            "server",
            "--redis-url",
            redis_url,
            "--key-prefix",
            uuid.uuid4().hex,
        )

    def state(server):
        by_user = sorted(server.client.list_events(), key=lambda event: event.user_id)
        return by_user, [*map(vars, server.client.list_items())], server.client.status().event_types

    odd = ' =1+1,"|\n\u2028é😀 '
    with new_server("old") as old, new_server("new") as new:
        old.client.upsert_items(
            [
                Item(odd, odd, [odd, "a|b"], True, {odd: 0.1 + 0.2, "n": 1e-300}, 4e9, 1.5, True),
                *(Item(f"00{n}") for n in range(1001)),
                Item("gone", deleted=True),
                Item("old", embedding=[0.1, -2], description=odd, added_at=0),
            ]
        )
        events = [
            Event(odd, odd, "Like", 1_700_000_000.123456, value=0.1 + 0.2, context=[odd, "{"]),
            Event("u", "gone", event_id="e"),
            Event("u", "002", time=0, value=0),
        ]
        events += [Event(f"user-{n % 400}", f"00{n}", "impression", 5) for n in range(1000)]
        old.client.record_events(events)
        old.http("/v1/events", {"events": [{"user_id": "twins", "item_id": "001"}] * 2})
        for kind, name in (("items", "items.jsonl"), ("events", "events.jsonl.gz")):
            assert (
                tiderank("export", kind, tmp_path / name, "--server", old.address).returncode == 0
            )
            for server in (new, old):
                assert (
                    tiderank("import", kind, tmp_path / name, "--server", server.address).returncode
                    == 0
                )
        assert state(new) == state(old)
        assert (
            len(state(new)[0])
            == len(gzip.decompress((tmp_path / name).read_bytes()).splitlines())
            == 1005
        )
        assert new.client.record_events(events).accepted == 0
        assert (tmp_path / name).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.xlsx", "must end in .jsonl"), ("old.jsonl", "exists already"), ("a.jsonl", "No answer")],
)
def test_an_export_that_fails_leaves_the_folder_as_it_was(tmp_path, name, cause):
    (tmp_path / "old.jsonl").write_text("precious")
    done = tiderank("export", "events", tmp_path / name, "--server", f"127.0.0.1:{free_port()}")
    assert (done.returncode, cause in done.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.jsonl": "precious"}
