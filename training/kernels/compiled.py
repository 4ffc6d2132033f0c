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
from ..model.losses import ESTIMATORS, Contest, Scores
from ..model.objectives import rank_loss
from ..model.optimiser import ROW_EPSILON, Table, take_gradient
from ..model.towers import SOFTNESS
from ..tensors import pick
from . import loops
from .blocks import blocked_loss
from .interface import Kernels, Reading

_NOISE_STARTS = 8192  # Each item's dropout is a stretch of one array of noise, new at each step.


class _Recipe(NamedTuple):
    """What each of some items' vectors is made of, beside the tables' rows."""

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
        network, counted = self._network, batch.subset.stands_for > 0
        rivals, counts = batch.subset.items[counted], batch.depths.clamp(max=OWN_ITEMS).numpy()
        items, slots, own_columns, own_counts = self._walk(batch, counts, rivals, history_dropout)
        recipe, width = self._recipe(items, dropout), network.items.rows.shape[1]
        most_attributes = min(int(recipe.lengths.sum()), len(network.attributes.rows))
        self._scratch = with_room(self._scratch, (2 * len(items) + most_attributes) * width)
        vectors, gradients, of_attributes = np.split(
            self._scratch[: len(self._scratch) // width * width].reshape(-1, width),
            [len(items), 2 * len(items)],
        )
        scales = self._compose(items, recipe, vectors)
        pools = torch.zeros(len(counts), len(POOLING), width)
        loops.pool_histories(pools.numpy(), vectors, slots, counts, POOLING, False)
        rival_vectors = torch.from_numpy(vectors[: len(rivals)]).requires_grad_()

        def update(rate: float, kept: Tensor) -> None:
            gradients[: len(rivals)] = take_gradient(rival_vectors).numpy()
            gradients[len(rivals) :] = 0
            if network.tower.window:
                of_pools = take_gradient(pools).contiguous().numpy()
                loops.pool_histories(of_pools, gradients, slots, counts, POOLING, True)
            self._attribute_slots = with_room(
                self._attribute_slots, len(network.attributes.rows), -1
            )
            touched = np.empty(most_attributes, np.int64)
            count = loops.undo_composition(
                gradients, vectors, scales, *recipe, self._attribute_slots, touched, of_attributes
            )
            _update(network.items, items, gradients, rate, kept)
            _update(network.attributes, touched[:count], of_attributes, rate, kept)

        contest = Contest(
            targets=pick(counted.cumsum(0) - 1, batch.subset.columns[: len(counts)]),
            stands_for=batch.subset.stands_for[counted],
            own_columns=own_columns,
            own_starts=own_counts.cumsum(0) - own_counts,
            own_counts=own_counts,
        )
        trend = self._trend(batch.moments, rivals)
        return Reading(pools.requires_grad_(), rival_vectors, trend, contest, update)

    def loss(self, scores: Scores, contest: Contest, weights: Tensor) -> Tensor:
        settings = self._settings
        if settings.objective != "batch-rank":
            return super().loss(scores, contest, weights)
        of_ranks = partial(rank_loss, contest=contest, settings=settings)
        estimator = ESTIMATORS[settings.estimator]
        return blocked_loss(scores, contest, weights, estimator, of_ranks, self._network.products)

    def vectors(self, items: Tensor) -> Tensor:
        vectors = torch.empty(len(items), self._network.items.rows.shape[1])
        numbers = items.contiguous().numpy()
        self._compose(numbers, self._recipe(numbers, dropout=0), vectors.numpy())
        return vectors

    def _walk(
        self, batch: Batch, counts: Ints, rivals: Tensor, dropout: float
    ) -> tuple[Ints, Int32s, Tensor, Tensor]:
        """The step's items, each past event's slot among them, and the users' own columns."""
        memory, pasts = self._memory, np.empty(counts.sum(), np.int32)
        newest = pick(memory.by_user.starts, batch.users) + batch.depths - 1
        loops.gather_histories(
            newest.numpy(), counts, memory.by_user.values.numpy(), memory.items.numpy(), pasts
        )
        self._item_slots = with_room(self._item_slots, memory.item_count, -1)
        items = np.concatenate([rivals.numpy(), pasts], dtype=np.int64)
        own = np.empty(len(pasts), np.int64), np.empty_like(counts)
        window = self._network.tower.window
        chances = torch.rand(len(pasts) if window else 0, generator=self._generator).numpy()
        size = loops.assign_slots(
            pasts, counts, window, chances, dropout, len(rivals), self._item_slots, items, *own
        )
        return items[:size], pasts, torch.from_numpy(own[0]), torch.from_numpy(own[1])

    def _recipe(self, items: Ints, dropout: float) -> _Recipe:
        by_item, width = self._attributes.by_item, self._network.items.rows.shape[1]
        noise, offsets = torch.ones(width), torch.zeros(len(items), dtype=torch.int64)
        if dropout:
            noise = torch.rand(_NOISE_STARTS + width, generator=self._generator)
            noise.ge_(dropout).div_(1 - dropout)
            offsets.random_(_NOISE_STARTS, generator=self._generator)
        is_met = self._memory.by_item.lengths.numpy()[items] > 0
        lists = by_item.starts.numpy()[items], by_item.lengths.numpy()[items]
        return _Recipe(is_met, by_item.values.numpy(), *lists, noise.numpy(), offsets.numpy())

    def _compose(self, items: Ints, recipe: _Recipe, vectors: Floats) -> Floats:
        """Fills in the vectors, and returns what each was scaled by."""
        tables = self._network.items.rows.numpy(), self._network.attributes.rows.numpy()
        scales = np.empty(len(items), np.float32)
        loops.compose_vectors(items, *tables, *recipe, SOFTNESS, vectors, scales)
        return scales

    def _trend(self, moments: Tensor, items: Tensor) -> Tensor:
        """The twin of `Memory.trend_at`, stored with the items last, which suits the products."""
        memory, by_item = self._memory, self._memory.by_item
        runs = by_item.values, pick(by_item.starts, items), pick(by_item.lengths, items)
        latest = np.empty(len(moments) * len(items), np.int64)
        loops.latest_events(moments.numpy(), *(t.numpy() for t in runs), latest)
        trend = torch.empty(len(moments), TREND_TERMS, len(items))
        columns = memory.clock_at(moments), memory.clocks, memory.levels_after, memory.rates.float()
        loops.decay_levels(latest, *(t.numpy() for t in columns), DEAD, trend.numpy())
        return trend.exp_().add_(1).log_().mT  # log1p takes ten times as long on such small values.


def _update(table: Table, numbers: Ints, gradients: Floats, rate: float, kept: Tensor) -> None:
    state = table.rows.numpy(), table.squares.numpy(), table.changed.numpy()
    loops.update_rows(*state, numbers, gradients, rate, float(kept), ROW_EPSILON)
