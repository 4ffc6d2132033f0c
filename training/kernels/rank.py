"""The rank estimate and its gradients in Triton, tile by tile, with no matrix of scores.

An estimate is one sum per row, so its gradient for the query is known before the loss is: the
forward pass sums both at once, as flash attention does. The backward pass computes the tiles again
and sums them by column. Products are in the trend's type, bf16 on a GPU, and sums in fp32.

The tiles know no mask. A pass over the few excused pairs takes their terms out again, rounding as
the tiles do, which keeps the inner loops short and the memory linear.
"""
# Triton compiles these functions under its own typing rules, and without starred tuples.
# pyright: reportArgumentType=false, reportReturnType=false, reportGeneralTypeIssues=false
# pyright: reportCallIssue=false
# ruff: noqa: RUF005

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...ranking.trend import TREND_TERMS
from .. import batches
from ..losses import Contest, Scores

GROUP = tl.constexpr(batches.GROUP)
TERMS = tl.constexpr(TREND_TERMS)
PART = tl.constexpr(64)  # Tiles have powers of two for sides, so vectors are cut into parts.
TREND_PART = tl.constexpr(16)  # The narrowest that tensor cores take.
PAIRS = tl.constexpr(8)


@triton.jit
def _estimate(leads: tl.tensor, ESTIMATOR: tl.constexpr) -> tl.tuple:
    """Each rival's term and its slope, as in `losses`."""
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
    vectors: tl.tensor, trend: tl.tensor, rows: tl.tensor, valid: tl.tensor, WIDTH: tl.constexpr
) -> tl.tuple:
    """These rows as a tuple of tiles: the parts of their vectors, then their trend."""
    parts = ()
    for part in tl.static_range(WIDTH // PART):
        entries = rows[:, None] * WIDTH + part * PART + tl.arange(0, PART)[None, :]
        parts += (tl.load(vectors + entries, valid[:, None], 0.0),)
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


@triton.jit(do_not_specialize=["example_count", "rival_count", "span"])
def sum_rows(
    scores: tl.tuple,
    stands_for: tl.tensor,
    target_scores: tl.tensor,
    sums: tl.tuple,
    example_count: tl.tensor,
    rival_count: tl.tensor,
    span: tl.tensor,
    WIDTH: tl.constexpr,
    ESTIMATOR: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One group of examples against one span of the rivals."""
    queries, trend_weights, vectors, trend = scores
    ranks, slope_sums, vector_sums, trend_sums = sums
    rows = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    real = rows < example_count
    trend += tl.program_id(0).to(tl.int64) * rival_count * TERMS
    query = _load_parts(queries, trend_weights, rows, real, WIDTH)
    target = tl.load(target_scores + rows, real, 0.0)

    rank, slope = tl.zeros((GROUP,), tl.float32), tl.zeros((GROUP,), tl.float32)
    pull = _zero_parts(GROUP, WIDTH) + (tl.zeros((GROUP, TREND_PART), tl.float32),)
    start = tl.program_id(1) * span
    for first in range(start // TILE, tl.cdiv(tl.minimum(start + span, rival_count), TILE)):
        columns = first * TILE + tl.arange(0, TILE)
        rivals = _load_parts(vectors, trend, columns, columns < rival_count, WIDTH)
        weights = tl.load(stands_for + columns, columns < rival_count, 0.0)[None, :]
        terms, slopes = _estimate(_products(query, rivals) - target[:, None], ESTIMATOR)
        rank += tl.sum(terms * weights, 1)
        slope += tl.sum(slopes * weights, 1)
        pull = _add_weighted(pull, (slopes * weights).to(trend.dtype.element_ty), rivals)

    tl.atomic_add(ranks + rows, rank, real, sem="relaxed")
    tl.atomic_add(slope_sums + rows, slope, real, sem="relaxed")
    _add_parts(vector_sums, rows, real, pull, WIDTH)
    term = tl.arange(0, TREND_PART)[None, :]
    wanted = real[:, None] & (term < TERMS)
    tl.atomic_add(
        trend_sums + rows[:, None] * TERMS + term, pull[WIDTH // PART], wanted, sem="relaxed"
    )


@triton.jit(do_not_specialize=["example_count", "rival_count", "span"])
def sum_columns(
    scores: tl.tuple,
    stands_for: tl.tensor,
    target_scores: tl.tensor,
    upstream: tl.tensor,
    gradients: tl.tensor,
    example_count: tl.tensor,
    rival_count: tl.tensor,
    span: tl.tensor,
    WIDTH: tl.constexpr,
    ESTIMATOR: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One tile of the rivals against one span of the groups."""
    queries, trend_weights, vectors, trend = scores
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)
    valid = columns < rival_count
    rivals = _load_parts(vectors, trend, columns, valid, WIDTH)[: WIDTH // PART]
    term = tl.arange(0, TREND_PART)[None, :]

    pull = _zero_parts(TILE, WIDTH)
    start = tl.program_id(1) * span
    for group in range(start, tl.minimum(start + span, tl.cdiv(example_count, GROUP))):
        rows = group * GROUP + tl.arange(0, GROUP)
        real = rows < example_count
        query = _load_parts(queries, trend_weights, rows, real, WIDTH)
        entries = (group * rival_count.to(tl.int64) + columns[:, None]) * TERMS + term
        counts = tl.load(trend + entries, valid[:, None] & (term < TERMS), 0.0)
        leads = (
            _products(rivals + (counts,), query) - tl.load(target_scores + rows, real, 0.0)[None, :]
        )
        slopes = _estimate(leads, ESTIMATOR)[1] * tl.load(upstream + rows, real, 0.0)[None, :]
        pull = _add_weighted(pull, slopes.to(trend.dtype.element_ty), query)

    weights = tl.load(stands_for + columns, valid, 0.0)[:, None]
    _add_parts(gradients, columns, valid, [part * weights for part in pull], WIDTH)


@triton.jit
def _load_row(
    vectors: tl.tensor, trend: tl.tensor, row: tl.tensor, WIDTH: tl.constexpr, WIDE: tl.constexpr
) -> tl.tuple:
    entries = tl.arange(0, WIDE)
    vector = tl.load(vectors + row * WIDTH + entries, entries < WIDTH, 0.0)
    return vector.to(tl.float32), tl.load(trend + row * TERMS + tl.arange(0, TERMS)).to(tl.float32)


@triton.jit
def _load_excused(
    vectors: tl.tensor,
    trend: tl.tensor,
    contest: tl.tuple,
    row: tl.tensor,
    first: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
) -> tl.tuple:
    """Some of the row's excused rivals. The target is number -1, and its user's items follow."""
    targets, stands_for, own_columns, own_starts, own_counts = contest
    places, entries = first + tl.arange(0, PAIRS), tl.arange(0, WIDE)[None, :]
    valid = places < tl.load(own_counts + row)
    own = tl.load(own_columns + tl.load(own_starts + row) + places, valid & (places >= 0), 0)
    columns = tl.where(places < 0, tl.load(targets + row), own)
    wanted = valid[:, None] & (entries < WIDTH)
    vector = tl.load(vectors + columns[:, None] * WIDTH + entries, wanted, 0.0)
    counts = tl.load(trend + columns[:, None] * TERMS + tl.arange(0, TERMS)[None, :])
    weights = tl.load(stands_for + columns, valid, 0.0)
    return columns, weights, vector.to(tl.float32), counts.to(tl.float32)


@triton.jit(do_not_specialize=["rival_count"])
def excuse_row(
    scores: tl.tuple,
    contest: tl.tuple,
    target_scores: tl.tensor,
    sums: tl.tuple,
    rival_count: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    ESTIMATOR: tl.constexpr,
) -> None:
    """Score a row's target, and start its sums at minus what the tiles will add wrongly."""
    queries, trend_weights, vectors, trend = scores
    ranks, slope_sums, vector_sums, trend_sums = sums
    row, entries = tl.program_id(0).to(tl.int64), tl.arange(0, WIDE)
    trend += row // GROUP * rival_count * TERMS
    query, blend = _load_row(queries, trend_weights, row, WIDTH, WIDE)
    vector, counts = _load_row(vectors, trend, tl.load(contest[0] + row), WIDTH, WIDE)
    target = tl.sum(query * vector) + tl.sum(blend * counts)

    rank, slope = tl.zeros((PAIRS,), tl.float32), tl.zeros((PAIRS,), tl.float32)
    vector_sum, trend_sum = (
        tl.zeros((PAIRS, WIDE), tl.float32),
        tl.zeros((PAIRS, TERMS), tl.float32),
    )
    for first in range(-1, tl.load(contest[4] + row), PAIRS):
        _, weights, rivals, trends = _load_excused(vectors, trend, contest, row, first, WIDTH, WIDE)
        leads = tl.sum(rivals * query[None, :], 1) + tl.sum(trends * blend[None, :], 1) - target
        terms, slopes = _estimate(leads, ESTIMATOR)
        rounded = (slopes * weights).to(trend.dtype.element_ty).to(tl.float32)[:, None]
        rank -= terms * weights
        slope -= slopes * weights
        vector_sum -= rounded * rivals
        trend_sum -= rounded * trends

    tl.store(target_scores + row, target)
    tl.store(ranks + row, tl.sum(rank))
    tl.store(slope_sums + row, tl.sum(slope))
    tl.store(vector_sums + row * WIDTH + entries, tl.sum(vector_sum, 0), entries < WIDTH)
    tl.store(trend_sums + row * TERMS + tl.arange(0, TERMS), tl.sum(trend_sum, 0))


@triton.jit(do_not_specialize=["rival_count"])
def finish_row(
    scores: tl.tuple,
    contest: tl.tuple,
    target_scores: tl.tensor,
    sums: tl.tuple,
    upstream: tl.tensor,
    gradients: tl.tuple,
    rival_count: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    ESTIMATOR: tl.constexpr,
) -> None:
    """Write a row's own gradients, and give its target and excused rivals theirs."""
    queries, trend_weights, vectors, trend = scores
    _, slope_sums, vector_sums, trend_sums = sums
    of_queries, of_trend_weights, of_vectors = gradients
    row, entries, terms = tl.program_id(0).to(tl.int64), tl.arange(0, WIDE), tl.arange(0, TERMS)
    trend += row // GROUP * rival_count * TERMS
    column, target = tl.load(contest[0] + row), tl.load(target_scores + row)
    factor, slope = tl.load(upstream + row), tl.load(slope_sums + row)
    query, blend = _load_row(queries, trend_weights, row, WIDTH, WIDE)
    vector, counts = _load_row(vectors, trend, column, WIDTH, WIDE)
    vector_sum, trend_sum = _load_row(vector_sums, trend_sums, row, WIDTH, WIDE)
    tl.store(
        of_queries + row * WIDTH + entries, factor * (vector_sum - slope * vector), entries < WIDTH
    )
    tl.store(of_trend_weights + row * TERMS + terms, factor * (trend_sum - slope * counts))

    for first in range(-1, tl.load(contest[4] + row), PAIRS):
        columns, weights, rivals, trends = _load_excused(
            vectors, trend, contest, row, first, WIDTH, WIDE
        )
        leads = tl.sum(rivals * query[None, :], 1) + tl.sum(trends * blend[None, :], 1) - target
        rounded = (_estimate(leads, ESTIMATOR)[1] * factor).to(trend.dtype.element_ty)
        excess = rounded.to(tl.float32) * weights
        excess += tl.where(first + tl.arange(0, PAIRS) < 0, factor * slope, 0.0)
        tl.atomic_add(
            of_vectors + columns[:, None] * WIDTH + entries[None, :],
            -excess[:, None] * query[None, :],
            (excess != 0)[:, None] & (entries < WIDTH)[None, :],
            sem="relaxed",
        )


# Tile, programs, warps and stages of the two dense passes, by the vectors' width.
ROW_PASS = dict.fromkeys((64, 128, 192, 256), (64, 528, 4, 3))
COLUMN_PASS = dict.fromkeys((64, 128, 192, 256), (64, 528, 4, 3))


def _span(length: int, programs: int, others: int) -> int:
    """How much of the length each program takes, so that about that many share the work."""
    return triton.cdiv(length, max(programs // others, 1))


class _FusedRanks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        trend_weights: Tensor,
        vectors: Tensor,
        trend: Tensor,
        contest: tuple[Tensor, ...],
        estimator: str,
    ) -> Tensor:
        (examples, width), rivals = queries.shape, len(vectors)
        scores = tuple(
            t.to(trend.dtype).contiguous() for t in (queries, trend_weights, vectors, trend)
        )
        targets, ranks, slopes = (queries.new_empty(examples) for _ in range(3))
        sums = (
            ranks,
            slopes,
            queries.new_empty(examples, width),
            queries.new_empty(examples, TREND_TERMS),
        )
        excuse_row[examples,](
            scores, contest, targets, sums, rivals, width, triton.next_power_of_2(width), estimator,
            num_warps=1,
        )  # fmt: skip
        tile, programs, warps, stages = ROW_PASS[width]
        span = tile * _span(triton.cdiv(rivals, tile), programs, len(trend))
        sum_rows[len(trend), triton.cdiv(rivals, span)](
            scores, contest[1], targets, sums, examples, rivals, span, width, estimator, tile,
            num_warps=warps, num_stages=stages,
        )  # fmt: skip
        ctx.pass_ = scores, contest, targets, sums, estimator
        return ranks.clamp(min=0)  # Taking terms out again may leave a rounding error.

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scores, contest, targets, sums, estimator = ctx.pass_
        (examples, width), (groups, rivals, _) = scores[0].shape, scores[3].shape
        upstream = grad_outputs[0].contiguous()
        gradients = *map(torch.empty_like, sums[2:]), upstream.new_zeros(rivals, width)
        finish_row[examples,](
            scores, contest, targets, sums, upstream, gradients, rivals,
            width, triton.next_power_of_2(width), estimator, num_warps=1,
        )  # fmt: skip
        tile, programs, warps, stages = COLUMN_PASS[width]
        span = _span(groups, programs, triton.cdiv(rivals, tile))
        sum_columns[triton.cdiv(rivals, tile), triton.cdiv(groups, span)](
            scores, contest[1], targets, upstream, gradients[2], examples, rivals, span,
            width, estimator, tile, num_warps=warps, num_stages=stages,
        )  # fmt: skip
        return *gradients, None, None, None


def fused_ranks(scores: Scores, contest: Contest, estimator: str) -> Tensor:
    """As `losses.estimate_ranks`. A row's own columns must be distinct, and not its target."""
    queries, trend_weights, vectors, trend = scores
    if padding := -queries.shape[1] % PART.value:
        queries, vectors = (torch.nn.functional.pad(t, (0, padding)) for t in (queries, vectors))
    own = contest.own_columns, contest.own_starts, contest.own_counts
    lists = contest.targets, contest.stands_for, *own
    ranks: Any = _FusedRanks.apply(queries, trend_weights, vectors, trend, lists, estimator)
    return ranks
