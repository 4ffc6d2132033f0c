"""The calls on the catalogue."""

import time
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ...core.catalogue import Item
from ...protos.v1 import recommender_pb2 as pb
from ...store.items import MAX_STORED_NUMBERS, ItemChange, OtherLength
from ...store.store import Store
from ..replica import Replica
from ..turns import next_turn
from . import tokens, validation
from .validation import NotFoundError

_PAGE_ITEMS = 1000
_MOST_FOUND, _TITLES_PER_TURN = 20, 5000
_NO_ROOM = f"numbers would take the item past {MAX_STORED_NUMBERS:,} of them; clear some first"


class ItemCalls:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica

    def upsert_items(self, request: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        changes, rejected = validation.sift("items", request.items, validation.item_change)
        places = sorted({*range(len(request.items))} - {entry.index for entry in rejected})
        for place, reason in self.write(changes).items():
            rejected.append(pb.Rejection(index=places[place], reason=reason))
        if request.ends_feed:
            self._store.items.note_feed()
        rejected.sort(key=lambda entry: entry.index)
        return pb.UpsertItemsResponse(
            accepted=len(request.items) - len(rejected), rejected=rejected
        )

    def delete_item(self, request: pb.DeleteItemRequest) -> pb.DeleteItemResponse:
        self.write([validation.item_change(pb.Item(item_id=request.item_id, deleted=True))])
        return pb.DeleteItemResponse()

    def get_item(self, request: pb.GetItemRequest) -> pb.Item:
        validation.check_id("item_id", request.item_id)
        self._replica.catch_up()
        number = self._replica.catalogue.numbers.get(request.item_id)
        item = None if number is None else self._store.items.page(number, 1)[0][0]
        if item is None or item.deleted:
            raise NotFoundError("item_id names " + ("a deleted item" if item else "no known item"))
        return _message(item)

    def list_items(self, request: pb.ListItemsRequest) -> pb.ListItemsResponse:
        start = int(tokens.read("items", request.page_token).sum())
        self._replica.catch_up()
        items, has_more = self._store.items.page(start, _PAGE_ITEMS)
        return pb.ListItemsResponse(
            items=map(_message, items),
            next_page_token=tokens.write("items", [start + len(items)] if has_more else []),
        )

    def find_items(self, request: pb.FindItemsRequest) -> pb.FindItemsResponse:
        validation.check_id("query", request.query if request.query.strip() else "")
        self._replica.catch_up()
        catalogue = self._replica.catalogue
        named = catalogue.known(dict.fromkeys([request.query, request.query.strip()])).tolist()
        titled = (n for n in _titled(catalogue.titles, request.query) if n not in named)
        items = (item for item in map(catalogue.item, chain(named, titled)) if not item.deleted)
        found = [
            pb.Item(item_id=item.item_id, title=item.title, tags=item.tags)
            for item in islice(items, _MOST_FOUND + 1)
        ]
        return pb.FindItemsResponse(items=found[:_MOST_FOUND], has_more=len(found) > _MOST_FOUND)

    def write(self, changes: list[ItemChange], is_backup: bool = False) -> dict[int, str]:
        """Returns why changes were refused, by their places. A backup's items are not new."""
        self._replica.check_store()
        self._replica.catch_up()  # Finds out before the write if Redis has lost its data.
        outcomes = self._store.items.upsert(changes, not is_backup, 0 if is_backup else time.time())
        return {
            place: _NO_ROOM if outcome is None else _other_length(changes[place], outcome)
            for place, outcome in enumerate(outcomes)
            if not isinstance(outcome, int)
        }


def _titled(titles: list[str], query: str) -> Iterator[int]:
    """The items whose titles contain every word."""
    words = query.casefold().split()
    for start in range(0, len(titles), _TITLES_PER_TURN):
        next_turn()
        left = [*enumerate(map(str.casefold, titles[start : start + _TITLES_PER_TURN]), start)]
        for word in words:
            left = [entry for entry in left if word in entry[1]]
        yield from (number for number, _ in left)


def _other_length(change: ItemChange, stored: OtherLength) -> str:
    return (
        f"embedding has {len(change.get('embedding', b'')) // 4:,} numbers, and the stored ones "
        f"have {stored.length:,}; to change the length, first remove them all"
    )


def _message(item: Item) -> pb.Item:
    message = pb.Item(
        item_id=item.item_id,
        title=item.title,
        tags=item.tags,
        hidden=item.hidden,
        numbers=item.numbers,
        missing=item.missing,
        deleted=item.deleted,
        events_only=item.events_only,
        embedding=np.frombuffer(item.embedding, "<f4").tolist(),
        description=item.description,
    )
    for field in validation.ITEM_TIMES:
        if seconds := getattr(item, field):
            getattr(message, field).FromMicroseconds(round(seconds * 1e6))
    return message
