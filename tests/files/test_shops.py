"""The exports of shop systems, trackers and rating sites, in their makers' own columns."""

import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tiderank.client import Event, Item
from tiderank.files.dialect import Dialect
from tiderank.files.findings import BadRow, FileError
from tiderank.files.readers import read_events, read_items

TIME = 1_706_724_300  # 2024-01-31 18:05:00 UTC

SHOPIFY_PRODUCTS = """\
tee,Tee,"<p>Soft &amp;
<b>light</b></p>",Acme,Apparel > Tops,"cotton, summer",TRUE,T-S,shopify,0,deny,10.00,active
tee,,,,,,,T-M,shopify,3,deny,12.00,
cap,Cap,,,,,TRUE,C-1,shopify,0,deny,8.00,active
bag,Bag,,,,,TRUE,,,0,deny,30.00,active
tee,,,,,,,,,,,,
pin,Pin,,,,,TRUE,P-1,shopify,-2,continue,2.00,active
mat,Mat,,,,,TRUE,M-1,shopify,9,deny,5.00,draft
"""
SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Vendor,Product Category,Tags,Published,Variant SKU,"
    "Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,"
    "Variant Price,Status\n",
    "URL handle,Title,Description,Vendor,Product category,Tags,Published on online store,SKU,"
    "Inventory tracker,Inventory quantity,Continue selling when out of stock,Price,Status\n",
]
SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,\
Lineitem sku,Cancelled at
#1,ann@example.com,paid,66.00,2024-01-31 19:05:00 +0100,2,Tee - M,12.00,T-M,
#1,,,,,1,Tee - M,12.00,T-M,
#1,,,,,1,Bag - Red,30.00,,
#2,,refunded,10.00,2024-01-31 18:05:00 +0000,1,Cap,8.00,C-1,
#2,,,,,1,Pin,2.00,P-1,
#3,bo@example.com,paid,5.00,2024-01-31 18:05:00 +0000,1,Mat,5.00,M-1,2024-02-01 09:00:00 +0000
"""


@pytest.fixture(params=[2**20, 300], ids=["one piece", "many pieces"])
def file(request, tmp_path, monkeypatch):
    monkeypatch.setattr("tiderank.files.text.PIECE_BYTES", request.param)

    def file(content, name="a.csv"):
        if isinstance(content, list):
            content, name = "".join(json.dumps(row) + "\n" for row in content), "a.jsonl"
        (path := tmp_path / name).write_text(content)
        return path

    return file


def entries(reader):
    return [row if isinstance(row, BadRow) else row[1] for row in reader]


def brief(reader):
    return [(e.user_id, e.item_id, e.type, e.value) for e in entries(reader)]


@pytest.mark.parametrize("header", SHOPIFY_HEADERS)
def test_shopify_products(file, header):
    tee, *others = entries(read_items(file(header + SHOPIFY_PRODUCTS)))
    tags = ["cotton", "summer", "vendor:Acme", "Apparel", "Tops"]
    assert tee == Item(
        "tee", "Tee", tags, numbers={"price": 12}, missing=False, description="Soft & light"
    )
    unlisted = {item.item_id: item.missing for item in others}
    assert unlisted == {"cap": True, "bag": False, "pin": False, "mat": True}


def test_shopify_orders_join_their_products(file):
    products = read_items(file(SHOPIFY_HEADERS[0] + SHOPIFY_PRODUCTS, "products.csv"))
    orders = read_events(file(SHOPIFY_ORDERS), items=products)
    assert brief(orders) == [
        ("ann@example.com", "tee", "purchase", 24),
        ("ann@example.com", "tee", "purchase", 12),
        ("ann@example.com", "bag", "purchase", 30),
        ("#2", "cap", "purchase", 8),
        ("#2", "cap", "refund", 8),
        ("#2", "pin", "purchase", 2),
        ("#2", "pin", "refund", 2),
        ("bo@example.com", "mat", "order_cancelled", None),
    ]
    first, second, *_ = events = entries(orders)
    assert {round(event.time) for event in events} == {TIME}
    assert first.event_id != second.event_id and events == entries(orders)
    alone = read_events(file(SHOPIFY_ORDERS))
    assert [event.item_id for event in entries(alone)][1:3] == ["T-M", "Bag - Red"]
    assert "--items" in str(alone.table.findings.remarks)


def test_a_sku_of_digits_is_not_taken_for_an_id(file):
    products = "ID,SKU,Regular price,Published\n1,'2,5,1\n2,x,5,1\n"
    orders = read_events(file("user,sku\nu,2\nu,gone\n"), items=read_items(file(products, "b.csv")))
    assert [event.item_id for event in entries(orders)] == ["1", "gone"]
    assert orders.table.findings.unknown_products == 1


def test_a_translated_woocommerce_export_is_asked_about(file):
    path = file("ID,Name,Publié\n1,Bol,1\n2,Brouillon,-1\n")
    with pytest.raises(FileError, match="--column available=NAME"):
        entries(read_items(path))
    named = entries(read_items(path, Dialect([("available", "Publié")])))
    assert [item.missing for item in named] == [False, True]


def test_woocommerce_products(file):
    rows = r"""ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Sale price,Regular price,\
Date sale price ends,Categories,Tags,Parent
9,variation,h-red,Hood - Red,1,visible,1,40,45,,,,hood
5,variable,hood,Hood,1,visible,1,,,,"Wear > Hoods, Sale","warm\, dry, wool",
6,variable,,Sock,1,visible,1,,,,,,
7,simple,belt,'=Belt,1,catalog,backorder,5,9,2020-01-01,,,
8,simple,cap,Cap,'-1,visible,1,,9,,,,
10,variation,h-blue,Hood - Blue,1,visible,0,,20,,,,hood
11,variation,,Sock - S,1,visible,0,,3,,,,id:6
12,variation,,Lost - S,1,visible,1,,3,,,,id:99
""".replace("\\\n", "")
    orphan, hood, *others = entries(read_items(file(rows)))
    assert orphan == BadRow(9, "its parent 'id:99' is not in the file")
    tags = ["Wear", "Hoods", "Sale", "warm, dry", "wool"]
    assert hood == Item("5", "Hood", tags, numbers={"price": 40}, missing=False)
    assert [(item.title, item.numbers["price"], item.missing) for item in others] == [
        ("Sock", 3, True),
        ("=Belt", 9, False),
        ("Cap", 9, True),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        """Order Number,Order Status,Order Date,Email (Billing),SKU,Quantity (- Refund),Item Cost
1,Completed,2024-01-31 18:05,a@example.com,5,2,4
1,Completed,2024-01-31 18:05,a@example.com,6,1,3
2,Failed,2024-01-31 18:05,b@example.com,5,1,4
""",
        """order_id,order_date,status,customer_id,billing_email,line_item_1,line_item_2,line_item_3
1,2024-01-31 18:05:00,wc-completed,0,a@example.com,\
name:A|product_id:5|quantity:2|total:8.00,name:B|product_id:6|quantity:1|total:3.00,
2,2024-01-31 18:05:00,failed,4,b@example.com,name:A|product_id:5|quantity:1|total:4.00,,
""",
        """order_id,order_date,status,billing_email,line_items
1,2024-01-31 18:05:00,processing,a@example.com,\
id:70|product_id:5|quantity:2|total:8.00;id:71|product_id:6|quantity:1|total:3.00
""",
    ],
    ids=["a row for each line", "a column for each line", "all lines in a cell"],
)
def test_woocommerce_orders(file, rows):
    assert entries(read_events(file(rows))) == [
        Event("a@example.com", "5", "purchase", TIME, value=8),
        Event("a@example.com", "6", "purchase", TIME, value=3),
    ]


def test_a_merchant_feed_as_a_table_or_as_xml(file):
    table = """id\ttitle\tavailability\tprice\tsale price\tsale_price_effective_date\tproduct_type
a\tOak, oiled\tin_stock\t9.00 EUR\t7.00 EUR\t2020-01-01T00:00Z/2999-01-01T00:00Z\tHome > Desks
b\tAsh\tout of stock\t5.00 EUR\t4.00 EUR\t2020-01-01T00:00Z/2020-02-01T00:00Z\t
"""
    names, *rows = [line.replace("e p", "e_p").split("\t") for line in table.splitlines()]
    items = (
        "".join(f"<g:{n}>{cell}</g:{n}>" for n, cell in zip(names, row, strict=True))
        for row in rows
    )
    xml = '<rss xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>\n'
    xml += "".join(f"<item>{item}</item>\n" for item in items) + "</channel></rss>"
    expected = [
        (2, Item("a", "Oak, oiled", ["Home", "Desks"], numbers={"price": 7}, missing=False)),
        (3, Item("b", "Ash", [], numbers={"price": 5}, missing=True)),
    ]
    assert [*read_items(file(table))] == [*read_items(file(xml, "a.xml"))] == expected
    with pytest.raises(FileError, match="not XML"):
        entries(read_items(file(xml[:-9], "a.xml")))


def test_order_lines_with_returns_guests_and_equal_lines(file):
    rows = "order_id,customer_id,sku,qty,unit_price,time\n" + f"7,7,a,3,1.10,{TIME}\n" * 40
    orders = read_events(file(rows + f"8,,a,1,2,{TIME}\n9,7,a,-2,1.10,{TIME}\n9,7,b,0,1,{TIME}\n"))
    assert brief(orders)[39:] == [
        ("7", "a", "purchase", 3.3),
        ("order:8", "a", "purchase", 2),
        ("7", "a", "refund", 2.2),
    ]
    assert len({event.event_id for event in entries(orders)}) == 40
    assert orders.table.findings.left_out == {"have a quantity of 0": 1}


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


def test_a_lines_discount_comes_off_its_value(file):
    rows = """Name,Email,Lineitem quantity,Lineitem sku,Lineitem price,Lineitem discount
#1,a@example.com,3,pen,2.00,1.50
#1,,1,ink,4.00,
"""
    assert [event.value for event in entries(read_events(file(rows)))] == [4.5, 4]


def test_an_order_with_quantities_net_of_refunds_undoes_its_purchase(file):
    rows = """Order Number,Order Status,Order Date,Email (Billing),Item Name,Quantity (- Refund)
1,{},2024-01-31 18:05,a@example.com,Pen,{}
"""
    [bought] = entries(read_events(file(rows.format("Completed", 1))))
    again, refund = entries(read_events(file(rows.format("Refunded", 0))))
    assert (again, refund.type, refund.item_id) == (bought, "refund", "Pen")


def test_deleted_products_do_not_become_one_item(file):
    rows = """order_id,billing_email,line_item_1,line_item_2
1,a@example.com,name:Pen|product_id:0|sku:P1,name:Ink|product_id:0|sku:
"""
    assert [event.item_id for event in entries(read_events(file(rows)))] == ["P1", "Ink"]


@pytest.mark.parametrize("indent", [None, 1])
def test_shopifys_products_json(file, indent):
    def product(number, *variants):
        return {"id": number, "handle": "h", "tags": "red, big", "variants": variants}

    tracked = {"inventory_management": "shopify", "inventory_policy": "deny"}
    products = [
        product(1, {"price": "3.00", "available": False}, {"price": "5.00", "available": True}),
        product(2, {"price": "7.00", "inventory_quantity": 0, **tracked}),
    ]
    content = json.dumps({"count": 2, "products": products, "page": {"next": 0}}, indent=indent)
    assert entries(read_items(file(content, "a.json"))) == [
        Item("1", None, ["red", "big"], numbers={"price": 5}, missing=False),
        Item("2", None, ["red", "big"], numbers={"price": 7}, missing=True),
    ]


@pytest.mark.parametrize("end", ["", "]", '], "more": [{"id": "b"}]}'])
def test_a_wrapped_array_loses_no_rows_in_silence(file, end):
    with pytest.raises(FileError, match="cut short"):
        entries(read_items(file('{"items": [{"id": "a"}' + end, "a.json")))


def test_a_row_that_lists_items_is_no_wrapper(file):
    assert entries(read_items(file([{"id": "kit", "items": [{"id": "pen"}]}]))) == [Item("kit")]


@pytest.mark.parametrize("price", ["12,50 zł", "12.50SEK", "R$ 12,50", "kr. 12,50", "12,50 ₽"])
def test_a_feed_with_local_prices_and_bare_quotes(file, price):
    rows = f'id\ttitle\tprice\tavailability\na\t"Big" pan\t{price}\thttps://schema.org/SoldOut\n'
    assert entries(read_items(file(rows))) == [
        Item("a", '"Big" pan', numbers={"price": 12.5}, missing=True)
    ]


@pytest.mark.parametrize("name", ["class", "genre"])
def test_recboles_tags_are_split_at_spaces(file, name):
    rows = f"item_id:token\tmovie_title:token_seq\t{name}:token_seq\n1\tLow Tide\tDrama War\n"
    assert entries(read_items(file(rows))) == [Item("1", "Low Tide", ["Drama", "War"])]


def test_a_date_under_another_name_is_read_or_asked_about(file):
    rows = "user_id,item_id,{}\nu,a,2024-01-31 18:05\n"
    for name in ("Order Date", "t_dat"):
        assert entries(read_events(file(rows.format(name))))[0].time == TIME
    for name in ("sale_dt", "date_added", "Kaufdatum"):
        with pytest.raises(FileError, match="may have its time"):
            entries(read_events(file(rows.format(name))))


def test_book_crossing(file):
    ratings = file("User-ID;ISBN;Book-Rating\n1;007X;0\n2;007X;9\n")
    events = entries(read_events(ratings, Dialect(rating_scale=(1, 10))))
    assert [(event.item_id, event.type) for event in events] == [("007X", "view"), ("007X", "like")]
    assert entries(read_items(file("ISBN;Book-Title\n007X;Tides\n"))) == [Item("007X", "Tides")]
