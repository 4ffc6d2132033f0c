"""Opens event and item files."""

from pathlib import Path

from .dialect import Dialect
from .events import EventFile
from .items import ItemFile


def read_events(
    path: Path, dialect: Dialect | None = None, items: ItemFile | None = None
) -> EventFile:
    """With `items`, a variant's SKU or a product's name becomes that product's id."""
    return EventFile(path, dialect or Dialect(), items.item_ids() if items else None)


def read_items(path: Path, dialect: Dialect | None = None) -> ItemFile:
    return ItemFile(path, dialect or Dialect())
