"""The compiled loops of `item_table.py`, over item embeddings and their quantised codes.

A code holds an item's features and two bits for each entry of its embedding: two cache lines at the
default width, where the row has thirteen. The bits give an unbiased estimate of a score with a
known error, as in Gao and Long's RaBitQ (SIGMOD 2024).

`slots` is indexed by item number, and the other tables by slot. `size` counts the slots.
An item under `dense` has its number as its slot.
"""

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.compiled import (
    Int32s,
    IntMatrix,
    Matrix,
    WordMatrix,
    Words,
    add_row,
    compiled,
    compiled_apart,
    count_ones,
    dot,
    inlined,
    prefetch,
    widen_vectors,
)
from .layout import TERMS

# A quantised code's float columns after the features, and the 64-bit word at which its signs start.
SIZE, _VARIANCE, SIGNS = TERMS, TERMS + 1, (TERMS + 3) // 2
_MEAN_CODE_SQUARE = 4
_DEVIATIONS = 4  # An item is skipped if its estimate is this many standard errors too low.
_AHEAD = 4  # How many rows ahead a loop prefetches.
_CODES_AT_ONCE = 32
IN_SNAPSHOT = -1


@inlined
def _slot(slots: Int32s, dense: int, size: int, item: int) -> int:
    """`size` for an item that has no row."""
    at = np.uint64(item)
    if at < np.uint64(dense):  # Spares a cache miss in `slots`, which costs a list about 4%.
        return item
    return min(int(slots[at]), size) if at < np.uint64(len(slots)) else size


@inlined
def _highest(items: Ints) -> np.uint64:
    highest = np.uint64(0)
    for place in range(len(items)):
        highest = max(highest, np.uint64(items[place]))
    return highest


@inlined
def _place(base: Matrix, patches: Matrix, patch_of: Int32s, slot: int) -> tuple[Matrix, int]:
    patch = int(patch_of[slot])
    return (base, slot) if patch == IN_SNAPSHOT else (patches, patch)


@inlined
def _prefetch_embedding(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int, size: int, item: int
) -> None:
    slot = _slot(slots, dense, size, item)
    if slot < size:
        prefetch(*_place(base, patches, patch_of, slot))


@compiled
def find_slots(slots: Int32s, dense: int, size: int, items: Ints, found: Ints) -> None:
    for place, item in enumerate(items):
        found[place] = _slot(slots, dense, size, item)


@compiled_apart
def quantise(slots: Ints, embeddings: Matrix, codes: Matrix, words: WordMatrix) -> None:
    """Each entry becomes -3, -1, 1 or 3, stored as two signs: twice one, plus the other."""
    for place, slot in enumerate(slots):
        embedding, along, code_square = embeddings[place], np.float32(0), 0
        square = dot(embedding, embedding)
        usual = np.sqrt(square / len(embedding))
        for word in range((len(embedding) + 63) // 64):
            major, minor = np.uint64(0), np.uint64(0)
            for bit, entry in enumerate(embedding[64 * word : 64 * word + 64]):
                is_large = abs(entry) > usual
                major |= np.uint64(entry < 0) << np.uint64(bit)
                minor |= np.uint64((entry < 0) == is_large) << np.uint64(bit)
                along += abs(entry) * np.float32(1 + 2 * is_large)
                code_square += 1 + 8 * is_large
            words[slot, SIGNS + 2 * word], words[slot, SIGNS + 2 * word + 1] = major, minor
        size = codes[slot, SIZE] = square / along if along else 0
        codes[slot, _VARIANCE] = max(size * size * code_square - square, 0) / len(embedding)


@compiled
def gather_rows(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int,
    codes: Matrix, size: int, items: Ints, unknown: Floats, rows: Matrix,
) -> None:  # fmt: skip
    for place in range(-_AHEAD, len(items)):
        if place + _AHEAD < len(items):
            _prefetch_embedding(base, patches, patch_of, slots, dense, size, items[place + _AHEAD])
        if place >= 0:
            slot, row = _slot(slots, dense, size, items[place]), rows[place]
            embedding, features = unknown, unknown[base.shape[1] :]
            if slot < size:
                table, at = _place(base, patches, patch_of, slot)
                embedding, features = table[at], codes[slot]
            for entry in range(base.shape[1]):
                row[entry] = embedding[entry]
            for term in range(TERMS):
                row[base.shape[1] + term] = features[term]


@compiled
def pool_embeddings(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int, size: int,
    items: Ints, rows: Ints, weights: Matrix, sums: Matrix,
) -> None:  # fmt: skip
    widen_vectors()
    width = base.shape[1]
    for place, item in enumerate(items):
        if place + _AHEAD < len(items):
            _prefetch_embedding(base, patches, patch_of, slots, dense, size, items[place + _AHEAD])
        slot = _slot(slots, dense, size, item)
        if slot < size:
            table, at = _place(base, patches, patch_of, slot)
            for pool, weight in enumerate(weights[place]):
                if weight:
                    add_row(sums[rows[place], pool * width : (pool + 1) * width], table[at], weight)


@inlined
def _steps_against(signs: np.uint64, planes: Words) -> int:
    """The sum of the user embedding's quantised magnitudes where its signs differ from these."""
    against = signs ^ planes[3]
    low = count_ones(against & planes[0]) + 2 * count_ones(against & planes[1])
    return low + 4 * count_ones(against & planes[2])


@inlined
def _bound(
    codes: Matrix, words: WordMatrix, size: int, query: Floats, slots: Ints, unknown: Floats,
    planes: WordMatrix, bounds: Floats,
) -> None:  # fmt: skip
    """An upper bound on each score. The user embedding is quantised to a sign and three bits."""
    user_embedding, weights = query[:-TERMS], query[-TERMS:]
    step, total, rounding = np.float32(1e-30), 0, np.float32(0)
    for entry in user_embedding:
        step = max(step, abs(entry) / np.float32(7))
    for at, entry in enumerate(user_embedding):
        steps, bit = int(abs(entry) / step + 0.5), np.uint64(at & 63)
        total, rounding = total + steps, rounding + (abs(entry) - np.float32(steps) * step) ** 2
        planes[at >> 6, 3] |= np.uint64(entry < 0) << bit
        for plane in range(3):
            planes[at >> 6, plane] |= np.uint64(steps >> plane & 1) << bit
    square = dot(user_embedding, user_embedding)
    of_unknown = dot(unknown[-TERMS:], weights)
    rounding *= np.float32(_MEAN_CODE_SQUARE)

    last = max(size - 1, 0)
    for start in range(0, len(slots), _CODES_AT_ONCE):
        block, own = slots[start : start + _CODES_AT_ONCE], bounds[start:]
        for slot in slots[start + _CODES_AT_ONCE : start + 2 * _CODES_AT_ONCE]:
            prefetch(codes, slot)
        for place in range(len(block)):
            own[place] = 3 * total
        for word in range(len(planes)):  # The inner loops are the long ones, to be vectorised.
            for place in range(len(block)):
                signs = words[np.uint64(min(block[place], last)), SIGNS + 2 * word :]
                steps = 2 * _steps_against(signs[0], planes[word])
                own[place] -= np.float32(2 * (steps + _steps_against(signs[1], planes[word])))
        for place in range(len(block)):
            code = codes[np.uint64(min(block[place], last))]
            error = np.sqrt(code[_VARIANCE] * square + code[SIZE] ** 2 * rounding)
            bound = code[SIZE] * own[place] * step + np.float32(_DEVIATIONS) * error
            for term in range(TERMS):
                bound += code[term] * weights[term]
            own[place] = bound if block[place] < size else of_unknown


@inlined
def _enter(items: Ints, scores: Floats, count: int, item: int, score: np.float32) -> int:
    """Inserts into a sorted top-k list, unless already there. A tie goes to the older item."""
    if count == len(items) and score < scores[-1]:
        return count
    at = repeats = 0
    for place in range(count):  # Without branches, so that it is vectorised.
        at += (scores[place] > score) | (scores[place] == score) & (items[place] < item)
        repeats += items[place] == item  # Whatever its score, which a patch may have changed.
    if repeats or at == len(items):
        return count
    count = min(count + 1, len(items))
    for later in range(count - 1, at, -1):
        items[later], scores[later] = items[later - 1], scores[later - 1]
    items[at], scores[at] = item, score
    return count


@inlined
def _choose(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int, codes: Matrix,
    size: int, words: WordMatrix, query: Floats, items: Ints, unknown: Floats, boosts: Floats,
    planes: WordMatrix, bounds: Floats, queue: Ints, best: Ints, scores: Floats,
) -> int:  # fmt: skip
    """Scores the items with the highest bounds, and then every other that might beat them."""
    own_slots = items
    if _highest(items) >= np.uint64(dense):  # Vectorised, unlike the look-ups that it may spare.
        own_slots = queue[: len(items)]  # The queue is not needed yet.
        for place, item in enumerate(items):
            own_slots[place] = _slot(slots, dense, size, item)
    _bound(codes, words, size, query, own_slots, unknown, planes, bounds)
    user_embedding, weights, count = query[:-TERMS], query[-TERMS:], 0
    for place, item in enumerate(items):
        bounds[place] += boosts[item] if len(boosts) else np.float32(0)
        if count < len(best) or bounds[place] > scores[-1]:
            count = _enter(best, scores, count, item, bounds[place])
    for place in range(count):
        queue[place] = best[place]
    waiting, count = count, 0

    for is_first_round in (True, False):
        for turn in range(-_AHEAD, waiting):
            if turn + _AHEAD < waiting:
                ahead = queue[turn + _AHEAD]
                _prefetch_embedding(base, patches, patch_of, slots, dense, size, ahead)
            if turn >= 0:
                item = queue[turn]
                slot = _slot(slots, dense, size, item)
                if slot < size:
                    table, at = _place(base, patches, patch_of, slot)
                    score = dot(table[at], user_embedding) + dot(codes[slot, :TERMS], weights)
                else:
                    score = dot(unknown[-TERMS:], weights)
                score += boosts[item] if len(boosts) else np.float32(0)
                count = _enter(best, scores, count, item, score)
        if is_first_round:
            waiting = 0
            for place, item in enumerate(items):
                if bounds[place] >= scores[count - 1]:
                    queue[waiting] = item
                    waiting += 1
    return count


@compiled
def choose_best(
    base: Matrix, patches: Matrix, patch_of: Int32s, slots: Int32s, dense: int, codes: Matrix,
    size: int, words: WordMatrix, queries: Matrix, items: Ints, ends: Ints,
    unknown: Floats, boosts: Floats,
    planes: WordMatrix, bounds: Floats, queue: Ints, best: IntMatrix, scores: Matrix, counts: Ints,
) -> None:  # fmt: skip
    widen_vectors()
    for row, end in enumerate(ends):
        planes[:] = 0
        counts[row] = _choose(
            base, patches, patch_of, slots, dense, codes, size, words, queries[row],
            items[ends[row - 1] if row else 0 : end], unknown, boosts,
            planes, bounds, queue, best[row], scores[row],
        )  # fmt: skip
