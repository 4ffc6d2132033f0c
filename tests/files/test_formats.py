"""Formats beside CSV, other systems' exports, and columns that need a flag."""

import gzip
import json
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tiderank.client import Event, Item
from tiderank.files.dialect import Dialect
from tiderank.files.findings import BadRow, FileError
from tiderank.files.readers import read_events, read_items

TIME = 1_706_724_300  # 2024-01-31 18:05:00 UTC
EVENTS = [Event("007", "1", "cart", TIME), Event("8", "2", "view", TIME + 0.5)]


@pytest.fixture
def read(tmp_path):
    def read(name, content, reader=read_events, **dialect):
        if isinstance(content, dict):
            pq.write_table(pa.table(content), sink := pa.BufferOutputStream())
            content = sink.getvalue().to_pybytes()
        elif isinstance(content, list):
            content = "".join(
                f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in content
            ).encode()
        (path := tmp_path / name).write_bytes(
            gzip.compress(content) if name.endswith(".gz") else content
        )
        return [
            row if isinstance(row, BadRow) else row[1] for row in reader(path, Dialect(**dialect))
        ]

    return read


@pytest.mark.parametrize("zipped", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.tsv",
            [
                "USER_ID\tITEM_ID\tTIMESTAMP\tEVENT_TYPE",
                f"007\t1\t{TIME}\tcart",
                f"8\t2\t{TIME}500\t",
            ],
        ),
        (
            "a.jsonl",
            [
                {"userId": "007", "itemId": 1, "type": "cart", "time": TIME},
                "",
                {"time": TIME + 0.5, "item_id": "2", "user_id": 8},
            ],
        ),
        *(
            (
                "a.parquet",
                {
                    "user_id": ["007", "8"],
                    "item_id": items,
                    "type": ["cart", None],
                    "timestamp": times,
                    "x": [b"", b""],
                },
            )
            for items, times in [
                ([1, 2], [TIME * 1000, TIME * 1000 + 500]),
                (
                    [1.0, 2.0],
                    pa.array([TIME * 10**9 + 1, TIME * 10**9 + 5 * 10**8], pa.timestamp("ns")),
                ),
                (
                    pa.array(["1", "2"]).dictionary_encode(),
                    pa.array([TIME * 1000, TIME * 1000 + 500], pa.timestamp("ms", "+01:00")),
                ),
            ]
        ),
    ],
)
def test_every_format_gives_the_same_events(read, name, content, zipped):
    assert read(name + zipped, content) == EVENTS


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("{broken", "not JSON"),
        ("[1]", "no JSON object"),
        ("[" * 100_000, "not JSON"),
        ({"user_id": "u"}, "item_id is empty"),
        ({"user_id": "\\N", "item_id": "i"}, "user_id is empty"),
        ({"user_id": "u", "item_id": "i", "dwell_time": 5}, "this row may have its time in"),
        ({"user_id": "u", "item_id": 1.5}, "item_id must be text"),
        ({"user_id": ["u"], "item_id": "i"}, "user_id must be text"),
        ({"user_id": "\ud800", "item_id": "i"}, "UTF-8"),
        ({"user_id": "u", "item_id": "i", "time": True}, "time must be"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_json_line_is_reported_and_stops_nothing(read, row, cause):
    bad, good = read(
        "a.jsonl", ["", row, {"user_id": "007", "item_id": 1, "type": "cart", "time": TIME}]
    )
    assert (bad.line, cause in bad.reason, good) == (2, True, EVENTS[0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", ["{", '"user_id": 1,', '"item_id": 2}'], "one JSON object on each line"),
        ("a.json", ["[", '{"user_id": 1, "item_id": 2},', '{"user_id'], "cut short.* line 3"),
        ("a.json", ['[{"user_id": 1, "item_id": 2}'], "cut short"),
        ("a.jsonl", [{"who": 1, "item_id": 2}], "needs a header with user_id,.*--column"),
        ("a.parquet", {"who": [1], "item_id": [2]}, "needs a header with user_id,.*'who, item_id'"),
        ("a.parquet", b"user_id,item_id\n1,2\n", "Cannot read"),
        ("a.jsonl", b" " * 5_000_000, "a line has over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_of_the_wrong_shape_says_so(read, name, content, cause):
    with pytest.raises(FileError, match=cause):
        read(name, content)


def test_gorse(read):
    feedback = {"FeedbackType": "star", "UserId": "007", "ItemId": "1", "Value": 1, "Comment": ""}
    times = "2024-01-31T19:05:00.000000001+01:00", "0001-01-01T00:00:00Z"
    assert read("feedback.jsonl", [feedback | {"Timestamp": time} for time in times]) == [
        Event("007", "1", "star", TIME),
        Event("007", "1", "star", 0),
    ]
    item = {
        "ItemId": "1",
        "IsHidden": True,
        "Categories": ["a"],
        "Timestamp": times[0],
        "Comment": "Tent",
    }
    labels = (
        None,
        ["b|c"],
        {"brand": "x", "topics": ["y"], "price": 3.5, "embedding": [0.1], "deep": {}},
    )
    assert read("items.jsonl", [item | {"Labels": own} for own in labels], read_items) == [
        Item("1", "Tent", ["a"], True),
        Item("1", "Tent", ["a", "b|c"], True),
        Item("1", "Tent", ["a", "brand:x", "topics:y"], True, {"price": 3.5}),
    ]


def test_personalize(read):
    header = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE,IMPRESSION,RECOMMENDATION_ID"
    assert read("interactions.csv", [header, f"007,1,{TIME},cart,,1|2,RID-1"]) == [
        replace(EVENTS[0], recommendation_id="RID-1")
    ]
    rows = [
        "ITEM_ID,PRICE,CATEGORY_L1,GENRES,CREATION_TIMESTAMP,DESCRIPTION",
        f"1,9.5,a,b|c,{TIME},{'long ' * 500}x",
    ]
    assert read("items.csv", rows, read_items) == [
        Item(
            "1",
            "long " * 40,
            ["a", "b", "c"],
            numbers={"price": 9.5},
            description="long " * 500 + "x",
        )
    ]


def test_flags_name_the_columns_and_the_type(read):
    rows = ["StockCode,user,CustomerID,InvoiceDate", f"1,clerk,007,{TIME}"]
    columns = [("user_id", "customerid"), ("item_id", "StockCode"), ("time", "InvoiceDate")]
    assert read("a.csv", rows, columns=columns, default_type="cart") == EVENTS[:1]
    columns = [("item_id", "StockCode"), ("tags.seller", "user"), ("numbers.day", "InvoiceDate")]
    assert read("a.csv", rows, read_items, columns=columns) == [
        Item("1", None, ["seller:clerk"], numbers={"day": TIME})
    ]
    for wrong, cause in [
        (("user_id", "Client"), "'Client'"),
        (("users", "user"), "cannot set 'users'"),
    ]:
        with pytest.raises(FileError, match=cause):
            read("a.csv", rows, columns=[wrong])


def test_a_likely_time_column_is_not_passed_over_in_silence(read):
    rows = ["user_id,item_id,InvoiceDate", f"u,i,{TIME}"]
    with pytest.raises(FileError, match="may have its time in 'InvoiceDate'"):
        read("a.csv", rows)
    assert [read("a.csv", rows, columns=[("time", n)])[0].time for n in ("InvoiceDate", "")] == [
        TIME,
        0,
    ]


def times(read, *written, **dialect):
    rows = read("a.csv", ["user_id;item_id;time", *(f"u;i;{time}" for time in written)], **dialect)
    return [
        row if isinstance(row, BadRow) else datetime.fromtimestamp(row.time, UTC).strftime("%F %R")
        for row in rows
    ]


@pytest.mark.parametrize(
    "written",
    [
        "31/01/2024 18:05",
        "1/31/2024 6:05:00 PM",
        "31.01.2024, 18:05:00",
        "2024-1-31 6:05 pm",
        "31 Jan 2024 18:05",
        "31.01.2024 18.05",
        "2024-01-31T180500Z",
        "January 31, 2024 6:05 PM",
        "Wed, 31 Jan 2024 19:05:00 +0100",
        "2024-01-31 18:05:00.000 UTC",
        "2024-01-31 19:05:00 +0100 UTC",
        f"{TIME},0",
    ],
)
def test_a_time_that_can_mean_one_thing_is_read(read, written):
    assert times(read, written) == ["2024-01-31 18:05"]


def test_day_and_month_are_settled_by_a_later_row_or_by_the_flag_and_never_guessed(read):
    assert times(read, "01/02/2024 12:00 AM", "13/02/2024")[0] == "2024-02-01 00:00"
    assert times(read, "01/02/2024", "02/13/2024")[0] == "2024-01-02 00:00"
    assert times(read, "01/02/24", date_order="day-first") == ["2024-02-01 00:00"]
    assert times(read, "13/02/2024", "02/13/2024")[1].line == 3
    for ambiguous in ("01/02/2024", "13/02/24"):
        with pytest.raises(FileError, match=r"ambiguous.*--date-order"):
            times(read, ambiguous)


@pytest.mark.parametrize(
    ("written", "mark", "expected"),
    [
        *(
            (written, None, 1234.5)
            for written in ("1234.5", "1234,50", "1.234,5 €", "$1,234.50", "1 234,5")
        ),
        ("1,234", "point", 1234),
        ("1,234", "comma", 1.234),
        ("0,125", None, 0.125),
        ("", None, None),
        ("1,234", None, "--decimal-mark"),
        ("1.234", None, "--decimal-mark"),
        ("15.00 USD", None, 15),
        ("1,2,3", None, "no number"),
        ("nan", None, None),
        ("n/a", None, None),
        *((written, None, -1.5) for written in ("\u22121.50", "($1.50)", "1,50-")),
        ("free", None, "no number"),
    ],
)
def test_a_price(read, written, mark, expected):
    (row,) = read("a.csv", ["item_id;price", f"i;{written}"], read_items, decimal_mark=mark)
    assert (
        expected in row.reason if isinstance(expected, str) else row.numbers == {"price": expected}
    )


@pytest.mark.parametrize(
    ("other", "expected"), [("12,50 €", 1299), ("12.50", 1.299), ("12", 1.299)]
)
def test_one_plain_price_settles_the_decimal_mark_for_the_file(read, other, expected):
    rows = ["item_id\tprice", "a\t1.299 €", f"b\t{other}"]
    assert read("a.tsv", rows, read_items)[0].numbers == {"price": expected}


def test_a_date_and_a_time_in_two_columns(read):
    rows = [
        "user_id,item_id,Date,Time",
        "u,i,31/01/2024,6:05 PM",
        f"u,i,2024-01-31,{TIME}",
        "u,i,2024-01-31 18:05,",
    ]
    assert [event.time for event in read("a.csv", rows)] == [TIME] * 3


@pytest.mark.parametrize(
    ("cell", "separator", "expected"),
    [
        ("['a', 'b, c']", "|", ["a", "b, c"]),
        ('[""a"",""b""]', "|", ["a", "b"]),
        ("a, b", ",", ["a", "b"]),
        ("a, b|[c]", "|", ["a, b", "[c]"]),
        ("[sale]", "|", ["[sale]"]),
    ],
)
def test_tags(read, cell, separator, expected):
    (item,) = read("a.csv", ["item_id,tags", f'i,"{cell}"'], read_items, tag_separator=separator)
    assert item.tags == expected


def test_a_title_row_is_not_taken_for_the_header_nor_a_brand_for_all_tags(read):
    rows = ["Report,Product,2024", "sku,name,brand,price", "a,Tent,Ridge,5"]
    assert read("a.csv", rows, read_items) == [Item("a", "Tent", numbers={"price": 5})]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read):
    rows = ["sku,name,price", 'a,"Best of ABBA,5', "b,Lamp,6", 'c,Vinyl 12",7']
    bad, *items = read("a.csv", rows, read_items)
    assert (bad.line, [item.title for item in items]) == (2, ["Lamp", 'Vinyl 12"'])


def test_the_public_files_load_as_they_are(datasets):
    def count(entries):
        rows = [isinstance(row, BadRow) for row in entries]
        return rows.count(False), rows.count(True)

    assert count(read_events(datasets / "ml-latest-small/ratings.csv")) == (100_836, 0)
    assert count(read_items(datasets / "ml-latest-small/movies.csv")) == (9742, 0)
    assert count(read_events(datasets / "online-retail/invoices.csv.gz")) == (541_909, 0)
