"""The exports of trackers, rating sites and other recommenders."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from readings import TIME, entries

from tiderank.client import Event, Item
from tiderank.files.dialect import Dialect
from tiderank.files.findings import FileError
from tiderank.files.readers import read_events, read_items


@pytest.mark.parametrize(
    ("ratings", "scale", "expected"),
    [
        ("0.5 2 2.5 3.5 4 5", None, "dislike dislike view view like like"),
        ("1 4 5 7 8 10", None, "dislike dislike view view like like"),
        ("-1 1", None, "dislike like"),
        ("0 1 10 NA", (1, 10), "view dislike like view"),
        ("0 1", (0, 1), "dislike like"),
        *((unclear, None, None) for unclear in ("0 1", "1 1", "0 3 10", "2 3", "12 80")),
    ],
)
def test_ratings(file, ratings, scale, expected):
    rows = "user_id,item_id,rating\n" + "".join(f"u,i,{own}\n" for own in ratings.split())
    reader = read_events(file(rows), Dialect(rating_scale=scale))
    if expected:
        assert [event.type for event in entries(reader)] == expected.split()
    else:
        with pytest.raises(FileError, match=r"unclear.*--rating-scale"):
            entries(reader)


def test_a_rating_does_not_replace_another_type(file):
    rows = "user_id,item_id,type,rating\nu,i,purchase,1\nu,i,rated,1\nu,i,,5\nu,i,view,good\n"
    types = [event.type for event in entries(read_events(file(rows)))]
    assert types == ["purchase", "dislike", "like", "view"]


def test_amazon_reviews(file):
    old = {"reviewerID": "u", "asin": "i", "overall": 5.0, "unixReviewTime": TIME, "reviewTime": ""}
    new = {"user_id": "u", "asin": "x", "parent_asin": "i", "rating": 5, "timestamp": TIME * 1000}
    for review in (old, new):
        assert entries(read_events(file([review]))) == [Event("u", "i", "like", TIME)]


def test_google_analytics_as_json_or_parquet(file, tmp_path):
    common = {
        "event_date": "20240131",
        "event_timestamp": TIME * 10**6,
        "user_id": None,
        "user_pseudo_id": "p.1",
        "event_params": [{"key": "page", "value": {"int_value": None, "string_value": "home"}}],
    }
    bought = [{"item_id": name, "price": 2.5, "quantity": 2} for name in "ab"]
    rows = [
        common | {"event_name": "page_view", "items": []},
        common | {"event_name": "purchase", "items": bought},
    ]
    pq.write_table(pa.Table.from_pylist(rows), table := tmp_path / "a.parquet")
    first = Event("p.1", "a", "purchase", TIME, value=5, context=["event_params.page:home"])
    for path in (file(rows), table):
        reader = read_events(path, Dialect([("context", "event_params.page")]))
        assert entries(reader) == [first, replace(first, item_id="b")]
        assert reader.table.findings.left_out == {"name no item": 1}


def test_segment(file):
    common = {"anonymousId": "v", "type": "track", "timestamp": TIME, "context": {"ip": "::1"}}
    order = {"products": [{"product_id": "a", "price": 3, "quantity": 2}] * 2}
    rows = [
        common | {"messageId": "1", "event": "Product Viewed", "properties": {"product_id": "a"}},
        common | {"messageId": "2", "type": "identify", "userId": "u", "traits": {}},
        common | {"messageId": "3", "event": "Order Completed", "userId": "u", "properties": order},
    ]
    assert entries(read_events(file(rows))) == [
        Event("v", "a", "product viewed", TIME, "1"),
        Event("u", "a", "order completed", TIME, "3", value=6),
        Event("u", "a", "order completed", TIME, "3-2", value=6),
    ]


def test_gorse_labels_keep_what_is_usable(file):
    labels = [[1, 2.5, "a", "x" * 300], {"size": {"eu": 42, "fit": ["slim"]}, "new": True}]
    reader = read_items(file([{"ItemId": "i", "Labels": own} for own in labels]))
    assert [(item.tags, item.numbers) for item in entries(reader)] == [
        (["1", "2.5", "a"], {}),
        (["size.fit:slim", "new:true"], {"size.eu": 42}),
    ]
    assert reader.table.findings.unused_cells["tags"][0] == 1
    (item,) = entries(read_items(file("ITEM_ID,GENRES,GENRE_L2,GENRE_L3\ni,a,b,c\n")))
    assert item.tags == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["class", "genre"])
def test_recboles_tags_are_split_at_spaces(file, name):
    rows = f"item_id:token\tmovie_title:token_seq\t{name}:token_seq\n1\tLow Tide\tDrama War\n"
    assert entries(read_items(file(rows))) == [Item("1", "Low Tide", ["Drama", "War"])]


def test_book_crossing(file):
    ratings = file("User-ID;ISBN;Book-Rating\n1;007X;0\n2;007X;9\n")
    events = entries(read_events(ratings, Dialect(rating_scale=(1, 10))))
    assert [(event.item_id, event.type) for event in events] == [("007X", "view"), ("007X", "like")]
    assert entries(read_items(file("ISBN;Book-Title\n007X;Tides\n"))) == [Item("007X", "Tides")]
