"""Triton kernels that read the replay buffer: each example's history, and each negative's trend."""
# Triton compiles these functions under its own typing rules.
# pyright: reportArgumentType=false, reportReturnType=false, reportGeneralTypeIssues=false

import triton
import triton.language as tl

from ...ranking import tower, trend
from ..data import batches

OWN_ITEMS = tl.constexpr(batches.OWN_ITEMS)
WINDOW = tl.constexpr(tower.WINDOW)
DECAYS = tl.constexpr(len(tower.DECAYS))
TERMS = tl.constexpr(trend.TREND_TERMS)
DEAD = tl.constexpr(trend.DEAD)
POOLS = tl.constexpr(16)  # The decays, padded to the fewest rows that tensor cores take.
WALKED, POOLED = tl.constexpr(128), tl.constexpr(16)  # Events at a time.


@triton.jit(do_not_specialize=["negative_count", "halvings"])
def look_up_trend(
    trend: tl.tensor,
    moments: tl.tensor,
    negatives: tl.tensor,
    by_item: tl.tuple,
    clocks: tl.tensor,
    levels_after: tl.tensor,
    levels_before: tl.tensor,
    rates: tl.tensor,
    negative_count: tl.tensor,
    halvings: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """As `PastTrend.at`, for a tile of the negatives at one moment."""
    events, starts, lengths = by_item
    columns, terms = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, TERMS)[None, :]
    valid, moment = columns < negative_count, tl.load(moments + tl.program_id(1))
    items = tl.load(negatives + columns, valid, 0)
    events += tl.load(starts + items)
    length, count = tl.load(lengths + items).to(tl.int32), tl.zeros((TILE,), tl.int32)
    for halving in range(halvings):
        probe = count + (1 << (halvings - 1 - halving))
        position = tl.load(events + probe - 1, probe <= length, moment)
        count = tl.where(position < moment, probe, count)

    latest = tl.load(events + count - 1, count > 0, 0).to(tl.int64)
    now = tl.load(clocks + tl.maximum(moment - 1, 0))
    elapsed = (now - tl.load(clocks + latest)).to(tl.float32)
    levels = tl.load(levels_after + latest[:, None] * TERMS + terms)
    before = tl.load(levels_before + items[:, None] * TERMS + terms)
    levels = tl.where(count[:, None] > 0, levels, before)
    decayed = levels - elapsed[:, None] * tl.load(rates + terms).to(tl.float32)
    counts = tl.log(1 + tl.exp(tl.maximum(decayed, DEAD)))
    row = tl.program_id(1).to(tl.int64) * negative_count
    tl.store(trend + (row + columns[:, None]) * TERMS + terms, counts, valid[:, None])


@triton.jit(do_not_specialize=["negative_count", "window"])
def walk_history(
    users: tl.tensor,
    depths: tl.tensor,
    targets: tl.tensor,
    by_user: tl.tuple,
    items: tl.tensor,
    previous: tl.tensor,
    selection: tl.tuple,
    own_columns: tl.tensor,
    own_counts: tl.tensor,
    pooled: tl.tensor,
    negative_count: tl.tensor,
    window: tl.tensor,
    seed: tl.tensor,
    dropout: tl.tensor,
) -> None:
    """List one example's masked negatives and its pooled items, and give the latter slots."""
    events, starts, _ = by_user
    slots, selected, selected_count = selection
    row = tl.program_id(0).to(tl.int64)
    depth, target = tl.load(depths + row).to(tl.int32), tl.load(targets + row)
    events += tl.load(starts + tl.load(users + row)) + depth - 1
    span, found = tl.minimum(depth, OWN_ITEMS), tl.zeros((), tl.int32)
    for first in range(0, span, WALKED):
        ages = first + tl.arange(0, WALKED)
        valid = ages < span
        positions = tl.load(events - ages, valid, 0)
        item = tl.load(items + positions)
        slot = tl.load(slots + item)

        is_repeat = tl.load(previous + positions) >= depth - span
        is_own = valid & (slot >= 0) & (slot < negative_count) & (slot != target) & ~is_repeat
        places = found + tl.cumsum(is_own.to(tl.int32)) - 1
        tl.store(own_columns + row * OWN_ITEMS + places, slot, is_own)
        found += tl.sum(is_own.to(tl.int32))

        if first < window:
            chances = tl.rand(tl.load(seed), row * WINDOW + ages)
            kept = valid & (ages < window) & ((ages == 0) | (chances >= dropout))
            tl.store(pooled + row * WINDOW + ages, tl.where(kept, item, -1), ages < window)
            # Of the programs that find an item without a slot, one sees -1 here, and gives it one.
            is_free = kept & (slot < 0)
            won = is_free & (
                tl.atomic_max(slots + item, negative_count, is_free, sem="relaxed") < 0
            )
            taken = tl.atomic_add(selected_count, tl.sum(won.to(tl.int32)), sem="relaxed")
            slot = taken + tl.cumsum(won.to(tl.int32)) - 1
            tl.atomic_max(slots + item, slot, won, sem="relaxed")
            tl.store(selected + slot, item, won)
    tl.store(own_counts + row, found)


@triton.jit(do_not_specialize=["window"])
def pool_history(
    pools: tl.tensor,
    embeddings: tl.tensor,
    depths: tl.tensor,
    pooled: tl.tensor,
    slots: tl.tensor,
    pooling: tl.tensor,
    window: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    """One example's decayed sums. With BACKWARD, both tables hold gradients, and it scatters."""
    row, entries = tl.program_id(0).to(tl.int64), tl.arange(0, WIDE)[None, :]
    decays = tl.arange(0, POOLS)[:, None]
    pools += (row * DECAYS + decays) * WIDTH + entries
    in_pools = (decays < DECAYS) & (entries < WIDTH)
    sums = tl.load(pools, in_pools, 0.0) if BACKWARD else tl.zeros((POOLS, WIDE), tl.float32)
    span = tl.minimum(tl.load(depths + row).to(tl.int32), window)
    for first in range(0, span, POOLED):
        ages = first + tl.arange(0, POOLED)
        item = tl.load(pooled + row * WINDOW + ages, ages < span, -1)
        slot = tl.load(slots + item, item >= 0, 0).to(tl.int64)
        weighted = (decays < DECAYS) & (ages < span)[None, :]
        weights = tl.load(pooling + decays * WINDOW + ages[None, :], weighted, 0.0)
        rows = embeddings + slot[:, None] * WIDTH + entries
        wanted = (item >= 0)[:, None] & (entries < WIDTH)
        if BACKWARD:
            tl.atomic_add(rows, tl.dot(weights.T, sums), wanted, sem="relaxed")
        else:
            sums = tl.dot(weights, tl.load(rows, wanted, 0.0), sums)
    if not BACKWARD:
        tl.store(pools, sums, in_pools)
