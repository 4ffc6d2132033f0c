"""Triton kernels that make a step's item embeddings from the tables, and update their rows.

Only the device knows how many items a step has, so a fixed set of programs strides over them.
"""
# Triton compiles these functions under its own typing rules.
# pyright: reportArgumentType=false, reportReturnType=false, reportGeneralTypeIssues=false

import triton
import triton.language as tl

from ..model import optimiser, towers

SOFTNESS = tl.constexpr(towers.SOFTNESS)
ROW_EPSILON = tl.constexpr(optimiser.ROW_EPSILON)
ROWS = tl.constexpr(8)


@triton.jit
def _selected(selection: tl.tuple, first: tl.tensor) -> tl.tuple:
    """A tile of slots, and their items: -1 for an empty slot."""
    _, selected, count = selection
    slots = first + tl.arange(0, ROWS)
    return slots.to(tl.int64), tl.load(selected + slots, slots < tl.load(count), -1).to(tl.int64)


@triton.jit
def _attribute_lists(by_item: tl.tuple, items: tl.tensor) -> tl.tuple:
    """Where each item's attributes start, how many there are, and the weight of each."""
    numbers, starts, lengths = by_item
    sizes = tl.load(lengths + items, items >= 0, 0).to(tl.int32)
    weights = tl.rsqrt(tl.maximum(sizes, 1).to(tl.float32))
    return numbers + tl.load(starts + items, items >= 0, 0), sizes, weights[:, None]


@triton.jit
def _descend(
    table: tl.tuple,
    numbers: tl.tensor,
    valid: tl.tensor,
    gradients: tl.tensor,
    rate: tl.tensor,
    kept: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
) -> None:
    """As `EmbeddingTable.update`."""
    rows, squares, changed = table
    entries = tl.arange(0, WIDE)[None, :]
    square = tl.load(squares + numbers, valid, 0.0) * tl.load(kept)
    square += tl.sum(gradients * gradients, 1)
    rows, wanted = rows + numbers[:, None] * WIDTH + entries, valid[:, None] & (entries < WIDTH)
    steps = gradients * (rate * tl.rsqrt(square + ROW_EPSILON))[:, None]
    tl.store(rows, tl.load(rows, wanted) - steps, wanted)
    tl.debug_barrier()  # Several threads read each accumulator, and one writes it.
    tl.store(squares + numbers, square, valid)
    tl.store(changed + numbers, True, valid)


@triton.jit
def compose_embeddings(
    embeddings: tl.tensor,
    shrinks: tl.tensor,
    gradients: tl.tensor,
    selection: tl.tuple,
    item_rows: tl.tensor,
    attribute_rows: tl.tensor,
    by_item: tl.tuple,
    seed: tl.tensor,
    dropout: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
) -> None:
    """Own row plus attributes, dropout, and scaling to unit length. Clears the gradients too."""
    entries = tl.arange(0, WIDE)[None, :]
    for first in range(tl.program_id(0) * ROWS, tl.load(selection[2]), tl.num_programs(0) * ROWS):
        slots, items = _selected(selection, first)
        embedding = tl.load(
            item_rows + items[:, None] * WIDTH + entries,
            (items >= 0)[:, None] & (entries < WIDTH),
            0.0,
        )
        lists, sizes, weights = _attribute_lists(by_item, items)
        for place in range(tl.max(sizes)):
            numbers = tl.load(lists + place, place < sizes, 0).to(tl.int64)
            wanted = (place < sizes)[:, None] & (entries < WIDTH)
            embedding += weights * tl.load(
                attribute_rows + numbers[:, None] * WIDTH + entries, wanted, 0.0
            )

        quarter = items[:, None] * (WIDE // 4) + tl.arange(0, WIDE // 4)[None, :]
        a, b, c, d = tl.rand4x(tl.load(seed), quarter)
        chances = tl.interleave(tl.interleave(a, b), tl.interleave(c, d))
        embedding = tl.where(chances >= dropout, embedding / (1 - dropout), 0.0)
        shrink = tl.rsqrt(tl.sum(embedding * embedding, 1) + SOFTNESS)

        used = slots < tl.load(selection[2])
        places, wanted = slots[:, None] * WIDTH + entries, used[:, None] & (entries < WIDTH)
        tl.store(embeddings + places, embedding * shrink[:, None], wanted)
        tl.store(gradients + places, 0.0, wanted)
        tl.store(shrinks + slots, shrink, used)


@triton.jit
def update_items(
    embeddings: tl.tensor,
    shrinks: tl.tensor,
    gradients: tl.tensor,
    selection: tl.tuple,
    table: tl.tuple,
    attribute_gradients: tl.tensor,
    touched: tl.tensor,
    by_item: tl.tuple,
    dropout: tl.tensor,
    rate: tl.tensor,
    kept: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
) -> None:
    """The backward pass of `compose_embeddings`: updates item rows, sums attribute gradients."""
    entries = tl.arange(0, WIDE)[None, :]
    for first in range(tl.program_id(0) * ROWS, tl.load(selection[2]), tl.num_programs(0) * ROWS):
        slots, items = _selected(selection, first)
        places, wanted = slots[:, None] * WIDTH + entries, (items >= 0)[:, None] & (entries < WIDTH)
        embedding = tl.load(embeddings + places, wanted, 0.0)
        gradient = tl.load(gradients + places, wanted, 0.0)
        gradient -= embedding * tl.sum(embedding * gradient, 1)[:, None]
        gradient *= (tl.load(shrinks + slots, items >= 0, 0.0) / (1 - dropout))[:, None]
        gradient = tl.where(embedding == 0, 0.0, gradient)  # The entries that were dropped.
        _descend(table, items, items >= 0, gradient, rate, kept, WIDTH, WIDE)

        lists, sizes, weights = _attribute_lists(by_item, items)
        for place in range(tl.max(sizes)):
            numbers = tl.load(lists + place, place < sizes, 0).to(tl.int64)
            sums = attribute_gradients + numbers[:, None] * WIDTH + entries
            has_more = (place < sizes)[:, None] & (entries < WIDTH)
            tl.atomic_add(sums, gradient * weights, has_more, sem="relaxed")
            tl.store(touched + numbers, True, place < sizes)


@triton.jit(do_not_specialize=["count"])
def update_attributes(
    table: tl.tuple,
    gradients: tl.tensor,
    touched: tl.tensor,
    count: tl.tensor,
    rate: tl.tensor,
    kept: tl.tensor,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
) -> None:
    """Update the touched rows of a tile, and clear their gradients for the next step."""
    numbers = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    valid = tl.load(touched + numbers, numbers < count, 0) != 0
    if tl.max(valid.to(tl.int32)) > 0:
        entries = tl.arange(0, WIDE)[None, :]
        sums = gradients + numbers[:, None] * WIDTH + entries
        wanted = valid[:, None] & (entries < WIDTH)
        _descend(table, numbers, valid, tl.load(sums, wanted, 0.0), rate, kept, WIDTH, WIDE)
        tl.store(sums, 0.0, wanted)
        tl.store(touched + numbers, False, valid)
