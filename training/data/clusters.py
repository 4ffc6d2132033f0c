"""Turns the embeddings that come with items into attributes: the nearest k-means centres.

It runs on the host, so an item gets the same attributes whichever device trains.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from ...core.arrays import NO_ITEMS, Floats, Ints, Tensors, with_room
from ...core.catalogue import Item

_MOST_DIMENSIONS = 256  # Longer embeddings are projected to this many.
_MOST_CENTRES, _MOST_LEVELS, _ITEMS_PER_CENTRE = 4096, 7, 3
_MOST_SAMPLED, _ITERATIONS = 32_768, 6
_ROWS_AT_ONCE = 2048
_SCALE = 1024  # Products of unit vectors, scaled by this and rounded, are exact in float32.


class _Level(NamedTuple):
    """One k-means clustering. It never changes, so its attributes keep their meaning."""

    first_number: int  # The attribute of its first centre. The others follow.
    mean: Floats
    centres: Floats

    def nearest(self, vectors: np.ndarray) -> Ints:
        """Exact, so that an item's centre does not depend on the batch that it comes in."""
        return _nearest(_rounded(vectors - self.mean), self.centres)


class Clusters:
    """Levels of k-means, each with twice the centres of the one before."""

    def __init__(self, seed: int, new_numbers: Callable[[int], int]) -> None:
        """`new_numbers` makes that many consecutive attributes, and returns the first."""
        self._seed = seed
        self._new_numbers = new_numbers
        self._reset(length=0)

    def put(self, items: Sequence[Item]) -> None:
        """Keep these items' embeddings. A new length means a new space, and drops the old one."""
        length = next((len(item.embedding) // 4 for item in items[::-1] if item.embedding), 0)
        if length not in (0, self._length):
            self._reset(length)
        size = max(item.number for item in items) + 1
        self._is_embedded = with_room(self._is_embedded, size)
        self._is_embedded[[item.number for item in items]] = False
        embedded = [item for item in items if length and len(item.embedding) == 4 * length]
        for start in range(0, len(embedded), _ROWS_AT_ONCE):
            block = embedded[start : start + _ROWS_AT_ONCE]
            numbers = [item.number for item in block]
            given = np.frombuffer(b"".join(item.embedding for item in block), "<f4")
            vectors = _directions(given.reshape(len(block), length))
            self._vectors = with_room(self._vectors, size)
            self._vectors[numbers], self._is_embedded[numbers] = vectors, vectors.any(axis=1)

    def attributes(self, items: Ints) -> Iterator[tuple[Ints, Ints]]:
        """For each level: those of the items that have an embedding, and their attributes."""
        return self._assigned(items[self._is_embedded[items]], self._levels)

    def grow(self) -> Iterator[tuple[Ints, Ints]]:
        """Add the finer levels that there are now enough embeddings for, and assign them."""
        finest = min(int(np.count_nonzero(self._is_embedded)) // _ITEMS_PER_CENTRE, _MOST_CENTRES)
        least = 2 * len(self._levels[-1].centres) if self._levels else 2
        sizes = [*takewhile(lambda size: size >= least, (finest >> n for n in count()))]
        if not sizes:
            return self._assigned(NO_ITEMS, [])
        items, rng = np.flatnonzero(self._is_embedded), np.random.default_rng(self._seed)
        sample = self._vectors[rng.permutation(items)[:_MOST_SAMPLED]].astype(np.float32)
        # Some models put all vectors in one narrow cone. What tells them apart is the rest.
        mean = sample.mean(axis=0)
        sample = _rounded(sample - mean)
        levels = [
            _Level(self._new_numbers(size), mean, _k_means(sample, size, rng))
            for size in reversed(sizes[:_MOST_LEVELS])
        ]
        self._levels += levels
        return self._assigned(items, levels)

    def state(self) -> Tensors:
        if not self._levels:
            return {}
        first_numbers, means, centres = zip(*self._levels, strict=True)
        return {
            "clusters.length": np.array(self._length),
            "clusters.first_numbers": np.array(first_numbers),
            "clusters.means": np.stack(means),
        } | {f"clusters.centres.{place}": own for place, own in enumerate(centres)}

    def load_state(self, state: Tensors) -> None:
        self._reset(int(state.get("clusters.length", 0)))
        for place, first_number in enumerate(state.get("clusters.first_numbers", ())):
            mean, centres = state["clusters.means"][place], state[f"clusters.centres.{place}"]
            self._levels.append(_Level(int(first_number), mean.copy(), centres.copy()))

    def _reset(self, length: int) -> None:
        self._length = length
        self._levels: list[_Level] = []
        self._is_embedded = np.zeros(0, np.bool_)
        self._vectors = np.zeros((0, min(length, _MOST_DIMENSIONS)), np.float16)

    def _assigned(self, items: Ints, levels: Sequence[_Level]) -> Iterator[tuple[Ints, Ints]]:
        for block in _blocks(items) if len(items) else ():
            vectors = self._vectors[block].astype(np.float32)
            for level in levels:
                yield block, level.first_number + level.nearest(vectors)


def _directions(embeddings: Floats) -> Floats:
    """Unit vectors, or zeros for embeddings that are zero or not finite."""
    rows, length = embeddings.shape
    vectors = embeddings.astype(float)
    vectors[~np.isfinite(vectors).all(axis=1)] = 0
    if length > _MOST_DIMENSIONS:  # A count sketch: flip signs at random, and add up the slices.
        # Unlike NumPy's newer generators, this one gives the same numbers in every release.
        vectors *= np.random.RandomState(0).choice([-1, 1], length)
        padded = np.pad(vectors, [(0, 0), (0, -length % _MOST_DIMENSIONS)])
        vectors = padded.reshape(rows, -1, _MOST_DIMENSIONS).sum(axis=1)
    return _unit(vectors).astype(np.float32)


def _k_means(sample: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Spherical k-means, started from random rows. A centre without members stays where it is."""
    centres = sample[rng.choice(len(sample), size, replace=False)]
    for _ in range(_ITERATIONS):
        nearest = np.concatenate([_nearest(block, centres) for block in _blocks(sample)])
        order = np.argsort(nearest, kind="stable")
        used, starts = np.unique(nearest[order], return_index=True)
        centres[used] = _rounded(np.add.reduceat(sample[order], starts))
    return centres


def _nearest(vectors: Floats, centres: Floats) -> Ints:
    return (vectors @ centres.T).argmax(axis=1)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


def _rounded(vectors: Floats) -> Floats:
    return np.rint(_SCALE * _unit(vectors))


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
