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
from ..data.ragged import RaggedArray
from ..model.losses import Candidates, Scores
from ..model.objectives import rank_loss
from ..model.optimiser import EmbeddingTable, take_gradient
from ..tensors import places_in
from . import histories, rows
from .interface import Kernels, Reading
from .rank import fused_ranks

PRODUCTS = {"cuda": torch.bfloat16, "cpu": torch.float32}  # Triton's interpreter has no bf16.

_STRIDING_PROGRAMS = 2048
_TREND_TILE = 128


class _Selection(NamedTuple):
    """The items of a step. The negatives take the first slots, and pooled items those after."""

    slots: Tensor  # By item; -1 for the rest of the catalogue.
    items: Tensor  # By slot; -1 for a duplicate negative.
    size: Tensor


class FusedKernels(Kernels):
    _pooling = torch.tensor(POOLING)
    _attribute_gradients, _touched = torch.zeros(0), torch.zeros(0)  # Zeros between steps.

    def read(self, batch: Batch, dropout: float = 0, history_dropout: float = 0) -> Reading:
        items, attributes = self._network.items, self._network.attributes
        examples, negatives = len(batch.weights), len(batch.subset.items)
        window, width = self._network.tower.window, items.rows.shape[1]
        widths = width, max(triton.next_power_of_2(width), 16)
        by_item = _unpacked(self._attributes.by_item)
        seeds = torch.randint(2**62, (2, 2), generator=self._generator, device=items.rows.device)
        self._make_room()

        selection, pooled, candidates = self._walk(batch, seeds[0], history_dropout)
        embeddings, gradients = items.rows.new_empty(2, len(selection.items), width)
        step_rows = embeddings, embeddings.new_empty(len(embeddings)), gradients, tuple(selection)
        programs = min(triton.cdiv(len(embeddings), rows.ROWS.value), _STRIDING_PROGRAMS)
        rows.compose_embeddings[programs,](
            *step_rows, items.rows, attributes.rows, by_item, seeds[1], float(dropout), *widths
        )
        pools = embeddings.new_empty(examples, len(DECAYS), width)
        history = batch.histories.depths, pooled, selection.slots, self._pooling, window, *widths
        histories.pool_history[examples,](pools, embeddings, *history, False, num_stages=1)
        negative_embeddings = embeddings[:negatives].detach().requires_grad_()

        def update(rate: float, kept: Tensor) -> None:
            gradients[:negatives] = take_gradient(negative_embeddings)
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

        return Reading(
            pools.requires_grad_(), negative_embeddings, self._trend(batch), candidates, update
        )

    def loss(self, scores: Scores, candidates: Candidates, weights: Tensor) -> Tensor:
        ranks = fused_ranks(scores, candidates, self._settings.estimator)
        return rank_loss(ranks, candidates, self._settings) @ weights

    def _make_room(self) -> None:
        """Does nothing in a capture, which always follows a step with the same tables."""
        table = self._network.attributes
        self._pooling = self._pooling.to(table.rows.device)
        if self._attribute_gradients.shape != table.rows.shape:
            self._attribute_gradients = torch.zeros_like(table.rows)
            self._touched = torch.zeros_like(table.changed)

    def _walk(
        self, batch: Batch, seed: Tensor, dropout: float
    ) -> tuple[_Selection, Tensor, Candidates]:
        own, subset, window = batch.histories, batch.subset, self._network.tower.window
        examples, negatives, ints = len(batch.weights), len(subset.items), own.items
        catalogue = len(self._network.items.rows)
        no_slots = ints.new_full((catalogue,), -1)
        selection = _Selection(
            slots=no_slots.index_copy_(0, subset.items, subset.columns.int()),
            items=ints.new_empty(negatives + min(examples * window, catalogue)),
            size=ints.new_full((1,), negatives),
        )
        selection.items[:negatives] = torch.where(subset.sampling_weights > 0, subset.items, -1)
        candidates = Candidates(
            targets=subset.columns[:examples],
            sampling_weights=subset.sampling_weights,
            own_columns=ints.new_empty(examples * OWN_ITEMS),
            own_starts=places_in(own.users) * OWN_ITEMS,
            own_counts=ints.new_empty(examples),
        )
        pooled = ints.new_empty(examples, WINDOW)
        histories.walk_history[examples,](
            own.users, own.depths, candidates.targets, _unpacked(own.by_user), own.items,
            own.previous, tuple(selection), candidates.own_columns, candidates.own_counts, pooled,
            negatives, window, seed, float(dropout),
        )  # fmt: skip
        return selection, pooled, candidates

    def _trend(self, batch: Batch) -> Tensor:
        past, groups, negatives = batch.trend, len(batch.moments), len(batch.subset.items)
        trend = past.rates.new_empty(
            groups, negatives, TREND_TERMS, dtype=PRODUCTS[past.rates.device.type]
        )
        histories.look_up_trend[triton.cdiv(negatives, _TREND_TILE), groups](
            trend, batch.moments, batch.subset.items, _unpacked(past.by_item), past.clocks,
            past.levels_after, past.levels_before, past.rates, negatives, past.by_item.halvings,
            _TREND_TILE,
        )  # fmt: skip
        return trend


def _unpacked(array: RaggedArray) -> tuple[Tensor, Tensor, Tensor]:
    return array.values, array.starts, array.lengths


def _state(table: EmbeddingTable) -> tuple[Tensor, Tensor, Tensor]:
    return table.rows, table.squares, table.changed
