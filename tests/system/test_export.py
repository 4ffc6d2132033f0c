"""Exports to CSV and Parquet, and the way back."""

import csv
import dataclasses
import gzip
import json
import tracemalloc
import uuid

import pytest
from harness import Server, state, tiderank
from pyarrow import parquet

from tiderank.cli.exporting import export_events, export_items
from tiderank.client import Event, EventColumns, Item
from tiderank.runtime.reporting import UserError

FORMULAS = ["=1+1", "+49", "-5", "@home", "'=quoted", "''-twice"]
AWKWARD = ["007", "1e5", "true", "'plain", 'a,"b";c|d', "[1]", "é😀\u2028x", "back\\slash"]
SPACED = [" padded ", "two\r\nlines", "\ttab"]


def shop(texts):
    """Has each text in every field that takes one."""
    items = [Item(text, text, [text, "a|b"], description=text) for text in texts]
    events = [Event(text, text, text, 5, recommendation_id=text, context=[text]) for text in texts]
    return items, events


SHOPS = {
    "awkward": shop(AWKWARD),
    "formulas": shop(FORMULAS),
    "spaced": shop(SPACED),
    "numbers": (
        [
            Item("a", numbers={"price": 0.1 + 0.2, "=n": -1e-300, "kg": 1.234}),
            *(Item("many", numbers={f"{part}{n}": n for n in range(100)}) for part in "ab"),
        ],
        [],
    ),
    "other fields": (
        [
            Item("window", "A\ntitle", hidden=True, available_from=1.5, available_until=4e9),
            Item("old", embedding=[0.1, -2], added_at=0, missing=True),
            Item("gone", deleted=True),
            *(Item(f"00{n}") for n in range(600)),
        ],
        [
            Event("u", "gone", "Like", 1_700_000_000.123456, value=0.1 + 0.2, context=["{", "a:b"]),
            Event("u", "never upserted", event_id="e", value=1.234),
            *(Event("v", "old", "refund", 0, str(n), value=n) for n in (0, -3.5, 1e21, 1e-9)),
        ],
    ),
}


def export(entries, path, kind="events"):
    if kind == "items":
        return export_items(entries, path)
    return export_events([EventColumns.from_events([own.to_proto()]) for own in entries], path)


@pytest.fixture
def new(tmp_path, redis_url):
    flags = "--role", "server", "--redis-url", redis_url, "--key-prefix", uuid.uuid4().hex
    with Server(tmp_path / "new", *flags) as server:
        yield server


@pytest.mark.parametrize(
    ("contents", "suffix"),
    [
        *((contents, ".parquet") for contents in SHOPS),
        *((contents, ".csv") for contents in SHOPS if contents != "spaced"),
        ("other fields", ".csv.gz"),
    ],
)
def test_an_export_imports_to_the_same_state(empty, new, tmp_path, contents, suffix):
    items, events = SHOPS[contents]
    assert not empty.client.upsert_items(items).rejected
    assert not empty.client.record_events(events).rejected
    for kind in ("items", "events"):
        path = tmp_path / f"{kind}{suffix}"
        for command, server in (("export", empty), ("import", new)):
            done = tiderank(command, kind, path, "--server", server.address)
            assert done.returncode == 0, done.stderr
    assert state(new.client) == state(empty.client)


def read_csv(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("kind", "entry"), [("events", Event), ("items", Item)])
def test_every_field_has_a_column_even_if_nothing_is_stored(tmp_path, kind, entry):
    names = [field.name for field in dataclasses.fields(entry)]
    assert export([], tmp_path / "a.csv", kind) == export([], tmp_path / "a.parquet", kind) == 0
    assert next(csv.reader([(tmp_path / "a.csv").read_text()])) == names
    assert parquet.read_schema(tmp_path / "a.parquet").names == names


def test_text_in_csv_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    risky, safe = [*FORMULAS, "\t=1", "\r=1", "'\tx"], ["'plain", "a=b", "''"]
    items = [Item("-1", title, ["=a"], numbers={"n": -1.5}, added_at=0) for title in risky + safe]
    export(items, tmp_path / "items.csv.gz", "items")
    rows = read_csv(tmp_path / "items.csv.gz")
    assert [row["title"] for row in rows] == [f"'{title}" for title in risky] + safe
    assert rows[0]["item_id"] == "'-1"
    assert [json.loads(rows[0][name]) for name in ("tags", "numbers")] == [["=a"], {"n": -1.5}]
    export([Event("u", "a", "refund", 5, value=-2.5)], tmp_path / "events.csv")
    assert read_csv(tmp_path / "events.csv")[0]["value"] == "-2.5"


@pytest.mark.parametrize("user_id", [*SPACED, "a\0b", "end\xa0"])
def test_csv_is_refused_if_it_would_change_an_id(tmp_path, user_id):
    with pytest.raises(UserError, match=r"The user_id .* Export to \.parquet"):
        export([Event("u", "a", time=5), Event(user_id, "a", time=5)], tmp_path / "a.csv")
    assert not [*tmp_path.iterdir()]


def test_parquet_is_not_gzipped(tmp_path):
    with pytest.raises(UserError, match="must end in"):
        export([], tmp_path / "a.parquet.gz")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_memory_does_not_grow_with_the_rows(tmp_path, suffix):
    def peak(count):
        items = (Item(str(n), f"{n:1000}", added_at=0) for n in range(count))
        tracemalloc.start()
        try:
            assert export(items, tmp_path / f"{count}{suffix}", "items") == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # Loads pyarrow.
    assert peak(10_000) < 1.5 * peak(2000)
