"""Joins the rows of a product and its variants, which may lie anywhere in a file."""

import pickle
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, Self

from ..client.messages import Item
from . import offers
from .findings import BadRow

_TABLES = """
    PRAGMA cache_size = -32768;
    CREATE TABLE seen (item_id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE rows (item_id TEXT, variant_id TEXT, parent_id TEXT, row BLOB);
    CREATE INDEX by_item ON rows (item_id);
    CREATE INDEX by_variant ON rows (variant_id);
"""
# A row's product is its parent, by SKU or by id, or else the first row with its own id.
_BY_PRODUCT = """
    SELECT CASE WHEN parent_id = '' THEN (SELECT min(rowid) FROM rows WHERE item_id = own.item_id)
        ELSE coalesce(
            (SELECT min(rowid) FROM rows WHERE variant_id = own.parent_id AND parent_id = ''),
            (SELECT min(rowid) FROM rows WHERE item_id = substr(own.parent_id, 4) AND parent_id = ''
                AND own.parent_id LIKE 'id:%')
        ) END AS product, row
    FROM rows AS own ORDER BY product, parent_id != '', rowid
"""


class ProductRow(NamedTuple):
    line: int
    item: Item
    variant_id: str  # The SKU.
    parent_id: str  # WooCommerce's: a SKU, or an id as in `id:44`.
    is_in_stock: bool | None

    @property
    def offer(self) -> Item:
        """The item, unlisted if this row's stock has run out."""
        if self.is_in_stock is None:
            return self.item
        return replace(self.item, missing=bool(self.item.missing) or not self.is_in_stock)


class ItemIds(NamedTuple):
    """The product that an order line stands for."""

    by_id: dict[str, str]
    by_sku: dict[str, str]
    by_title: dict[str, str | None]  # None if several products have it.

    def find(self, is_sku: bool, name: str | None) -> str | None:
        """A SKU may be a number that is also another product's id."""
        first, second = (self.by_sku, self.by_id) if is_sku else (self.by_id, self.by_sku)
        if name and (product := first.get(name) or second.get(name)):
            return product
        while name and name not in self.by_title:  # A variant is called "Product - Blue / M".
            name = name.rpartition(" - ")[0]
        return self.by_title[name] if name else None


class Products:
    """A nameless database spills to a temporary file, so memory does not grow with the rows."""

    def __enter__(self) -> Self:
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def is_repeat(self, item_id: str) -> bool:
        return not self._database.execute(
            "INSERT OR IGNORE INTO seen VALUES (?)", [item_id]
        ).rowcount

    def add(self, row: ProductRow) -> None:
        fields = row.item.item_id, row.variant_id, row.parent_id, pickle.dumps(row)
        self._database.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", fields)

    def merged(self) -> Iterator[tuple[int, Item] | BadRow]:
        for rows in self._groups():
            first = rows[0]
            if first.parent_id:
                yield BadRow(first.line, f"its parent {first.parent_id!r} is not in the file")
                continue
            # Rows for further images have neither a price nor a stock.
            variants = [row for row in rows if row.parent_id] or [
                row
                for row in rows
                if row.is_in_stock is not None or row.item.numbers.get("price") is not None
            ]
            yield first.line, offers.merged(first.item, [row.offer for row in variants])

    def item_ids(self) -> ItemIds:
        ids = ItemIds({}, {}, {})
        for rows in (rows for rows in self._groups() if not rows[0].parent_id):
            product = rows[0].item.item_id
            for row in rows:
                ids.by_id[row.item.item_id] = ids.by_sku[row.variant_id] = product
                if (title := row.item.title) and ids.by_title.setdefault(title, product) != product:
                    ids.by_title[title] = None
        return ids

    def _groups(self) -> Iterator[list[ProductRow]]:
        for product, found in groupby(self._database.execute(_BY_PRODUCT), lambda pair: pair[0]):
            rows = [pickle.loads(row) for _, row in found]
            yield from [rows] if product else ([row] for row in rows)
