"""The names that columns usually have, and those of each shop system and data set."""

from .columns import Columns, Format

_ITEM_ID = "product_id, movie_id, article_id, item, product, sku"

_ORDERS_AND_EVENTS = [
    Format(
        "a Shopify order export",
        signs=["Lineitem quantity", "Name"],
        columns={
            "user_id": "Customer ID, Email, Phone",
            "item_id": "Lineitem sku, Lineitem name",
            "time": "Created at, Paid at",
            "order_id": "Name",
            "quantity": "Lineitem quantity",
            "price": "Lineitem price",
            "line_discount": "Lineitem discount",
            "value": "",
            "status": "Financial Status",
        },
        guest_prefix="",
        needs_catalogue=True,
    ),
    Format(
        "a WooCommerce order export",
        signs=[
            "Order Number, Order ID",
            "Email (Billing), Billing Email, Billing Email Address, Customer User, line_item_1",
        ],
        columns={
            "user_id": "Customer User ID, Customer ID, Customer User, Email (Billing), "
            "Billing Email, Billing Email Address, Customer Email",
            "item_id": "Product ID, Item Product ID, SKU, Item SKU, Item Name, Product Name, "
            "line_item_{n}.product_id, line_item_{n}.sku, line_item_{n}.name, "
            "line_items.product_id, line_items.sku, line_items.name",
            "time": "Order Date, Date, Date Created, Paid Date",
            "order_id": "Order Number, Order ID",
            "quantity": "Quantity, Item Quantity, Quantity (- Refund), Qty, "
            "line_item_{n}.quantity, line_items.quantity",
            "price": "Item Cost, Item Price, Price",
            "value": "Item Total, Order Line Total, Line Total, line_item_{n}.total, "
            "line_items.total",
        },
        no_id="0",
        needs_catalogue=True,
    ),
    Format(
        "orders from Shopify's or WooCommerce's API",
        signs=["line_items", "admin_graphql_api_id, financial_status, order_key"],
        columns={
            "user_id": "customer.id, customer_id, email, billing.email",
            "item_id": "line_items.product_id, line_items.sku, line_items.name",
            "time": "created_at, date_created_gmt, date_created",
            "order_id": "id",
            "quantity": "line_items.quantity",
            "price": "line_items.price",
            "line_discount": "line_items.total_discount",
            "value": "",
            "status": "financial_status, status",
        },
        no_id="0",
    ),
    Format(
        "invoices",
        signs=["InvoiceNo, Invoice", "StockCode"],
        columns={
            "user_id": "CustomerID",
            "item_id": "StockCode",
            "time": "InvoiceDate",
        },
        guest_prefix="",
    ),
    Format(
        "a Google Analytics 4 export",
        signs=["event_name", "user_pseudo_id"],
        columns={
            "user_id": "user_id, user_pseudo_id",
            "item_id": "item_id, items.item_id",
            "type": "event_name",
            "time": "event_timestamp",
            "quantity": "quantity, items.quantity",
            "price": "price, items.price",
            "value": "items.item_revenue",
        },
        has_other_events=True,
    ),
    Format(
        "Segment's events",
        signs=[
            "anonymousId, messageId, properties",
            "properties, traits, messageId",
            "event, type",
        ],
        columns={
            "user_id": "userId, anonymousId",
            "item_id": f"item_id, {_ITEM_ID}, properties.products.product_id, "
            "properties.products.id, properties.products.sku, properties.product_id, "
            "properties.item_id, properties.sku",
            "type": "event",
            "time": "timestamp, originalTimestamp, receivedAt",
            "event_id": "event_id, messageId",
            "quantity": "properties.products.quantity, properties.quantity",
            "price": "properties.products.price, properties.price",
            "rating": "properties.rating",
            "context": "",
        },
        has_other_events=True,
    ),
    # Gorse's `Value` is a rating or a count, and not money.
    Format("Gorse's feedback", signs=["FeedbackType"], columns={"value": ""}),
    Format("Book-Crossing's ratings", signs=["ISBN", "Book-Rating"], columns={"item_id": "ISBN"}),
    Format(
        "Amazon reviews",
        signs=["asin, parent_asin", "overall, rating"],
        columns={
            "user_id": "reviewerID",
            "item_id": "item_id, parent_asin, asin",
            "time": "unixReviewTime",
            "rating": "overall",
        },
    ),
]

EVENT_COLUMNS = Columns(
    names={
        "user_id": "",
        "item_id": "",
        "type": "event_type, feedback_type",
        "time": "timestamp, event_time, datetime",
        "date": "",
        "event_id": "",
        "recommendation_id": "",
        "rating": "",
        "quantity": "",
    },
    required=("user_id", "item_id"),
    last_resorts={
        "user_id": "user, customer_id, visitor_id",
        "item_id": _ITEM_ID,
        "type": "event, event_name, action",
        "time": "created_at, ts, order_date, order_time, t_dat",
        "rating": "stars, star_rating, book_rating, review_score, score, event_value",
        "quantity": "qty, quantity_ordered, qty_ordered, item_quantity",
    },
    extras={
        "value": "line_total, sales_value",
        "context": "",
        "price": "unit_price, item_price, product_price",
        "line_discount": "",
        "order_id": "order_number, order_no, invoice_no, invoice_number, invoice_id, invoice",
        "status": "order_status, financial_status",
        "cancelled_at": "canceled_at",
    },
    repeatable=("context",),
    formats=_ORDERS_AND_EVENTS,
    example="--column user_id=1 --column item_id=2 --column rating=3 --column time=4",
    # Events imported without their times would all be doubled by a later import with them.
    suspects={
        ("time", "date"): r"(date|time|timestamp|datum|[ _](at|ts|dt|dat))(:float)?$|^date[ _]"
    },
    doubts={
        "type": r"(behaviou?r|interaction|action|activity)([ _]?type)?$",
        "rating": r"rating|stars|^overall$|^value$",
        "quantity": r"quantity|qty|^units",
        "value": r"(amount|total|revenue|sales)(?!.*[ _]id$)",
        "price": r"price",
        "status": r"status|returned|refunded|cancell?ed",
    },
)

_CATALOGUES = [
    Format(
        "a Shopify product export",
        signs=[
            "Handle, URL handle",
            "Variant Price, Variant SKU, Body (HTML), Option1 Value, Published, URL handle",
        ],
        columns={
            "item_id": "Handle, URL handle",
            "description": "Body (HTML), Description",
            "tags": "Tags",
            "tags.vendor": "Vendor",
            "tags.type": "Type, Custom Product Type",
            "category_path": "Product Category, Standardized Product Type, Standard Product Type",
            "numbers.price": "Variant Price, Price",
            "sale_price": "",
            "available": "Published, Published on online store, Status",
            "stock": "Variant Inventory Qty, Inventory quantity",
            "stock_tracker": "Variant Inventory Tracker, Inventory tracker",
            "backorders": "Variant Inventory Policy, Continue selling when out of stock",
            "variant_id": "Variant SKU, SKU",
        },
        tag_separator=",",
        has_html=True,
        has_variants=True,
    ),
    Format(
        "products from Shopify's API",
        signs=["id", "handle", "variants"],
        columns={
            "item_id": "id",
            "description": "body_html",
            "tags.vendor": "vendor",
            "tags.type": "product_type",
            "numbers.price": "variants.price",
            "stock": "variants.available, variants.inventory_quantity",
            "stock_tracker": "variants.inventory_management",
            "backorders": "variants.inventory_policy",
            "variant_id": "variants.sku",
        },
        tag_separator=",",
        has_html=True,
        has_variants=True,
    ),
    Format(
        "a WooCommerce product export",
        signs=["Regular price", "Visibility in catalog, Is featured?, Published, Parent"],
        columns={
            "item_id": "ID, SKU",
            "description": "Description, Short description",
            "tags": "Categories, Tags",
            "tags.brand": "Brands",
            "numbers.price": "Regular price",
            "sale_from": "Date sale price starts",
            "sale_until": "Date sale price ends",
            "available": "Published, Visibility in catalog, In stock?",
            "stock": "",  # `In stock?` already allows for backorders.
            "variant_id": "SKU",
            "parent_id": "Parent",
        },
        tag_separator=r"(?<!\\),| > ",
        has_html=True,
        has_variants=True,
    ),
    Format(
        "a Google Merchant feed",
        signs=["id", "availability, image_link, google_product_category"],
        columns={
            "item_id": "item_id, id",
            "description": "description, summary",
            "tags.brand": "brand",
            "category_path": "product_type, google_product_category",
            "available": "availability",
            "stock": "",
            "sale_from": "sale_price_effective_date",
            "sale_until": "sale_price_effective_date",
            "available_until": "available_until, expiration_date",
        },
        has_html=True,
    ),
    Format("Book-Crossing's books", signs=["ISBN", "Book-Title"], columns={"item_id": "ISBN"}),
    Format("RecBole's films", signs=["movie_title", "class"], columns={"tags": "class"}),
    Format(
        "Amazon's product data",
        signs=["asin, parent_asin"],
        columns={"item_id": "item_id, parent_asin, asin"},
    ),
]

ITEM_COLUMNS = Columns(
    names={
        "item_id": "",
        "title": "",
        "description": "",
        "tags": "genres, genre, genre_l2, genre_l3, categories, category, labels, "
        "category_l1, category_l2, category_l3",
        "category_path": "",
        "numbers": "",
        "numbers.price": "price",
        "hidden": "is_hidden",
        "available_from": "",
        "available_until": "",
        "missing": "",
        "deleted": "",
        "events_only": "",
    },
    required=("item_id",),
    last_resorts={
        "item_id": f"{_ITEM_ID}, id",
        "title": "name, product_name, headline, movie_title, book_title",
        "description": "comment",
    },
    extras={
        "embedding": "",
        "added_at": "date_added, created_at, date_created, creation_timestamp, published_at",
        "available": "availability, is_available, in_stock, stock_status, status, published, "
        "is_published, active, is_active, enabled, visible, visibility",
        "stock": "stock_quantity, stock_level, inventory, inventory_quantity",
        "stock_tracker": "",
        "backorders": "",
        "sale_price": "special_price",
        "sale_from": "",
        "sale_until": "",
    },
    repeatable=("tags", "category_path", "available"),
    formats=_CATALOGUES,
    example="--column item_id=1 --column title=2 --column tags=3",
    families=("tags", "numbers"),
    # WooCommerce translates its column names, so its drafts would otherwise be listed.
    suspects={("available",): r"^(veröffentlicht|publié|publicado|pubblicato|gepubliceerd)$"},
    doubts={
        "numbers.price": r"price",
        "sale_price": r"(sale|discount|offer|promo).*price",
        "available": r"availab(le|ility)$|status|online",
        "hidden": r"discontinued|archived|disabled|draft|sold.?out|out.?of.?stock",
        "stock": r"(?<!of.)stock(?!.?code)|inventory|quantity|qty",
    },
)
