"""Sets of items as bitmaps, in the layout that FAISS filters by. A million items take 125 kB."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from .arrays import Ints, Mask, end_to_end, with_room
from .compiled import (
    IntMatrix,
    WordMatrix,
    Words,
    compiled,
    count_ones,
    holds,
    inlined,
    widen_vectors,
)

_ONE = np.uint64(1)
_UNROLLED = 3
_FOUND_AT_ONCE = 131_072
_USUALLY_OUTSIDE = 4096
_WORDS_AT_ONCE = 64


@inlined
def _bit(item: int) -> np.uint64:
    return _ONE << np.uint64(item & 63)


@compiled
def _copy(source: Words, copies: WordMatrix) -> None:
    """NumPy's copy would release the GIL, and getting it back takes far longer."""
    widen_vectors()
    for row in range(len(copies)):
        for place in range(len(source)):
            copies[row, place] = source[place]


@compiled
def _assign(words: Words, items: Ints, is_member: bool) -> int:
    """Returns how many changed."""
    count = 0
    for item in items:
        if np.uint64(item) < np.uint64(64 * len(words)):
            at = np.uint64(item) >> np.uint64(6)
            word = words[at] | _bit(item) if is_member else words[at] & ~_bit(item)
            count, words[at] = count + (word != words[at]), word
    return count


@compiled
def _narrow(words: Words, other: Words, keeps_other: bool) -> int:
    """Returns how many are left."""
    widen_vectors()
    flip, shared = np.uint64(0) if keeps_other else ~np.uint64(0), min(len(words), len(other))
    count, rest = 0, words[shared:]
    for place in range(shared):
        words[place] &= other[place] ^ flip
        count += count_ones(words[place])
    for place in range(len(rest)):
        rest[place] &= flip
        count += count_ones(rest[place])
    return count


@compiled
def _among(words: Words, items: Ints, found: Ints) -> int:
    count = 0
    for item in items:
        if holds(words, item):
            found[count] = item
            count += 1
    return count


@compiled
def _among_each(
    sets: WordMatrix, items: Ints, ends: Ints, shared: Ints, found: Ints, bounds: IntMatrix
) -> None:
    """Per set, `bounds` gets its offsets in `found`: own matches, shared matches, and the end."""
    at = 0
    for row, end in enumerate(ends):
        own = at + _among(sets[row], items[ends[row - 1] if row else 0 : end], found[at:])
        bounds[row] = at, own, own + _among(sets[row], shared, found[own:])
        at = bounds[row, 2]


@compiled
def _list(words: Words, found: Ints) -> None:
    """Lists the members. To save branches it writes past each word's last, so `found` has slack."""
    count = 0
    for place in range(len(words)):
        word, at = words[place], np.uint64(count)
        count += count_ones(word)
        while at + _UNROLLED <= len(found):
            for _ in range(_UNROLLED):
                found[at] = 64 * place + count_ones(~word & (word - _ONE))
                word, at = word & (word - _ONE), at + _ONE
            if not word:
                break


@compiled
def _outside(sets: WordMatrix, other: Words, found: Ints) -> int:
    """Counts the members of any set that `other` lacks, and lists as many as fit."""
    widen_vectors()
    count = 0
    for start in range(0, sets.shape[1], _WORDS_AT_ONCE):
        block, strays = other[start : start + _WORDS_AT_ONCE], np.uint64(0)
        for row in range(len(sets)):  # Vectorised, and it rules out nearly every block.
            own = sets[row, start : start + len(block)]
            for place in range(len(own)):
                strays |= own[place] & ~block[place]
        if len(block) == _WORDS_AT_ONCE and not strays:
            continue
        for place in range(start, min(start + _WORDS_AT_ONCE, sets.shape[1])):
            word = np.uint64(0)
            for row in range(len(sets)):
                word |= sets[row, place]
            word &= ~other[place] if place < len(other) else word
            while word:
                if count < len(found):
                    found[count] = 64 * place + count_ones(~word & (word - _ONE))
                word, count = word & (word - _ONE), count + 1
    return count


class ItemSet:
    """Sets of different lengths can be combined: an item past a set's end is not in it."""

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
        return cls(words, _assign(words, items, True))

    @property
    def end(self) -> int:
        """Greater than every member."""
        return 64 * len(self.words)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, item: int) -> bool:
        return item < self.end and bool(self.words.item(item >> 6) >> (item & 63) & 1)

    def __and__(self, other: Self) -> Self:
        return self.copy().keep(other)

    def __sub__(self, other: Self) -> Self:
        return self.copy().drop(other)

    def __or__(self, other: Self) -> Self:
        shorter, longer = sorted((self.words, other.words), key=len)
        (words := longer.copy())[: len(shorter)] |= shorter
        return type(self)(words, int(np.bitwise_count(words).sum()))

    def without(self, items: Ints) -> Self:
        return self.copy().discard(items)

    def copy(self) -> Self:
        _copy(self.words, words := np.empty((1, len(self.words)), np.uint64))
        return type(self)(words[0], self._count)

    # The next four change the set in place.

    def keep(self, other: Self) -> Self:
        self._count = _narrow(self.words, other.words, True)
        return self

    def drop(self, other: Self) -> Self:
        self._count = _narrow(self.words, other.words, False)
        return self

    def discard(self, items: Ints) -> Self:
        self._count -= _assign(self.words, items, False)
        return self

    def put(self, item: int, is_member: bool) -> None:
        if is_member != (item in self):
            if item >= self.end:
                self._room = with_room(self._room, item // 64 + 1)
                self.words = self._room[: item // 64 + 1]
            self.words[item >> 6] = self.words.item(item >> 6) ^ 1 << (item & 63)
            self._count += 1 if is_member else -1

    def members(self) -> Ints:
        _list(self.words, found := np.empty(self._count + _UNROLLED, np.int64))
        return found[: self._count]

    def among(self, items: Ints) -> Ints:
        found = np.empty(len(items), np.int64)
        return found[: _among(self.words, items, found)]


class ItemSets(list[ItemSet]):
    """One set per request of a batch, stored as one matrix so that one loop handles them all."""

    def __init__(self, words: WordMatrix, counts: Iterable[int]) -> None:
        super().__init__(map(ItemSet, words, counts))
        self.words = words

    @classmethod
    def alone(cls, own: ItemSet) -> Self:
        return cls(own.words[None], [len(own)])

    @classmethod
    def copies(cls, original: ItemSet, count: int) -> Self:
        _copy(original.words, words := np.empty((count, len(original.words)), np.uint64))
        return cls(words, [len(original)] * count)

    def only(self, places: list[int]) -> Self:
        """The sets at these indices, which must be ascending."""
        if len(places) == len(self):
            return self
        return type(self)(self.words[places], [len(self[place]) for place in places])

    def without(self, dropped: Mapping[int, ItemSet | Ints]) -> Self:
        """Each set minus the items that `dropped` has for its index."""
        left = type(self)(self.words.copy(), map(len, self)) if dropped else self
        for place, own in dropped.items():
            left[place].drop(own) if isinstance(own, ItemSet) else left[place].discard(own)
        return left

    def outside(self, other: ItemSet) -> Ints:
        """The items that are in any of the sets, but not in `other`."""
        count = _outside(self.words, other.words, found := np.empty(_USUALLY_OUTSIDE, np.int64))
        if count > len(found):
            _outside(self.words, other.words, found := np.empty(count, np.int64))
        return found[:count]

    def among(self, proposed: Sequence[Ints], shared: Ints) -> Iterator[tuple[int, Ints]]:
        """Per set: how many of its `proposed` it contains, and those plus its `shared` members."""
        step = 1 + _FOUND_AT_ONCE // (1 + len(shared))
        for first in range(0, len(self), step):
            items, ends = end_to_end(proposed[first : first + step])
            found = np.empty(len(items) + len(ends) * len(shared), np.int64)
            bounds = np.empty((len(ends), 3), np.int64)
            _among_each(self.words[first:], items, ends, shared, found, bounds)
            yield from ((own - start, found[start:end]) for start, own, end in bounds.tolist())
