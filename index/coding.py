"""Builds an IVF-PQ index: clusters the item rows, and quantises them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints, largest, ragged
from ..core.compiled import Int32s, Matrix, WordMatrix, add_row, compiled
from ..ranking.layout import BLANKNESS, TERMS
from ..ranking.loops import BLOCK, SIGNS, SIZE, Clusters, quantise
from ..ranking.model import Model
from ..ranking.trend import TREND_TERMS
from .fast_scan import FastScanIndex, SearchEffort, in_pairs
from .search import faiss

_ROUNDS = 8
_SAMPLE_PER_CLUSTER, _CODING_SAMPLE = 64, 3000
_ROWS_AT_ONCE = 8192
_CODE_BITS = 4
_CODED_BLANKS = _POPULAR = 32

Nearest = Callable[[Floats, Floats], Ints]  # From centres and rows to each row's best centre.


def nearest_on_cpu(centres: Floats, rows: Floats) -> Ints:
    blocks = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
    return np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])


def coded(model: Model, clusters: int, nearest: Nearest = nearest_on_cpu) -> FastScanIndex:
    """An index that searches every cluster, until it is tuned."""
    rng = np.random.default_rng(model.version)
    blanks = model.numbers[np.flatnonzero(model.blankness)[:_CODED_BLANKS]]
    # Blank items all point one way, so one of them starts a cluster for all.
    chosen = blanks[:1], _likely_items(model, _SAMPLE_PER_CLUSTER * clusters, rng)
    directions = _directions(model.rows(np.concatenate(chosen)), clusters, nearest)
    # Include trending and blank items, or the codebooks might not cover their features.
    chosen = _likely_items(model, _CODING_SAMPLE, rng), blanks, *[model.fast_changing] * 4
    sample = in_pairs(model.rows(np.concatenate(chosen)))
    codes = _empty_codes(sample, clusters)
    errors = codes.pq.decode(codes.pq.compute_codes(sample)) - sample
    code_error = float(errors[:, : model.width - TERMS].std())
    all_homes = []
    for items in np.array_split(model.numbers, 1 + model.row_count // _ROWS_AT_ONCE):
        all_homes.append(homes := nearest(directions, rows := model.rows(items)))
        arrays = (rows := in_pairs(rows)), items, homes
        codes.add_core(len(rows), *map(faiss.swig_ptr, arrays))
    sizes = np.bincount(homes := np.concatenate(all_homes), minlength=clusters)
    ends, members, highest = _in_blocks(model, homes, sizes)
    for cluster in np.flatnonzero(sizes):
        first = ends[cluster - 1] if cluster else 0
        popular = members[BLOCK * first :][: min(sizes[cluster], _POPULAR)].astype(np.int64)
        directions[cluster] *= model.scores(directions[cluster], popular).mean()
        directions[cluster, -TREND_TERMS:] = highest[first]
    residuals = _residuals(model, directions, ends, members)
    blocks = Clusters(directions[:, :-TREND_TERMS].copy(), ends, members, highest, *residuals)
    index = faiss.clone_index(faiss.IndexIVFPQFastScan(codes))  # Or it would borrow from `codes`.
    facts = model.version, model.generation, time.time(), model.items
    untuned = SearchEffort(np.inf, np.inf, clusters, 1000)
    return FastScanIndex(*facts, index, blocks, directions, sizes, code_error, [untuned] * 2)


def _likely_items(model: Model, count: int, rng: np.random.Generator) -> Ints:
    """A draw of items that are not blank. It favours those with events, which lists are made of."""
    known = np.flatnonzero(model.blankness == 0)
    keys = model.counts[known, -1] / 2 + rng.gumbel(size=len(known))
    return rng.permutation(model.numbers[known[largest(keys, count)]])


def _directions(sample: Floats, clusters: int, nearest: Nearest) -> Floats:
    """Spherical k-means without the counts, which are far larger and would swamp the rest."""
    sample[:, -TREND_TERMS:] = 0
    directions = np.resize(sample, (clusters, sample.shape[1]))
    for _ in range(_ROUNDS):
        sums = 1e-3 * directions  # An empty cluster keeps its direction.
        _add_members(nearest(directions, sample), sample, sums)
        directions = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    return directions


def _empty_codes(sample: Floats, clusters: int) -> Any:
    """Its coarse quantiser is never used: items and queries come with their clusters assigned."""
    width = sample.shape[1]
    codes = faiss.index_factory(
        width, f"IVF{clusters},PQ{width // 2}x{_CODE_BITS}np", faiss.METRIC_INNER_PRODUCT
    )
    codes.by_residual, codes.pq.cp.niter, codes.pq.cp.min_points_per_centroid = False, _ROUNDS, 1
    codes.pq.cp.max_points_per_centroid = len(sample)
    codes.pq.train(sample)
    codes.is_trained = True
    return codes


@compiled
def _add_members(homes: Ints, rows: Matrix, sums: Matrix) -> None:
    for place, home in enumerate(homes):
        add_row(sums[home], rows[place], np.float32(1))


def _in_blocks(model: Model, homes: Ints, sizes: Ints) -> tuple[Ints, Int32s, Floats]:
    counts = model.counts.copy()
    slots, ends = np.lexsort([-counts.sum(axis=1), homes]), (-(-sizes // BLOCK)).cumsum()
    cluster, rank = ragged(sizes)
    places = BLOCK * np.append(0, ends[:-1])[cluster] + rank
    members = np.full(BLOCK * ends[-1], -1, np.int32)
    members[places] = model.numbers[slots]
    highest = np.maximum.reduceat(counts[slots], np.flatnonzero(rank % BLOCK == 0))
    for own in np.split(highest, ends[:-1]):
        np.maximum.accumulate(own[::-1], out=own[::-1])
    return ends, members, highest


def _residuals(
    model: Model, directions: Floats, ends: Ints, members: Int32s
) -> tuple[WordMatrix, Floats]:
    """Within a tight cluster, the codes of these tell near ties apart, unlike the items' own."""
    homes = np.arange(len(ends)).repeat(BLOCK * np.diff(ends, prepend=0))
    words = np.zeros((len(members), SIGNS + 2 * -(-(model.width - TERMS) // 64)), np.uint64)
    for places in np.array_split(np.arange(len(members)), 1 + len(members) // _ROWS_AT_ONCE):
        rows = model.rows(members[places].astype(np.int64))
        residuals = rows[:, :BLANKNESS] - directions[homes[places], :BLANKNESS]
        quantise(places, residuals, words.view(np.float32), words)
    return words[:, SIGNS:].T.copy(), words.view(np.float32)[:, SIZE].copy()
