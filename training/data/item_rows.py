"""Which row of the trainer's tables each item has, and which items may give theirs back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import NO_ITEMS, Doubles, Ints, Mask, Tensors, with_room
from ...core.catalogue import Item
from ...core.events import Events
from ...ranking.trend import RATES
from .past import Past

RECENT_SECONDS = 30 * 86_400
_NO_ROW = -1
# The tensors of a checkpoint that have a row for each item.
_BY_ROW = "item_numbers", "items.rows", "items.squares", "keywords.checksums", "keywords.picks"


class ItemRows:
    """An item's row is its number, until some items are **retired** and get none.

    A retired item gets a row again as soon as it is on offer or has a new event.
    """

    def __init__(self, retired: Ints = NO_ITEMS) -> None:
        self.numbers = NO_ITEMS  # By row. It is replaced, never changed, so a view may be kept.
        self.size = 0  # The highest number so far, plus one.
        self._retired = retired
        self._rows = NO_ITEMS
        self._gone_at: Doubles = np.zeros(0)  # By number: when it stopped being on offer.

    def cover(self, size: int) -> None:
        if size > self.size:
            new, self.size = np.arange(self.size, size), size
            self._rows = with_room(self._rows, size, _NO_ROW)
            self._gone_at = with_room(self._gone_at, size, np.inf)
            self._assign(new[~np.isin(new, self._retired)])

    def of(self, numbers: Ints) -> Ints:
        self._assign(np.unique(numbers[self._are_retired(numbers)]))
        return self._rows[numbers]

    def events(self, events: Events) -> Events:
        return replace(events, items=self.of(events.items))

    def items(self, items: Sequence[Item], now: float) -> list[Item]:
        """With rows for numbers, and without those that stay retired."""
        numbers = np.array([item.number for item in items])
        gone_at = np.array([0 if own.deleted else own.available_until or np.inf for own in items])
        places = np.flatnonzero(~self._are_retired(numbers) | (gone_at > now - RECENT_SECONDS))
        self._gone_at[numbers] = gone_at
        pairs = zip(places.tolist(), self.of(numbers[places]).tolist(), strict=True)
        return [items[p] if items[p].number == r else replace(items[p], number=r) for p, r in pairs]

    def without_retired(self, past: Past, now: float) -> Past:
        events, earlier, pairs = past
        self.of(events.items[(events.times > now - RECENT_SECONDS) & (events.weights > 0)])
        is_dropped = self._are_retired(events.items)
        events = events[~is_dropped] if is_dropped.any() else events
        return Past(events, earlier.only(~self._are_retired(earlier.items)), pairs)

    def retired(self) -> Ints:
        return np.flatnonzero(self._rows[: self.size] == _NO_ROW)

    def long_gone(self, now: float) -> Ints:
        """The rows of the items that are deleted, or expired long ago."""
        return np.flatnonzero(self._gone_at[self.numbers] < now - RECENT_SECONDS)

    def state(self) -> Tensors:
        return {"item_numbers": self.numbers, "item_count": np.array(self.size)}

    def load_state(self, checkpoint: Tensors) -> Tensors:
        """Returns the checkpoint without the rows of the retired items."""
        if "item_numbers" not in checkpoint:  # Format 1: each item's row is its number.
            self._retired = NO_ITEMS
            return checkpoint
        numbers = checkpoint["item_numbers"]
        if len(kept := np.flatnonzero(~np.isin(numbers, self._retired))) < len(numbers):
            tables = {name: checkpoint[name] for name in _BY_ROW if name in checkpoint}
            checkpoint = checkpoint | {n: t[kept[kept < len(t)]] for n, t in tables.items()}
        self.size = int(checkpoint["item_count"])
        self._rows, self._gone_at = np.full(self.size, _NO_ROW), np.full(self.size, np.inf)
        self._assign(checkpoint["item_numbers"])
        return checkpoint

    def _are_retired(self, numbers: Ints) -> Mask:
        self.cover(int(numbers.max(initial=-1)) + 1)
        return self._rows[numbers] == _NO_ROW

    def _assign(self, numbers: Ints) -> None:
        if len(numbers):
            self._rows[numbers] = len(self.numbers) + np.arange(len(numbers))
            self.numbers = np.append(self.numbers, numbers)


def are_quiet(levels: Doubles, now: float) -> Mask:
    """Whether each item has no recent event. Its fastest level is about its last event's time."""
    return levels[:, 0] < (now - RECENT_SECONDS) * RATES[0]
