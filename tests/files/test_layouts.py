"""Files in a user's own layout: finding their columns, cells and rows."""

import json

import pytest
from readings import TIME, brief, entries

from tiderank.client import Event, Item
from tiderank.files.dialect import Dialect
from tiderank.files.findings import BadRow, FileError
from tiderank.files.readers import read_events, read_items


@pytest.mark.parametrize("separator", ["\t", "::", ","])
@pytest.mark.parametrize("header", ["", "who,what,stars,when\n", "a,b,c,d\n"])
def test_columns_by_position(file, separator, header):
    path = file(f"{header}3,1,5,{TIME}\n4,2,1,{TIME}\n".replace(",", separator))
    with pytest.raises(FileError, match="by position, as in --column user_id=1"):
        entries(read_events(path))
    columns = [("user_id", "1"), ("item_id", "2"), ("rating", "3"), ("time", "4")]
    assert entries(read_events(path, Dialect(columns))) == [
        Event("3", "1", "like", TIME),
        Event("4", "2", "dislike", TIME),
    ]


def test_a_header_with_types(file):
    rows = f"user_id:token\titem_id:token\ttimestamp:float\nu\ti\t{TIME}\n"
    assert entries(read_events(file(rows, "a.inter"))) == [Event("u", "i", time=TIME)]


def test_fallbacks(file):
    reader = read_events(path := file("visit_session,user,item\ns1,NA,a\ns2,7,a\n"))
    assert "missing id" in entries(reader)[0].reason
    assert "--column user_id=user,visit_session" in str(reader.table.findings.remarks)
    events = entries(read_events(path, Dialect([("user_id", "user,visit_session")])))
    assert [event.user_id for event in events] == ["s1", "7"]
    with pytest.raises(FileError, match="has no column 'sesion'"):
        entries(read_events(path, Dialect([("user_id", "user,sesion")])))


def test_paths_into_json(file):
    rows = [{"who": {"id": 7}, "cart": [{"sku": "a"}, {"sku": "b"}], "app": {"os": "ios"}}]
    columns = [("user_id", "who.id"), ("item_id", "cart.sku"), ("context", "app.os")]
    events = entries(read_events(file(rows), Dialect(columns)))
    assert [(e.user_id, e.item_id, e.context) for e in events] == [
        ("7", "a", ("app.os:ios",)),
        ("7", "b", ("app.os:ios",)),
    ]
    second = Dialect([columns[0], ("item_id", "cart.1.sku")])
    assert brief(read_events(file(rows), second)) == [("7", "b", "view", None)]


def test_commas_part_tags_where_the_file_shows_it(file):
    shown = read_items(file('id,tags\n1,"red, big"\n2,red\n'))
    assert entries(shown)[0].tags == ["red", "big"]
    unclear = read_items(file('id,tags\n1,"Pots, pans"\n2,Knives\n'))
    assert entries(unclear)[0].tags == ["Pots, pans"]
    assert "--tag-separator" in str(unclear.table.findings.remarks)


def test_a_spreadsheet_of_items(file):
    rows = "sku,name,tags,price,stock\na,Awl,x,\\N,3\nb,Bit,y,2,0\na,,,,\nGrand Total,,,2,3\n"
    awl, bit, again, total = entries(read_items(file(rows)))
    assert (awl.numbers, awl.missing, bit.missing) == ({"price": None}, False, True)
    assert again == Item("a")
    assert (total.line, "totals" in total.reason) == (5, True)


def test_a_column_that_may_matter_is_asked_about(file):
    reader = read_events(file("user,item,my_rating,amount,page\nu,i,3,5,home\n"))
    entries(reader)
    rating, value = reader.table.findings.remarks
    assert "rating=my_rating" in rating and "value=amount" in value


def test_lists_and_formulas_in_a_csv_cell(file):
    rows = 'item_id,title,tags,numbers\n\'-1,\'\'=A1,"[""a|b"", ""\\ud83d\\ude00""]","{""n"": 2}"\n'
    assert entries(read_items(file(rows + "'tis,'\tx,[],{}\n"))) == [
        Item("-1", "'=A1", ["a|b", "😀"], numbers={"n": 2}),
        Item("'tis", "\tx", []),
    ]


def test_a_json_array_keeps_its_lines(file):
    rows = [{"item_id": str(n), "title": "x" * n} for n in range(1, 50)]
    found = [*read_items(file(json.dumps(rows, indent=1), "a.json"))]
    assert [(line, item.item_id) for line, item in found] == [
        (4 * n - 2, str(n)) for n in range(1, 50)
    ]


def test_lines_stay_true_among_long_cells_and_bad_rows(file):
    rows = 'u,a,"one\n\n""two"""\nu,b\n\nu,"c"x,\nu,d,\n' * 30
    found = [*read_events(file("user_id,item_id,note\n" + rows))]
    good = [(row[0], row[1].item_id) for row in found if not isinstance(row, BadRow)]
    assert good == [(7 * n + line, item) for n in range(30) for line, item in [(2, "a"), (8, "d")]]
    bad = [row.line for row in found if isinstance(row, BadRow)]
    assert bad == [7 * n + line for n in range(30) for line in (5, 7)]


@pytest.mark.parametrize("end", ["", "]", '], "more": [{"id": "b"}]}'])
def test_a_wrapped_array_loses_no_rows_in_silence(file, end):
    with pytest.raises(FileError, match="cut short"):
        entries(read_items(file('{"items": [{"id": "a"}' + end, "a.json")))


def test_a_row_that_lists_items_is_no_wrapper(file):
    assert entries(read_items(file([{"id": "kit", "items": [{"id": "pen"}]}]))) == [Item("kit")]


def test_a_date_under_another_name_is_read_or_asked_about(file):
    rows = "user_id,item_id,{}\nu,a,2024-01-31 18:05\n"
    for name in ("Order Date", "t_dat"):
        assert entries(read_events(file(rows.format(name))))[0].time == TIME
    for name in ("sale_dt", "date_added", "Kaufdatum"):
        with pytest.raises(FileError, match="may have its time"):
            entries(read_events(file(rows.format(name))))
