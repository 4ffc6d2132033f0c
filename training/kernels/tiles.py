"""The two dense passes of the rank estimate: every example against every negative, tile by tile."""
# Triton compiles these functions under its own typing rules, and without starred tuples.
# pyright: reportArgumentType=false, reportReturnType=false, reportGeneralTypeIssues=false
# ruff: noqa: RUF005

import triton
import triton.language as tl

from ...ranking.trend import TREND_TERMS
from ..data import batches

GROUP = tl.constexpr(batches.GROUP)
TERMS = tl.constexpr(TREND_TERMS)
PART = tl.constexpr(64)  # A tile's sides are powers of two, so embeddings are cut into parts.
TREND_PART = tl.constexpr(16)  # The narrowest that tensor cores take.


@triton.jit
def estimate(leads: tl.tensor, ESTIMATOR: tl.constexpr) -> tl.tuple:
    """Each negative's term and its slope, as in `losses`."""
    if ESTIMATOR == "margin":
        terms = tl.maximum(1 + leads, 0.0, propagate_nan=tl.PropagateNan.ALL)
        slopes = tl.where(terms > 0, 1.0, 0.0)
    elif ESTIMATOR == "suppressed-margin":
        terms = 2 * tl.sigmoid(tl.maximum(1 + leads, 0.0, propagate_nan=tl.PropagateNan.ALL)) - 1
        slopes = tl.where(leads > -1, 0.5 - 0.5 * terms * terms, 0.0)
    else:
        terms = tl.sigmoid(leads)
        slopes = terms - terms * terms
    return terms, slopes


@triton.jit
def _load_parts(
    embeddings: tl.tensor, trend: tl.tensor, rows: tl.tensor, valid: tl.tensor, WIDTH: tl.constexpr
) -> tl.tuple:
    """These rows as a tuple of tiles: the parts of their embeddings, then their trend."""
    parts = ()
    for part in tl.static_range(WIDTH // PART):
        entries = rows[:, None] * WIDTH + part * PART + tl.arange(0, PART)[None, :]
        parts += (tl.load(embeddings + entries, valid[:, None], 0.0),)
    terms = tl.arange(0, TREND_PART)[None, :]
    return parts + (
        tl.load(trend + rows[:, None] * TERMS + terms, valid[:, None] & (terms < TERMS), 0.0),
    )


@triton.jit
def _zero_parts(ROWS: tl.constexpr, WIDTH: tl.constexpr) -> tl.tuple:
    parts = ()
    for _ in tl.static_range(WIDTH // PART):
        parts += (tl.zeros((ROWS, PART), tl.float32),)
    return parts


@triton.jit
def _products(left: tl.tuple, right: tl.tuple) -> tl.tensor:
    products = tl.dot(left[0], right[0].T)
    for part in tl.static_range(1, len(left)):
        products = tl.dot(left[part], right[part].T, products)
    return products


@triton.jit
def _add_weighted(sums: tl.tuple, weights: tl.tensor, parts: tl.tuple) -> tl.tuple:
    added = ()
    for part in tl.static_range(len(sums)):
        added += (tl.dot(weights, parts[part], sums[part]),)
    return added


@triton.jit
def _add_parts(
    table: tl.tensor, rows: tl.tensor, valid: tl.tensor, parts: tl.tuple, WIDTH: tl.constexpr
) -> None:
    for part in tl.static_range(WIDTH // PART):
        entries = rows[:, None] * WIDTH + part * PART + tl.arange(0, PART)[None, :]
        tl.atomic_add(table + entries, parts[part], valid[:, None], sem="relaxed")


@triton.jit(do_not_specialize=["example_count", "negative_count", "span"])
def sum_rows(
    scores: tl.tuple,
    sampling_weights: tl.tensor,
    target_scores: tl.tensor,
    sums: tl.tuple,
    example_count: tl.tensor,
    negative_count: tl.tensor,
    span: tl.tensor,
    WIDTH: tl.constexpr,
    ESTIMATOR: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One group of examples against one span of the negatives."""
    queries, trend_weights, embeddings, trend = scores
    ranks, slope_sums, embedding_sums, trend_sums = sums
    rows = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    real = rows < example_count
    trend += tl.program_id(0).to(tl.int64) * negative_count * TERMS
    query = _load_parts(queries, trend_weights, rows, real, WIDTH)
    target = tl.load(target_scores + rows, real, 0.0)

    rank, slope = tl.zeros((GROUP,), tl.float32), tl.zeros((GROUP,), tl.float32)
    pull = _zero_parts(GROUP, WIDTH) + (tl.zeros((GROUP, TREND_PART), tl.float32),)
    start = tl.program_id(1) * span
    for first in range(start // TILE, tl.cdiv(tl.minimum(start + span, negative_count), TILE)):
        columns = first * TILE + tl.arange(0, TILE)
        negatives = _load_parts(embeddings, trend, columns, columns < negative_count, WIDTH)
        weights = tl.load(sampling_weights + columns, columns < negative_count, 0.0)[None, :]
        terms, slopes = estimate(_products(query, negatives) - target[:, None], ESTIMATOR)
        rank += tl.sum(terms * weights, 1)
        slope += tl.sum(slopes * weights, 1)
        pull = _add_weighted(pull, (slopes * weights).to(trend.dtype.element_ty), negatives)

    tl.atomic_add(ranks + rows, rank, real, sem="relaxed")
    tl.atomic_add(slope_sums + rows, slope, real, sem="relaxed")
    _add_parts(embedding_sums, rows, real, pull, WIDTH)
    term = tl.arange(0, TREND_PART)[None, :]
    wanted = real[:, None] & (term < TERMS)
    tl.atomic_add(
        trend_sums + rows[:, None] * TERMS + term, pull[WIDTH // PART], wanted, sem="relaxed"
    )


@triton.jit(do_not_specialize=["example_count", "negative_count", "span"])
def sum_columns(
    scores: tl.tuple,
    sampling_weights: tl.tensor,
    target_scores: tl.tensor,
    upstream: tl.tensor,
    gradients: tl.tensor,
    example_count: tl.tensor,
    negative_count: tl.tensor,
    span: tl.tensor,
    WIDTH: tl.constexpr,
    ESTIMATOR: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One tile of the negatives against one span of the groups."""
    queries, trend_weights, embeddings, trend = scores
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)
    valid = columns < negative_count
    negatives = _load_parts(embeddings, trend, columns, valid, WIDTH)[: WIDTH // PART]
    term = tl.arange(0, TREND_PART)[None, :]

    pull = _zero_parts(TILE, WIDTH)
    start = tl.program_id(1) * span
    for group in range(start, tl.minimum(start + span, tl.cdiv(example_count, GROUP))):
        rows = group * GROUP + tl.arange(0, GROUP)
        real = rows < example_count
        query = _load_parts(queries, trend_weights, rows, real, WIDTH)
        entries = (group * negative_count.to(tl.int64) + columns[:, None]) * TERMS + term
        counts = tl.load(trend + entries, valid[:, None] & (term < TERMS), 0.0)
        leads = (
            _products(negatives + (counts,), query)
            - tl.load(target_scores + rows, real, 0.0)[None, :]
        )
        slopes = estimate(leads, ESTIMATOR)[1] * tl.load(upstream + rows, real, 0.0)[None, :]
        pull = _add_weighted(pull, slopes.to(trend.dtype.element_ty), query)

    weights = tl.load(sampling_weights + columns, valid, 0.0)[:, None]
    _add_parts(gradients, columns, valid, [part * weights for part in pull], WIDTH)
