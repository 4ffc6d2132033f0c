"""The calls on the catalogue."""

from ..protos.v1 import recommender_pb2 as pb
from ..ranking.catalogue import Item
from ..store.items import ItemChange
from ..store.store import Store
from . import tokens, validation
from .replica import Replica
from .validation import NotFoundError

_PAGE_ITEMS = 1000


class ItemCalls:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica

    def upsert_items(self, request: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        changes, rejected = validation.sift("items", request.items, validation.item_change)
        self._write(changes)
        return pb.UpsertItemsResponse(accepted=len(changes), rejected=rejected)

    def delete_item(self, request: pb.DeleteItemRequest) -> pb.DeleteItemResponse:
        self._write([validation.item_change(pb.Item(item_id=request.item_id, deleted=True))])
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

    def _write(self, changes: list[ItemChange]) -> None:
        self._replica.check_store()
        self._replica.catch_up()  # Finds out before the write if Redis has lost its data.
        self._store.items.upsert(changes)


def _message(item: Item) -> pb.Item:
    message = pb.Item(
        item_id=item.item_id,
        title=item.title,
        tags=item.tags,
        hidden=item.hidden,
        numbers=item.numbers,
        missing=item.missing,
        deleted=item.deleted,
    )
    for field in validation.WINDOW_FIELDS:
        if seconds := getattr(item, field):
            getattr(message, field).FromMicroseconds(round(seconds * 1e6))
    return message
