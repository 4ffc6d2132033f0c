"""The sparse passes of the rank estimate: each example against its target and masked negatives."""
# Triton compiles these functions under its own typing rules.
# pyright: reportArgumentType=false, reportReturnType=false, reportGeneralTypeIssues=false

import triton
import triton.language as tl

from .tiles import GROUP, TERMS, estimate

PAIRS = tl.constexpr(8)  # At a time.


@triton.jit
def _load_row(
    embeddings: tl.tensor, trend: tl.tensor, row: tl.tensor, WIDTH: tl.constexpr, WIDE: tl.constexpr
) -> tl.tuple:
    entries = tl.arange(0, WIDE)
    embedding = tl.load(embeddings + row * WIDTH + entries, entries < WIDTH, 0.0)
    counts = tl.load(trend + row * TERMS + tl.arange(0, TERMS))
    return embedding.to(tl.float32), counts.to(tl.float32)


@triton.jit
def _load_masked(
    embeddings: tl.tensor,
    trend: tl.tensor,
    candidates: tl.tuple,
    row: tl.tensor,
    first: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
) -> tl.tuple:
    """Some of the row's masked negatives. The target is number -1, and its user's items follow."""
    targets, sampling_weights, own_columns, own_starts, own_counts = candidates
    places, entries = first + tl.arange(0, PAIRS), tl.arange(0, WIDE)[None, :]
    valid = places < tl.load(own_counts + row)
    own = tl.load(own_columns + tl.load(own_starts + row) + places, valid & (places >= 0), 0)
    columns = tl.where(places < 0, tl.load(targets + row), own)
    wanted = valid[:, None] & (entries < WIDTH)
    embedding = tl.load(embeddings + columns[:, None] * WIDTH + entries, wanted, 0.0)
    counts = tl.load(trend + columns[:, None] * TERMS + tl.arange(0, TERMS)[None, :])
    weights = tl.load(sampling_weights + columns, valid, 0.0)
    return columns, weights, embedding.to(tl.float32), counts.to(tl.float32)


@triton.jit(do_not_specialize=["negative_count"])
def start_row(
    scores: tl.tuple,
    candidates: tl.tuple,
    target_scores: tl.tensor,
    sums: tl.tuple,
    negative_count: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    ESTIMATOR: tl.constexpr,
) -> None:
    """Score a row's target, and start its sums at minus the masked terms that the tiles add."""
    queries, trend_weights, embeddings, trend = scores
    ranks, slope_sums, embedding_sums, trend_sums = sums
    row, entries = tl.program_id(0).to(tl.int64), tl.arange(0, WIDE)
    trend += row // GROUP * negative_count * TERMS
    query, blend = _load_row(queries, trend_weights, row, WIDTH, WIDE)
    embedding, counts = _load_row(embeddings, trend, tl.load(candidates[0] + row), WIDTH, WIDE)
    target = tl.sum(query * embedding) + tl.sum(blend * counts)

    rank, slope = tl.zeros((PAIRS,), tl.float32), tl.zeros((PAIRS,), tl.float32)
    embedding_sum = tl.zeros((PAIRS, WIDE), tl.float32)
    trend_sum = tl.zeros((PAIRS, TERMS), tl.float32)
    for first in range(-1, tl.load(candidates[4] + row), PAIRS):
        _, weights, negatives, trends = _load_masked(
            embeddings, trend, candidates, row, first, WIDTH, WIDE
        )
        leads = tl.sum(negatives * query[None, :], 1) + tl.sum(trends * blend[None, :], 1) - target
        terms, slopes = estimate(leads, ESTIMATOR)
        rounded = (slopes * weights).to(trend.dtype.element_ty).to(tl.float32)[:, None]
        rank -= terms * weights
        slope -= slopes * weights
        embedding_sum -= rounded * negatives
        trend_sum -= rounded * trends

    tl.store(target_scores + row, target)
    tl.store(ranks + row, tl.sum(rank))
    tl.store(slope_sums + row, tl.sum(slope))
    tl.store(embedding_sums + row * WIDTH + entries, tl.sum(embedding_sum, 0), entries < WIDTH)
    tl.store(trend_sums + row * TERMS + tl.arange(0, TERMS), tl.sum(trend_sum, 0))


@triton.jit(do_not_specialize=["negative_count"])
def finish_row(
    scores: tl.tuple,
    candidates: tl.tuple,
    target_scores: tl.tensor,
    sums: tl.tuple,
    upstream: tl.tensor,
    gradients: tl.tuple,
    negative_count: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    ESTIMATOR: tl.constexpr,
) -> None:
    """Write a row's own gradients, and give its target and masked negatives theirs."""
    queries, trend_weights, embeddings, trend = scores
    _, slope_sums, embedding_sums, trend_sums = sums
    of_queries, of_trend_weights, of_embeddings = gradients
    row, entries, terms = tl.program_id(0).to(tl.int64), tl.arange(0, WIDE), tl.arange(0, TERMS)
    trend += row // GROUP * negative_count * TERMS
    column, target = tl.load(candidates[0] + row), tl.load(target_scores + row)
    factor, slope = tl.load(upstream + row), tl.load(slope_sums + row)
    query, blend = _load_row(queries, trend_weights, row, WIDTH, WIDE)
    embedding, counts = _load_row(embeddings, trend, column, WIDTH, WIDE)
    embedding_sum, trend_sum = _load_row(embedding_sums, trend_sums, row, WIDTH, WIDE)
    tl.store(
        of_queries + row * WIDTH + entries,
        factor * (embedding_sum - slope * embedding),
        entries < WIDTH,
    )
    tl.store(of_trend_weights + row * TERMS + terms, factor * (trend_sum - slope * counts))

    for first in range(-1, tl.load(candidates[4] + row), PAIRS):
        columns, weights, negatives, trends = _load_masked(
            embeddings, trend, candidates, row, first, WIDTH, WIDE
        )
        leads = tl.sum(negatives * query[None, :], 1) + tl.sum(trends * blend[None, :], 1) - target
        rounded = (estimate(leads, ESTIMATOR)[1] * factor).to(trend.dtype.element_ty)
        excess = rounded.to(tl.float32) * weights
        excess += tl.where(first + tl.arange(0, PAIRS) < 0, factor * slope, 0.0)
        tl.atomic_add(
            of_embeddings + columns[:, None] * WIDTH + entries[None, :],
            -excess[:, None] * query[None, :],
            (excess != 0)[:, None] & (entries < WIDTH)[None, :],
            sem="relaxed",
        )
