"""The calls on the catalogue."""

from ...core.catalogue import Item
from ...protos.v1 import recommender_pb2 as pb
from ...store.items import MAX_STORED_NUMBERS, ItemChange
from ...store.store import Store
from ..replica import Replica
from . import tokens, validation
from .validation import NotFoundError

_PAGE_ITEMS = 1000
_NO_ROOM = f"numbers would take the item past {MAX_STORED_NUMBERS:,} of them; clear some first"


class ItemCalls:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica

    def upsert_items(self, request: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        changes, rejected = validation.sift("items", request.items, validation.item_change)
        places = sorted({*range(len(request.items))} - {entry.index for entry in rejected})
        for place, number in zip(places, self.write(changes), strict=True):
            if number is None:
                rejected.append(pb.Rejection(index=place, reason=_NO_ROOM))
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
        catalogue = self._replica.catalogue
        number = catalogue.numbers.get(request.item_id)
        item = None if number is None else catalogue.item(number)
        if item is None or item.deleted:
            raise NotFoundError("item_id names " + ("a deleted item" if item else "no known item"))
        return _message(item)

    def list_items(self, request: pb.ListItemsRequest) -> pb.ListItemsResponse:
        start = int(tokens.read("items", request.page_token).sum())
        self._replica.catch_up()
        catalogue, end = self._replica.catalogue, start + _PAGE_ITEMS
        return pb.ListItemsResponse(
            items=[_message(catalogue.item(n)) for n in range(start, end) if n in catalogue],
            next_page_token=tokens.write("items", [end] if end < catalogue.size else []),
        )

    def write(self, changes: list[ItemChange], is_limited: bool = True) -> list[int | None]:
        self._replica.check_store()
        self._replica.catch_up()  # Finds out before the write if Redis has lost its data.
        return self._store.items.upsert(changes, is_limited)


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
    )
    for field in validation.WINDOW_FIELDS:
        if seconds := getattr(item, field):
            getattr(message, field).FromMicroseconds(round(seconds * 1e6))
    return message
