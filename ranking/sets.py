"""Sets of items as bitmaps, in the layout that FAISS filters by. A million items take 125 kB."""

from typing import Self

import numpy as np

from .arrays import Ints, Mask, with_room
from .compiled import Words, compiled, count_ones, holds, inlined

_ONE = np.uint64(1)


@inlined
def _bit(item: int) -> np.uint64:
    return _ONE << np.uint64(item & 63)


@compiled
def _count(words: Words, first: int) -> int:
    count, rest = 0, words[first:]
    for place in range(len(rest)):
        count += count_ones(rest[place])
    return count


@compiled
def _assign(source: Words, items: Ints, is_member: bool, words: Words) -> None:
    for place in range(len(words)):
        words[place] = source[place]
    for item in items:
        if 0 <= item < 64 * len(words):
            word = words[item >> 6]
            words[item >> 6] = word | _bit(item) if is_member else word & ~_bit(item)


@compiled
def _narrow(source: Words, other: Words, keeps_other: bool, words: Words) -> None:
    """NumPy would hand the interpreter's lock to another thread, which takes far longer."""
    flip, shared = np.uint64(0) if keeps_other else ~np.uint64(0), min(len(words), len(other))
    for place in range(shared):
        words[place] = source[place] & (other[place] ^ flip)
    for place in range(shared, len(words)):
        words[place] = source[place] & flip


@compiled
def _among(words: Words, items: Ints, found: Ints) -> int:
    count = 0
    for item in items:
        if holds(words, item):
            found[count] = item
            count += 1
    return count


@compiled
def _list(words: Words, first: int, found: Ints) -> int:
    count = 0
    for place in range(first >> 6, len(words)):
        word = words[place] & ~(_bit(first) - _ONE) if place == first >> 6 else words[place]
        while word:
            found[count] = 64 * place + count_ones(~word & (word - _ONE))
            count += 1
            word &= word - _ONE
    return count


class ItemSet:
    """Sets of different lengths go together: an item past a set's end is not in it."""

    __slots__ = ("words",)

    def __init__(self, words: Words | None = None) -> None:
        self.words = np.zeros(0, np.uint64) if words is None else words

    @classmethod
    def where(cls, mask: Mask) -> Self:
        words = np.zeros(-(-len(mask) // 64), np.uint64)
        words.view(np.uint8)[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
        return cls(words)

    @classmethod
    def of(cls, items: Ints) -> Self:
        words = np.zeros(items.max(initial=0) // 64 + 1, np.uint64)
        _assign(words, items, True, words)
        return cls(words)

    def __len__(self) -> int:
        return _count(self.words, 0)

    def __contains__(self, item: int) -> bool:
        return item >> 6 < len(self.words) and bool(int(self.words[item >> 6]) >> (item & 63) & 1)

    def __and__(self, other: Self) -> Self:
        _narrow(self.words, other.words, True, words := np.empty_like(self.words))
        return type(self)(words)

    def __sub__(self, other: Self) -> Self:
        _narrow(self.words, other.words, False, words := np.empty_like(self.words))
        return type(self)(words)

    def __or__(self, other: Self) -> Self:
        shorter, longer = sorted((self.words, other.words), key=len)
        words = longer.copy()
        words[: len(shorter)] |= shorter
        return type(self)(words)

    def without(self, items: Ints) -> Self:
        _assign(self.words, items, False, words := np.empty_like(self.words))
        return type(self)(words)

    def put(self, item: int, is_member: bool) -> None:
        """The only change in place."""
        self.words = with_room(self.words, item // 64 + 1)
        word, bit = int(self.words[item >> 6]), 1 << (item & 63)
        self.words[item >> 6] = word | bit if is_member else word & ~bit

    def members(self, first: int = 0) -> Ints:
        """In order, from that item on."""
        found = np.empty(_count(self.words, first >> 6), np.int64)
        return found[: _list(self.words, first, found)]

    def among(self, items: Ints) -> Ints:
        found = np.empty_like(items)
        return found[: _among(self.words, items, found)]
