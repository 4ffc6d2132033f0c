"""Sets of items as bitmaps, in the layout that FAISS filters by. A million items take 125 kB."""

from typing import Self

import numpy as np

from .arrays import Ints, Mask, with_room
from .compiled import Words, compiled, count_ones, holds, inlined, widen_vectors

_ONE = np.uint64(1)


@inlined
def _bit(item: int) -> np.uint64:
    return _ONE << np.uint64(item & 63)


@inlined
def _count(words: Words) -> int:
    count = 0
    for place in range(len(words)):
        count += count_ones(words[place])
    return count


@compiled
def _assign(source: Words, items: Ints, is_member: bool, words: Words) -> int:
    widen_vectors()
    for place in range(len(words)):
        words[place] = source[place]
    for item in items:
        if np.uint64(item) < np.uint64(64 * len(words)):
            at = np.uint64(item) >> np.uint64(6)
            words[at] = words[at] | _bit(item) if is_member else words[at] & ~_bit(item)
    return _count(words)


@compiled
def _narrow(source: Words, other: Words, keeps_other: bool, words: Words) -> int:
    """NumPy would hand the interpreter's lock to another thread, which takes far longer."""
    widen_vectors()
    flip, shared = np.uint64(0) if keeps_other else ~np.uint64(0), min(len(words), len(other))
    for place in range(shared):
        words[place] = source[place] & (other[place] ^ flip)
    for place in range(shared, len(words)):
        words[place] = source[place] & flip
    return _count(words)


@compiled
def _among(words: Words, items: Ints, found: Ints) -> int:
    count = 0
    for item in items:
        if holds(words, item):
            found[count] = item
            count += 1
    return count


@compiled
def _list(words: Words, found: Ints) -> None:
    count = 0
    for place, word in enumerate(words):
        while word and count < len(found):
            found[count] = 64 * place + count_ones(~word & (word - _ONE))
            count += 1
            word &= word - _ONE


class ItemSet:
    """Sets of different lengths go together: an item past a set's end is not in it."""

    __slots__ = ("_count", "_room", "words")

    def __init__(self, words: Words | None = None, count: int = 0) -> None:
        self.words = self._room = np.zeros(0, np.uint64) if words is None else words
        self._count = count

    @classmethod
    def where(cls, mask: Mask) -> Self:
        words = np.zeros(-(-len(mask) // 64), np.uint64)
        words.view(np.uint8)[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
        return cls(words, int(np.count_nonzero(mask)))

    @classmethod
    def of(cls, items: Ints) -> Self:
        words = np.zeros(items.max(initial=0) // 64 + 1, np.uint64)
        return cls(words, _assign(words, items, True, words))

    @property
    def end(self) -> int:
        """Past every member."""
        return 64 * len(self.words)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, item: int) -> bool:
        return item < self.end and bool(self.words.item(item >> 6) >> (item & 63) & 1)

    def __and__(self, other: Self) -> Self:
        words = np.empty(len(self.words), np.uint64)
        return type(self)(words, _narrow(self.words, other.words, True, words))

    def __sub__(self, other: Self) -> Self:
        words = np.empty(len(self.words), np.uint64)
        return type(self)(words, _narrow(self.words, other.words, False, words))

    def __or__(self, other: Self) -> Self:
        shorter, longer = sorted((self.words, other.words), key=len)
        (words := longer.copy())[: len(shorter)] |= shorter
        return type(self)(words, int(np.bitwise_count(words).sum()))

    def without(self, items: Ints) -> Self:
        words = np.empty(len(self.words), np.uint64)
        return type(self)(words, _assign(self.words, items, False, words))

    def put(self, item: int, is_member: bool) -> None:
        """The only change in place."""
        if is_member != (item in self):
            if item >= self.end:
                self._room = with_room(self._room, item // 64 + 1)
                self.words = self._room[: item // 64 + 1]
            self.words[item >> 6] = self.words.item(item >> 6) ^ 1 << (item & 63)
            self._count += 1 if is_member else -1

    def members(self) -> Ints:
        _list(self.words, found := np.empty(self._count, np.int64))
        return found

    def among(self, items: Ints) -> Ints:
        found = np.empty(len(items), np.int64)
        return found[: _among(self.words, items, found)]
