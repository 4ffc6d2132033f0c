"""What each type of event means."""

import re
from collections.abc import Mapping

from .events import BOUGHT, VIEWED, WANTED

DEFAULT_TYPE, IMPRESSION = "view", "impression"
DEFAULT_WEIGHTS = {
    DEFAULT_TYPE: 1.0,
    "click": 1.0,
    "like": 2.0,
    "cart": 2.0,
    "purchase": 3.0,
    "dislike": -1.0,
    IMPRESSION: 0.0,
}
# Each removal cancels the user's earlier events on its item, up to the weight of the mapped type.
REMOVALS = {"unlike": "like", "remove_from_cart": "cart", "refund": "purchase"}
OUTCOMES = "click", "purchase", "refund"  # What scenarios and experiments count.

# Aliases from Google Analytics 4, Segment and RetailRocket, and other common ones.
_OTHER_NAMES = {
    DEFAULT_TYPE: "viewed view_item item_view product_view product_viewed viewed_product",
    "click": "clicked select_item select_promotion product_clicked promotion_clicked",
    "like": "liked thumbs_up favorite favourite add_to_wishlist product_added_to_wishlist",
    "cart": """addtocart add_to_cart added_to_cart add_to_basket add_to_bag product_added
        added_product product_added_to_cart wishlist_product_added_to_cart begin_checkout
        start_checkout checkout_started add_shipping_info add_payment_info payment_info_entered""",
    "purchase": """purchased buy bought order transaction order_completed completed_order
        checkout_completed""",
    "dislike": "disliked thumbs_down not_interested",
    IMPRESSION: """view_item_list view_promotion view_search_results product_list_viewed
        product_list_filtered promotion_viewed""",
    "unlike": """unliked unfavorite unfavourite remove_from_wishlist
        product_removed_from_wishlist""",
    "remove_from_cart": """removed_from_cart remove_from_basket remove_from_bag product_removed
        removed_product product_removed_from_cart""",
    "refund": """refunded return returned product_returned order_returned order_refunded
        order_cancelled order_canceled""",
}
_USUAL = {name: kind for kind, names in _OTHER_NAMES.items() for name in (kind, *names.split())}


def _plain(name: str) -> str:
    """The same for `add_to_cart`, `addToCart` and `Add to Cart`."""
    return re.sub(r"[\s_.-]", "", name).lower()


_KINDS = {_plain(name): kind for name, kind in _USUAL.items()}


def kind_of(event_type: str) -> str | None:
    """The built-in type that this is an alias of, if any."""
    return _KINDS.get(_plain(event_type))


def is_named(event_type: str, name: str) -> bool:
    """Whether `name` matches the type. A built-in name matches its aliases too."""
    return _plain(name) in (_plain(event_type), _plain(kind_of(event_type) or event_type))


class EventTypes:
    """A positive weight means interest, a negative one a dislike. At 0 it is not trained on."""

    def __init__(self, chosen: Mapping[str, float]) -> None:
        self._chosen = dict(chosen)
        self._in_any_spelling = {_plain(name): weight for name, weight in chosen.items()}

    def weight(self, event_type: str) -> float:
        if (chosen := self._chosen_weight(event_type)) is not None:
            return chosen
        kind = kind_of(event_type)
        return DEFAULT_WEIGHTS.get(kind, 0.0) if kind else self.weight(DEFAULT_TYPE)

    def stage(self, event_type: str) -> int:
        """Anything that outweighs a view, short of a purchase, shows that the item is wanted."""
        if kind_of(event_type) == "purchase":
            return BOUGHT
        return WANTED if self.weight(event_type) > self.weight(DEFAULT_TYPE) else VIEWED

    def takes_back(self, event_type: str) -> float:
        """The greatest weight that this type cancels; 0 unless it is a removal."""
        undone = REMOVALS.get(kind_of(event_type) or "")
        return self.weight(undone) if undone and self._chosen_weight(event_type) is None else 0

    def is_impression(self, event_type: str) -> bool:
        return kind_of(event_type) == IMPRESSION and self._chosen_weight(event_type) is None

    def is_expected(self, event_type: str) -> bool:
        """Whether the name is configured or built in: a bounded set, unlike what clients send."""
        return event_type in self._chosen or event_type.replace(" ", "_") in _USUAL

    def is_known(self, event_type: str) -> bool:
        """Whether it is built in or has a weight, in any spelling."""
        return bool(kind_of(event_type)) or self._chosen_weight(event_type) is not None

    def describe(self, event_type: str) -> str:
        if self.is_impression(event_type):
            return IMPRESSION
        if self.takes_back(event_type):
            return "removal"
        if not self.is_known(event_type):
            return "as a view"
        weight = self.weight(event_type)
        return "interest" if weight > 0 else "dislike" if weight < 0 else "seen only"

    def _chosen_weight(self, event_type: str) -> float | None:
        by_kind = self._in_any_spelling.get(_plain(kind_of(event_type) or event_type))
        by_name = self._in_any_spelling.get(_plain(event_type), by_kind)
        return self._chosen.get(event_type.lower(), by_name)
