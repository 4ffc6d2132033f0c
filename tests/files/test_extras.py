"""The columns that a row can do without: value, context, embedding, description and added_at."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import tiderank

from tiderank.files.dialect import Dialect
from tiderank.files.findings import BadRow
from tiderank.files.readers import read_events, read_items

TIME = 1_706_659_200  # 2024-01-31


@pytest.fixture
def read(tmp_path):
    """Returns one field of each row. The ids are filled in, unless the file is Parquet."""

    def read(field, content, *columns):
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path := tmp_path / "a.parquet")
        elif isinstance(content[0], dict):
            rows = (json.dumps({"user_id": "u", "item_id": "i"} | row) for row in content)
            (path := tmp_path / "a.jsonl").write_text("\n".join(rows))
        else:
            rows = [f"user_id;item_id;{content[0]}", *(f"u;i;{row}" for row in content[1:])]
            (path := tmp_path / "a.csv").write_text("\n".join(rows), "utf-8", "surrogateescape")
        reader = read_events if field in ("value", "context") else read_items
        entries = reader(path, Dialect(columns))
        return [row if isinstance(row, BadRow) else getattr(row[1], field) for row in entries]

    return read


def test_values(read):
    rows = ["Value", "1.299", "12,50 €", "0", "-3", "", "NULL"]
    assert read("value", rows) == [1299, 12.5, 0, -3, None, None]
    assert read("value", ["total;value", "5;6"], ("value", "total")) == [5]
    assert read("value", ["value", "5"], ("value", "")) == [None]
    gorse = ["FeedbackType;Value", "star;5"]
    assert read("value", gorse) + read("value", gorse, ("value", "Value")) == [None, 5]


def test_contexts(read):
    assert read("context", ["Context", "country:de| sale", ""]) == [("country:de", "sale"), ()]
    columns = [("context", name) for name in ("device", "region", "more")]
    assert read("context", ["device;region;more", "3;eu|uk;a:b", "NULL;eu;"], *columns) == [
        ("device:3", "region:eu", "region:uk", "a:b"),
        ("region:eu",),
    ]
    rows = [{"device": 3, "region": ["eu", None], "more": True}]
    assert read("context", rows, *columns) == [("device:3", "region:eu", "more:true")]


@pytest.mark.parametrize(
    "content",
    [
        ["embedding", "[0.5, -2]", "", "[]"],
        [{"embedding": [0.5, -2]}, {"embedding": None}, {"embedding": []}],
        *(
            {"item_id": [1, 2, 3], "embedding": pa.array([[0.5, -2], None, []], pa.list_(kind))}
            for kind in (pa.float16(), pa.float32(), pa.float64())
        ),
    ],
)
def test_embeddings(read, content):
    assert read("embedding", content) == [[0.5, -2], None, []]


def test_a_description_is_cut_to_the_limit_and_does_not_repeat_the_title(read):
    rows = ["title;description", "Tent;Dry", ";a" + "é" * 5000, "Tent;", "Tent;NULL"]
    assert read("description", rows) == ["Dry", "a" + "é" * 4095, None, None]
    rows = ["description", "Tent", "x" * 201]
    assert read("title", rows) + read("description", rows) == ["Tent", "x" * 200, None, "x" * 201]


def test_times_of_arrival(read):
    assert read("added_at", ["created_at", "31/01/2024", "01/02/2024", ""]) == [
        TIME,
        TIME + 86_400,
        None,
    ]
    assert read("added_at", ["published_at;Date Added;date_added", f"1;{TIME};2"]) == [TIME]
    rows = ["created_at;available_from", "01/31/2024;01/02/2024", ";31/01/2024"]
    assert read("added_at", rows)[0] == read("available_from", rows)[0] - 86_400 == TIME


@pytest.mark.parametrize(
    ("field", "content"),
    [
        *(("value", ["value", cell]) for cell in ("high", "1,234", "1e999", "5 \udc80")),
        ("value", [{"value": {"amount": 5}}]),
        ("value", [{"value": True}]),
        *(("context", ["context", cell]) for cell in ('{"ip": 1}', "x" * 257, "x|" * 21, "\udce9")),
        ("context", [{"context": {"ip": "192.0.2.1"}}]),
        ("context", [{"context": [{"a": 1}]}]),
        *(
            ("embedding", ["embedding", cell])
            for cell in ("a.npy", "7", "[0, 0]", "[NaN]", "[1e39]", "[[1]]", "[" * 9999, [1] * 4097)
        ),
        ("embedding", ["embedding", "[1]", "[1, 2]"]),
        ("added_at", {"item_id": [1, 2], "added_at": pa.array([1, -(10**14)], pa.timestamp("ms"))}),
        *(
            ("added_at", ["added_at", cell])
            for cell in ("01/02/2024", "45306", "20240102", "1950-01-01", "0000-00-00 00:00:00")
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_cell_fails_its_row_only_if_the_column_was_chosen(read, field, content):
    assert read(field, content)[-1] in (None, ())
    reason = read(field, content, (field, field))[-1].reason
    assert reason.startswith(field) or "UTF-8" in reason


def test_an_import_tells_of_the_cells_that_it_passed_over(tmp_path):
    (path := tmp_path / "a.csv").write_text("user_id,item_id,value\nu,a,5\nu,b,high\nu,c,low\n")
    done = tiderank("import", "events", path, "--dry-run")
    assert (done.returncode, done.stdout) == (0, "events: 3 valid and not sent, 0 rejected\n")
    assert "Cells not used: 2 of value, as on line 3: value 'high' is no number" in done.stderr
