"""The kernels in Triton. Shapes are fixed and nothing is read back, so a step can be a graph."""
# A launch turns tensors and numbers into Triton's types, and takes options of its own.
# pyright: reportArgumentType=false, reportCallIssue=false

from typing import NamedTuple

import torch
import triton
from torch import Tensor

from ...core.events import WINDOW
from ...ranking.tower import DECAYS, POOLING
from ...ranking.trend import TREND_TERMS
from ..data.batches import OWN_ITEMS, Batch
from ..data.ragged import Runs
from ..model.losses import Contest, Scores
from ..model.objectives import rank_loss
from ..model.optimiser import Table, take_gradient
from ..tensors import places_in
from . import histories, rows
from .interface import Kernels, Reading
from .rank import fused_ranks

PRODUCTS = {"cuda": torch.bfloat16, "cpu": torch.float32}  # Triton's interpreter has no bf16.

_STRIDING_PROGRAMS = 2048
_TREND_TILE = 128


class _Selection(NamedTuple):
    """The items of a step. The rivals take the first slots, and pooled items those after."""

    slots: Tensor  # By item; -1 for the rest of the catalogue.
    items: Tensor  # By slot; -1 where a rival stands a second time.
    size: Tensor


class FusedKernels(Kernels):
    _pooling = torch.tensor(POOLING)
    _attribute_gradients, _touched = torch.zeros(0), torch.zeros(0)  # Zeros between steps.

    def read(self, batch: Batch, dropout: float = 0, history_dropout: float = 0) -> Reading:
        items, attributes = self._network.items, self._network.attributes
        examples, rivals = len(batch.users), len(batch.subset.items)
        window, width = self._network.tower.window, items.rows.shape[1]
        widths = width, max(triton.next_power_of_2(width), 16)
        by_item = _lists(self._attributes.by_item)
        seeds = torch.randint(2**62, (2, 2), generator=self._generator, device=items.rows.device)
        self._make_room()

        selection, pooled, contest = self._walk(batch, seeds[0], history_dropout)
        vectors, gradients = items.rows.new_empty(2, len(selection.items), width)
        step_rows = vectors, vectors.new_empty(len(vectors)), gradients, tuple(selection)
        programs = min(triton.cdiv(len(vectors), rows.ROWS.value), _STRIDING_PROGRAMS)
        rows.compose_vectors[programs,](
            *step_rows, items.rows, attributes.rows, by_item, seeds[1], float(dropout), *widths
        )
        pools = vectors.new_empty(examples, len(DECAYS), width)
        history = batch.depths, pooled, selection.slots, self._pooling, window, *widths
        histories.pool_history[examples,](pools, vectors, *history, False, num_stages=1)
        rival_vectors = vectors[:rivals].detach().requires_grad_()

        def update(rate: float, kept: Tensor) -> None:
            gradients[:rivals] = take_gradient(rival_vectors)
            if window:
                of_pools = take_gradient(pools).contiguous()
                histories.pool_history[examples,](of_pools, gradients, *history, True, num_stages=1)
            sums, step = (self._attribute_gradients, self._touched), (float(rate), kept, *widths)
            rows.update_items[programs,](
                *step_rows, _state(items), *sums, by_item, float(dropout), *step
            )
            if count := len(attributes.rows):
                tiles = triton.cdiv(count, rows.ROWS.value)
                rows.update_attributes[tiles,](_state(attributes), *sums, count, *step)

        return Reading(pools.requires_grad_(), rival_vectors, self._trend(batch), contest, update)

    def loss(self, scores: Scores, contest: Contest, weights: Tensor) -> Tensor:
        ranks = fused_ranks(scores, contest, self._settings.estimator)
        return rank_loss(ranks, contest, self._settings) @ weights

    def _make_room(self) -> None:
        """Does nothing in a capture, which always follows a step with the same tables."""
        table = self._network.attributes
        self._pooling = self._pooling.to(table.rows.device)
        if self._attribute_gradients.shape != table.rows.shape:
            self._attribute_gradients = torch.zeros_like(table.rows)
            self._touched = torch.zeros_like(table.changed)

    def _walk(
        self, batch: Batch, seed: Tensor, dropout: float
    ) -> tuple[_Selection, Tensor, Contest]:
        memory, subset, window = self._memory, batch.subset, self._network.tower.window
        examples, rivals, ints = len(batch.users), len(subset.items), memory.items
        catalogue = len(self._network.items.rows)
        no_slots = ints.new_full((catalogue,), -1)
        selection = _Selection(
            slots=no_slots.index_copy_(0, subset.items, subset.columns.int()),
            items=ints.new_empty(rivals + min(examples * window, catalogue)),
            size=ints.new_full((1,), rivals),
        )
        selection.items[:rivals] = torch.where(subset.stands_for > 0, subset.items, -1)
        contest = Contest(
            targets=subset.columns[:examples],
            stands_for=subset.stands_for,
            own_columns=ints.new_empty(examples * OWN_ITEMS),
            own_starts=places_in(batch.users) * OWN_ITEMS,
            own_counts=ints.new_empty(examples),
        )
        pooled = ints.new_empty(examples, WINDOW)
        histories.walk_history[examples,](
            batch.users, batch.depths, contest.targets, _lists(memory.by_user), memory.items,
            memory.previous, tuple(selection), contest.own_columns, contest.own_counts, pooled,
            rivals, window, seed, float(dropout),
        )  # fmt: skip
        return selection, pooled, contest

    def _trend(self, batch: Batch) -> Tensor:
        memory, groups, rivals = self._memory, len(batch.moments), len(batch.subset.items)
        trend = memory.rates.new_empty(
            groups, rivals, TREND_TERMS, dtype=PRODUCTS[memory.device.type]
        )
        histories.look_up_trend[triton.cdiv(rivals, _TREND_TILE), groups](
            trend, batch.moments, batch.subset.items, _lists(memory.by_item), memory.clocks,
            memory.levels_after, memory.rates, rivals, memory.by_item.halvings, _TREND_TILE,
        )  # fmt: skip
        return trend


def _lists(runs: Runs) -> tuple[Tensor, Tensor, Tensor]:
    return runs.values, runs.starts, runs.lengths


def _state(table: Table) -> tuple[Tensor, Tensor, Tensor]:
    return table.rows, table.squares, table.changed
