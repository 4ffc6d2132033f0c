"""`import items --hide-missing`: the file is the whole catalogue, and what it lacks is hidden."""

from ..client import Client, Item
from ..files.findings import BadRow
from ..files.items import ItemFile
from ..runtime.reporting import UserError
from .importing import import_items


def sync(feed: ItemFile, client: Client, most_share: float, is_dry: bool) -> int:
    """Returns how many rows were rejected."""

    missing = _missing_from(feed, client, most_share)
    rejected = import_items(feed, client, is_dry, is_whole=True)
    if not is_dry:
        client.upsert_items(Item(item_id, missing=True, events_only=True) for item_id in missing)
        client.end_feed()
    print(f"missing: {len(missing):,} {'would be ' * is_dry}hidden")
    return rejected


def _missing_from(feed: ItemFile, client: Client, most_share: float) -> list[str]:
    """The listed items that the feed lacks. Read before any write, so a refusal changes nothing."""
    if feed.table.path.exists() and not feed.table.path.is_file():
        raise UserError("--hide-missing reads the feed twice, so it needs a file and not a pipe.")
    fed = set()
    for row in feed:
        if isinstance(row, BadRow):
            raise UserError(
                f"{feed.table.path}, line {row.line}: {row.reason}. The feed may be cut short, and "
                "that row's item would be hidden, so nothing was imported."
            )
        fed.add(row[1].item_id)
    shown = {  # Not whole items, whose embeddings might not fit in memory.
        item.item_id: item.events_only
        for item in client.list_items()
        if not (item.hidden or item.missing or item.deleted)
    }
    has_feed = client.status().has_feed  # After a feed, items known only from events are unlisted.
    listed = {item_id for item_id, events_only in shown.items() if not (has_feed and events_only)}
    if len(lacking := listed - fed) > most_share * len(listed):
        raise UserError(
            f"{feed.table.path} lacks {len(lacking):,} of the {len(listed):,} listed items, so it "
            "looks cut short, and nothing was imported. If that is right, pass --max-missing 1."
        )
    return [item_id for item_id in shown if item_id not in fed]
