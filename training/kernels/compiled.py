"""The kernels for a CPU: compiled loops over the step's rows, and a loss in blocks."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Floats, Ints, Mask, with_room
from ...core.compiled import Int32s
from ...ranking.tower import POOLING
from ...ranking.trend import DEAD, TREND_TERMS
from ..data.batches import OWN_ITEMS, Batch
from ..model.losses import ESTIMATORS, Candidates, Scores
from ..model.objectives import rank_loss
from ..model.optimiser import ROW_EPSILON, EmbeddingTable, take_gradient
from ..model.towers import SOFTNESS
from ..tensors import pick
from . import loops
from .blocks import blocked_loss
from .interface import Kernels, Reading

_NOISE_STARTS = 8192  # Each item's dropout is a stretch of one array of noise, new at each step.


class _Recipe(NamedTuple):
    """What each of some items' embeddings is made of, beside the tables' rows."""

    is_met: Mask
    attributes: Int32s
    starts: Ints
    lengths: Ints
    noise: Floats
    offsets: Ints


class CompiledKernels(Kernels):
    # Scratch that outlives a step, since fresh memory costs a page fault for every few rows.
    _item_slots = _attribute_slots = np.zeros(0, np.int32)
    _scratch = np.zeros(0, np.float32)

    def read(self, batch: Batch, dropout: float = 0, history_dropout: float = 0) -> Reading:
        network, counted = self._network, batch.subset.sampling_weights > 0
        negatives, counts = batch.subset.items[counted], batch.depths.clamp(max=OWN_ITEMS).numpy()
        items, slots, own_columns, own_counts = self._walk(
            batch, counts, negatives, history_dropout
        )
        recipe, width = self._recipe(items, dropout), network.items.rows.shape[1]
        most_attributes = min(int(recipe.lengths.sum()), len(network.attributes.rows))
        self._scratch = with_room(self._scratch, (2 * len(items) + most_attributes) * width)
        embeddings, gradients, of_attributes = np.split(
            self._scratch[: len(self._scratch) // width * width].reshape(-1, width),
            [len(items), 2 * len(items)],
        )
        scales = self._compose(items, recipe, embeddings)
        pools = torch.zeros(len(counts), len(POOLING), width)
        loops.pool_histories(pools.numpy(), embeddings, slots, counts, POOLING, False)
        negative_embeddings = torch.from_numpy(embeddings[: len(negatives)]).requires_grad_()

        def update(rate: float, kept: Tensor) -> None:
            gradients[: len(negatives)] = take_gradient(negative_embeddings).numpy()
            gradients[len(negatives) :] = 0
            if network.tower.window:
                of_pools = take_gradient(pools).contiguous().numpy()
                loops.pool_histories(of_pools, gradients, slots, counts, POOLING, True)
            self._attribute_slots = with_room(
                self._attribute_slots, len(network.attributes.rows), -1
            )
            touched = np.empty(most_attributes, np.int64)
            count = loops.undo_composition(
                gradients,
                embeddings,
                scales,
                *recipe,
                self._attribute_slots,
                touched,
                of_attributes,
            )
            _update(network.items, items, gradients, rate, kept)
            _update(network.attributes, touched[:count], of_attributes, rate, kept)

        candidates = Candidates(
            targets=pick(counted.cumsum(0) - 1, batch.subset.columns[: len(counts)]),
            sampling_weights=batch.subset.sampling_weights[counted],
            own_columns=own_columns,
            own_starts=own_counts.cumsum(0) - own_counts,
            own_counts=own_counts,
        )
        trend = self._trend(batch.moments, negatives)
        return Reading(pools.requires_grad_(), negative_embeddings, trend, candidates, update)

    def loss(self, scores: Scores, candidates: Candidates, weights: Tensor) -> Tensor:
        settings = self._settings
        if settings.objective != "batch-rank":
            return super().loss(scores, candidates, weights)
        of_ranks = partial(rank_loss, candidates=candidates, settings=settings)
        estimator = ESTIMATORS[settings.estimator]
        return blocked_loss(
            scores, candidates, weights, estimator, of_ranks, self._network.products
        )

    def embeddings(self, items: Tensor) -> Tensor:
        embeddings = torch.empty(len(items), self._network.items.rows.shape[1])
        numbers = items.contiguous().numpy()
        self._compose(numbers, self._recipe(numbers, dropout=0), embeddings.numpy())
        return embeddings

    def _walk(
        self, batch: Batch, counts: Ints, negatives: Tensor, dropout: float
    ) -> tuple[Ints, Int32s, Tensor, Tensor]:
        """The step's items, each past event's slot among them, and the users' own columns."""
        buffer, history_items = self._buffer, np.empty(counts.sum(), np.int32)
        newest = pick(buffer.by_user.starts, batch.users) + batch.depths - 1
        loops.gather_histories(
            newest.numpy(),
            counts,
            buffer.by_user.values.numpy(),
            buffer.items.numpy(),
            history_items,
        )
        self._item_slots = with_room(self._item_slots, buffer.item_count, -1)
        items = np.concatenate([negatives.numpy(), history_items], dtype=np.int64)
        own = np.empty(len(history_items), np.int64), np.empty_like(counts)
        window = self._network.tower.window
        chances = torch.rand(len(history_items) if window else 0, generator=self._generator).numpy()
        size = loops.assign_slots(
            history_items,
            counts,
            window,
            chances,
            dropout,
            len(negatives),
            self._item_slots,
            items,
            *own,
        )
        return items[:size], history_items, torch.from_numpy(own[0]), torch.from_numpy(own[1])

    def _recipe(self, items: Ints, dropout: float) -> _Recipe:
        by_item, width = self._attributes.by_item, self._network.items.rows.shape[1]
        noise, offsets = torch.ones(width), torch.zeros(len(items), dtype=torch.int64)
        if dropout:
            noise = torch.rand(_NOISE_STARTS + width, generator=self._generator)
            noise.ge_(dropout).div_(1 - dropout)
            offsets.random_(_NOISE_STARTS, generator=self._generator)
        is_met = self._buffer.by_item.lengths.numpy()[items] > 0
        lists = by_item.starts.numpy()[items], by_item.lengths.numpy()[items]
        return _Recipe(is_met, by_item.values.numpy(), *lists, noise.numpy(), offsets.numpy())

    def _compose(self, items: Ints, recipe: _Recipe, embeddings: Floats) -> Floats:
        """Fills in the embeddings, and returns what each was scaled by."""
        tables = self._network.items.rows.numpy(), self._network.attributes.rows.numpy()
        scales = np.empty(len(items), np.float32)
        loops.compose_embeddings(items, *tables, *recipe, SOFTNESS, embeddings, scales)
        return scales

    def _trend(self, moments: Tensor, items: Tensor) -> Tensor:
        """The twin of `Memory.trend_at`, stored with the items last, which suits the products."""
        buffer, by_item = self._buffer, self._buffer.by_item
        lists = by_item.values, pick(by_item.starts, items), pick(by_item.lengths, items)
        latest = np.empty(len(moments) * len(items), np.int64)
        loops.latest_events(moments.numpy(), *(t.numpy() for t in lists), latest)
        trend = torch.empty(len(moments), TREND_TERMS, len(items))
        columns = buffer.clock_at(moments), buffer.clocks, buffer.levels_after, buffer.rates.float()
        loops.decay_levels(latest, *(t.numpy() for t in columns), DEAD, trend.numpy())
        return trend.exp_().add_(1).log_().mT  # log1p takes ten times as long on such small values.


def _update(
    table: EmbeddingTable, numbers: Ints, gradients: Floats, rate: float, kept: Tensor
) -> None:
    state = table.rows.numpy(), table.squares.numpy(), table.changed.numpy()
    loops.update_rows(*state, numbers, gradients, rate, float(kept), ROW_EPSILON)
