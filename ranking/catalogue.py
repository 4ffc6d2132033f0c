"""The catalogue as one process knows it, and which of its items a request may be given."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Ints, Mask, with_room


@dataclass(frozen=True, slots=True)
class Item:
    number: int  # Given once and never reused: the item's row in every table.
    item_id: str
    title: str = ""
    tags: tuple[str, ...] = ()
    hidden: bool = False


@dataclass(frozen=True)
class Filter:
    """An empty field sets no condition."""

    all_tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    no_tags: Sequence[str] = ()
    only_item_ids: Sequence[str] = ()
    exclude_item_ids: Sequence[str] = ()


class Catalogue:
    def __init__(self) -> None:
        self.size = 0
        self.items: dict[int, Item] = {}
        self.numbers: dict[str, int] = {}
        self._visible: Mask = np.zeros(0, np.bool_)
        self._tagged: defaultdict[str, set[int]] = defaultdict(set)
        self._tagged_arrays: dict[str, Ints] = {}

    def put(self, item: Item) -> None:
        old = self.items.get(item.number)
        old_tags = set(old.tags if old else ())
        for tag in old_tags.symmetric_difference(item.tags):
            self._tagged[tag] ^= {item.number}
            self._tagged_arrays.pop(tag, None)
        self.size = max(self.size, item.number + 1)
        self._visible = with_room(self._visible, self.size)
        self._visible[item.number] = not item.hidden
        self.items[item.number] = item
        self.numbers[item.item_id] = item.number

    def known(self, item_ids: Iterable[str]) -> Ints:
        """The numbers of those ids that are in the catalogue."""
        return np.array([self.numbers[i] for i in item_ids if i in self.numbers], np.int64)

    def eligible(self, rules: Filter, seen: Ints) -> Mask:
        """The one place that decides what may be listed, whatever proposes the candidates."""
        eligible = self._visible[: self.size].copy()
        for tag in rules.all_tags:
            eligible &= self._mask([self._with_tag(tag)])
        if rules.any_tags:
            eligible &= self._mask(map(self._with_tag, rules.any_tags))
        if rules.only_item_ids:
            eligible &= self._mask([self.known(rules.only_item_ids)])
        for barred in (seen, self.known(rules.exclude_item_ids)):
            eligible[barred] = False
        for tag in rules.no_tags:
            eligible[self._with_tag(tag)] = False
        return eligible

    def _with_tag(self, tag: str) -> Ints:
        if tag not in self._tagged:  # Never cached, so that requests cannot grow the cache.
            return np.zeros(0, np.int64)
        if tag not in self._tagged_arrays:
            self._tagged_arrays[tag] = np.fromiter(self._tagged[tag], np.int64)
        return self._tagged_arrays[tag]

    def _mask(self, groups: Iterable[Ints]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        for numbers in groups:
            mask[numbers] = True
        return mask
