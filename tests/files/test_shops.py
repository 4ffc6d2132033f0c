"""Shop systems' exports of products and orders, in their makers' own columns."""

import json

import pytest
from readings import TIME, brief, entries

from tiderank.client import Event, Item
from tiderank.files.dialect import Dialect
from tiderank.files.findings import BadRow, FileError
from tiderank.files.readers import read_events, read_items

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


@pytest.mark.parametrize("price", ["12,50 zł", "12.50SEK", "R$ 12,50", "kr. 12,50", "12,50 ₽"])
def test_a_feed_with_local_prices_and_bare_quotes(file, price):
    rows = f'id\ttitle\tprice\tavailability\na\t"Big" pan\t{price}\thttps://schema.org/SoldOut\n'
    assert entries(read_items(file(rows))) == [
        Item("a", '"Big" pan', numbers={"price": 12.5}, missing=True)
    ]
