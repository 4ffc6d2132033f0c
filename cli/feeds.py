"""`import items --hide-missing`: the file is the whole catalogue, and what it lacks is hidden."""

from dataclasses import replace

from ..client import Client, Item, Written
from ..client.csv_records import BadRow
from ..client.files import Entries
from .importing import check_only, import_entries
from .output import UserError

USUAL_MISSING_SHARE = 0.2


def sync(feed: Entries[Item], client: Client, most_share: float, is_dry: bool) -> int:
    """Returns how many rows were rejected."""

    def send(items: list[Item]) -> Written:
        return client.upsert_items(replace(item, missing=bool(item.missing)) for item in items)

    missing = _missing_from(feed, client, most_share)
    rejected = import_entries("items", feed, check_only if is_dry else send, is_dry)
    if not is_dry:
        client.upsert_items(Item(item_id, missing=True) for item_id in missing)
    print(f"missing: {len(missing):,} {'would be ' * is_dry}hidden")
    return rejected


def _missing_from(feed: Entries[Item], client: Client, most_share: float) -> list[str]:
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
    listed = [i.item_id for i in client.list_items() if not (i.hidden or i.missing or i.deleted)]
    missing = [item_id for item_id in listed if item_id not in fed]
    if len(missing) > most_share * len(listed):
        raise UserError(
            f"{feed.table.path} lacks {len(missing):,} of the {len(listed):,} listed items, so it "
            "looks cut short, and nothing was imported. If that is right, pass --max-missing 1."
        )
    return missing
