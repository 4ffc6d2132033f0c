"""The kernels for a CPU, in Numba. From the same seed they take the steps of the plain ones."""

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Floats, Ints, Mask, aligned_zeros, with_room
from ...ranking.tower import POOLING
from ..data.batches import OWN_ITEMS, Batch
from ..data.ragged import RaggedArray
from ..data.views import PastTrend, log_counts
from ..model.losses import Candidates, Scores
from ..model.objectives import rank_loss
from ..model.optimiser import ROW_EPSILON, EmbeddingTable, take_gradient
from ..model.towers import SOFTNESS
from ..tensors import pick
from . import compiled_histories as histories
from . import compiled_rows as rows
from .compiled_histories import Dropout, Pooled, Ragged
from .compiled_rank import margin_ranks
from .interface import Reading
from .plain import PlainKernels


class CompiledKernels(PlainKernels):
    """A reading holds scratch memory, so it is valid until the next one."""

    # These outlive a step, since fresh memory costs a page fault for every few rows.
    _item_slots = np.zeros(0, np.int32)
    _embeddings = _of_attributes = np.zeros((0, 0), np.float32)
    _is_touched = np.zeros(0, np.bool_)

    def read(self, batch: Batch, dropout: float = 0, history_dropout: float = 0) -> Reading:
        width = self._network.items.rows.shape[1]
        numbers, pooled, candidates = self._walk(batch, history_dropout)
        if len(numbers) > len(self._embeddings):
            self._embeddings = aligned_zeros(len(numbers) * 3 // 2, width)
        has_events, embeddings = np.ones(len(numbers), np.bool_), self._embeddings[: len(numbers)]
        items = self._compose(numbers, has_events, dropout, embeddings)
        pools = torch.zeros(len(batch.weights), len(POOLING), width)
        histories.pool_histories(pooled, embeddings, POOLING, pools.numpy())
        negatives = torch.from_numpy(embeddings[: len(candidates.sampling_weights)])

        def update(rate: float, kept: Tensor) -> None:
            of_pools = take_gradient(pools) if self._network.tower.window else pools.detach()
            rule = rows.Adagrad(float(rate), float(kept), ROW_EPSILON)
            self._update(items, pooled, take_gradient(negatives), of_pools, rule)

        trend = _trend(batch.trend, batch.moments, numbers[: len(negatives)])
        return Reading(
            pools.requires_grad_(), negatives.requires_grad_(), trend, candidates, update
        )

    def loss(self, scores: Scores, candidates: Candidates, weights: Tensor) -> Tensor:
        if (self._settings.objective, self._settings.estimator) != ("batch-rank", "margin"):
            return super().loss(scores, candidates, weights)
        ranks = margin_ranks(scores, candidates, self._network.products)
        return rank_loss(ranks, candidates, self._settings) @ weights

    def embeddings(self, items: Tensor, has_events: Tensor) -> Tensor:
        embeddings = torch.empty(len(items), self._network.items.rows.shape[1])
        self._compose(items.contiguous().numpy(), has_events.numpy(), 0, embeddings.numpy())
        return embeddings

    def _walk(self, batch: Batch, dropout: float) -> tuple[Ints, Pooled, Candidates]:
        """The step's distinct items with the negatives first, what is pooled and what is masked."""
        own, subset, window = batch.histories, batch.subset, self._network.tower.window
        counted, depths = subset.sampling_weights.numpy() > 0, own.depths.numpy()
        negatives, lengths = subset.items.numpy()[counted], np.minimum(depths, OWN_ITEMS)
        read = Ragged(np.empty(lengths.sum(), np.int32), lengths.cumsum() - lengths, lengths)
        newest = own.by_user.starts.numpy()[own.users.numpy()] + depths - 1
        histories.gather_histories(newest, own.by_user.values.numpy(), own.items.numpy(), read)

        self._item_slots = with_room(self._item_slots, len(self._network.items.rows), -1)
        most = np.minimum(lengths, window).sum()
        items = np.concatenate([negatives, np.empty(most, np.int64)])
        pooled, own_counts = np.empty((3, most), np.int32), np.empty_like(lengths)
        size, events = histories.assign_slots(
            read, window, self._slices(len(lengths), window, dropout), len(negatives),
            self._item_slots, items, Pooled(*pooled), own_counts,
        )  # fmt: skip
        targets = (counted.cumsum() - 1)[subset.columns.numpy()[: len(lengths)]]
        columns = targets, subset.sampling_weights.numpy()[counted], *read[:2], own_counts
        return items[:size], Pooled(*pooled[:, :events]), Candidates(*map(torch.as_tensor, columns))

    def _compose(
        self, numbers: Ints, has_events: Mask, dropout: float, embeddings: Floats
    ) -> rows.StepItems:
        items = rows.StepItems(
            numbers,
            _rows_of(self._attributes.by_item, numbers),
            self._slices(len(numbers), embeddings.shape[1], dropout),
            embeddings,
            np.empty(len(numbers), np.float32),
        )
        tables = self._network.items.rows.numpy(), self._network.attributes.rows.numpy()
        rows.compose_embeddings(items, has_events, *tables, SOFTNESS)
        return items

    def _update(
        self,
        items: rows.StepItems,
        pooled: Pooled,
        of_negatives: Tensor,
        of_pools: Tensor,
        rule: rows.Adagrad,
    ) -> None:
        own, attributes = _state(self._network.items), _state(self._network.attributes)
        if self._of_attributes.shape != attributes.rows.shape:
            self._of_attributes = aligned_zeros(*attributes.rows.shape)
            self._is_touched = np.zeros_like(attributes.changed)
        given = of_negatives.contiguous().numpy(), of_pools.contiguous().numpy()
        gradients = rows.Gradients(*given, self._of_attributes, self._is_touched)
        by_slot = np.zeros(len(items.numbers), np.int32), np.empty_like(pooled.slots)
        rows.order_by_slot(pooled.slots, *by_slot)
        scratch = aligned_zeros(1, own.rows.shape[1])[0]
        rows.update_items(items, pooled, *by_slot, POOLING, gradients, own, rule, scratch)
        rows.update_attributes(np.flatnonzero(self._is_touched), gradients, attributes, rule)

    def _slices(self, count: int, width: int, dropout: float) -> Dropout:
        return Dropout(*(part.numpy() for part in self._dropout(count, width, dropout)))


def _trend(past: PastTrend, moments: Tensor, items: Ints) -> Tensor:
    """As `PastTrend.at`, but stored with the items last, which suits the loss."""
    moments, groups = moments.unique(return_inverse=True)  # New events share one.
    latest = np.empty(len(items) * len(moments), np.int64)
    histories.latest_events(moments.numpy(), _rows_of(past.by_item, items), latest)
    now = past.clock_at(moments.clamp(min=1))
    levels = torch.empty(len(moments), len(past.rates), len(items))
    columns = now, past.clocks, past.levels_after, past.levels_before, past.rates.float(), levels
    histories.decay_levels(latest, items, *(column.numpy() for column in columns))
    return pick(log_counts(levels), groups).mT


def _rows_of(array: RaggedArray, owners: Ints) -> Ragged:
    chosen = (pick(own, torch.from_numpy(owners)) for own in (array.starts, array.lengths))
    return Ragged(array.values.numpy(), *(own.numpy() for own in chosen))


def _state(table: EmbeddingTable) -> rows.Table:
    return rows.Table(table.rows.numpy(), table.squares.numpy(), table.changed.numpy())
