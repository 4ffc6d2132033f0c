import gzip

import pytest

from tiderank.client import Event, Item
from tiderank.files.findings import BadRow, FileError
from tiderank.files.readers import read_events, read_items

CLEAN = "user_id,item_id,time\n007,é 1,1700000000\n8,2,1700000060\n"
EVENTS = [Event("007", "é 1", time=1_700_000_000), Event("8", "2", time=1_700_000_060)]


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_events, name="file.csv"):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return [row if isinstance(row, BadRow) else row[1] for row in reader(path)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", ", ")),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "Export of events,,\n\n" + CLEAN,
        CLEAN + "user_id,item_id,time\n",
        CLEAN.replace("user_id,item_id,time", '"userId","ITEM ID","Timestamp"'),
        CLEAN.replace("0\n", "0000\n"),
        CLEAN.replace("0\n", "0.0\n"),
        CLEAN.replace("1700000000", "2023-11-14 22:13:20"),
        CLEAN.replace("1700000000", "2023/11/14 22:13:20"),
        CLEAN.replace("1700000000", "2023-11-14T23:13:20+01:00"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, content):
    assert read(content) == EVENTS


def test_gzip(read):
    zipped = gzip.compress(CLEAN.encode())
    assert read(zipped, name="events.csv.gz") == EVENTS
    with pytest.raises(FileError, match="Cannot read"):
        read(zipped[:-12], name="events.csv.gz")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b",a,1", "user_id is empty"),
        (b"u,a", "only 2 cells"),
        (b"u,a,b,1", "4 cells"),
        (b'u,"a,1', "quote"),
        (b"u,\xe9,1", "UTF-8"),
        (b"u,a,01/02/2024", "ambiguous"),
        (b"u,a,20240102", "may be a date"),
        (b"u,a,1.7E+09", "must be epoch"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_and_stops_nothing(read, row, cause):
    header, rest = CLEAN.encode().split(b"\n", 1)
    first, bad, *others = read(b"\n".join([header, b'"two\nlines",a,1', b"", row, rest]))
    assert (first.user_id, bad.line, others) == ("two\nlines", 5, EVENTS)
    assert cause in bad.reason


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("user_id,item_id,time\nu,a,45306.4375\n", "a spreadsheet's day numbers"),
        ("1,2,3\n", "needs a header with user_id and item_id"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("user_id,item_id,datetime,time\n", "two columns for time"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, cause):
    with pytest.raises(FileError, match=cause):
        read(content)


def test_equal_undated_rows_are_separate_events_with_lasting_ids(read):
    events = read("user_id,item_id\nu,a\nu,b\nu,a\n")
    assert len(set(events)) == 3
    assert {event.time for event in events} == {0}
    assert set(read("user_id,item_id\nv,c\nu,a\nu,a\nu,b\n")) > set(events)


def test_items(read):
    content = 'item_id,title,tags,hidden\n1,"A, ""B""",x| y,TRUE\n2,12" pan,,\n3,,,perhaps\n'
    assert read(content, read_items) == [
        Item("1", 'A, "B"', ["x", "y"], True),
        Item("2", '12" pan', [], None),
        BadRow(4, "hidden is 'perhaps'; write true or false"),
    ]
    assert read("item_id\n1\n", read_items) == [Item("1")]
