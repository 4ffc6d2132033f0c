"""The kernels in plain PyTorch. They run on any device, and are the reference for the others."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ranking.tower import POOLING, SPANS
from ..data.batches import OWN_ITEMS, Batch
from ..model.losses import Candidates, Scores
from ..model.objectives import objective
from ..model.optimiser import take_gradient
from ..model.towers import SOFTNESS, unit
from ..tensors import first_places, pick, places_in, with_room
from .interface import Kernels, Reading

_MASK_OFFSETS = 8192


class _Rows(NamedTuple):
    """The rows behind some items, copied out of the tables so that gradients stay this small."""

    own: Tensor
    attributes: Tensor
    of_attributes: Tensor
    embeddings: Tensor


class PlainKernels(Kernels):
    _slots = torch.zeros(0, dtype=torch.int64)  # Scratch: an item's place among those of a batch.

    def read(self, batch: Batch, dropout: float = 0, history_dropout: float = 0) -> Reading:
        network, count = self._network, len(batch.weights)
        counted = batch.subset.sampling_weights > 0
        negatives = batch.subset.items[counted]
        rows, ages, earlier = batch.histories.newest(OWN_ITEMS)
        history_items = pick(batch.histories.items, earlier).long()
        mask, offsets = self._dropout(count, window := network.tower.window, history_dropout)
        kept = (ages == 0) | (pick(mask, pick(offsets, rows) + ages.clamp(max=window)) > 0)
        pooled = (kept & (ages < window)).nonzero()[:, 0]
        items = self._assign_slots(negatives, history_items, pooled)
        slots = pick(self._slots, history_items)
        own = ((slots >= 0) & (slots < len(negatives))).nonzero()[:, 0]
        own_counts = _counts(pick(rows, own), count)
        read = self._rows(items, dropout)

        def update(rate: float, kept: Tensor) -> None:
            network.items.update(items, take_gradient(read.own), rate, kept)
            if len(read.attributes):
                gradients = take_gradient(read.of_attributes)
                network.attributes.update(read.attributes, gradients, rate, kept)

        return Reading(
            pools=_pools(read.embeddings, count, *(pick(t, pooled) for t in (rows, ages, slots))),
            negatives=read.embeddings[: len(negatives)],
            trend=batch.trend.at(batch.moments, negatives),
            candidates=Candidates(
                targets=pick(self._slots, batch.subset.items[:count]),
                sampling_weights=batch.subset.sampling_weights[counted],
                own_columns=pick(slots, own),
                own_starts=own_counts.cumsum(0) - own_counts,
                own_counts=own_counts,
            ),
            update=update,
        )

    def loss(self, scores: Scores, candidates: Candidates, weights: Tensor) -> Tensor:
        matrix = scores.matrix(self._network.products)
        return objective(self._settings, self._generator)(matrix, candidates) @ weights

    @torch.no_grad()
    def embeddings(self, items: Tensor, has_events: Tensor) -> Tensor:
        """Until an item has an event, its own row is only noise, and is left out."""
        return self._rows(items, 0, has_events).embeddings

    def _rows(self, items: Tensor, dropout: float, has_events: Tensor | None = None) -> _Rows:
        """An item's embedding is its own row plus its attributes' rows, at length 1."""
        owners, numbers = self._attributes.by_item.whole(items)
        attributes, places = numbers.long().unique(return_inverse=True)
        own = pick(self._network.items.rows, items).requires_grad_()
        of_attributes = pick(self._network.attributes.rows, attributes).requires_grad_()
        embeddings = own if has_events is None else own * has_events[:, None]
        if len(attributes):
            sizes = pick(self._attributes.by_item.lengths, items)
            weights = pick(sizes, owners).rsqrt()
            embeddings = embeddings + _sums(of_attributes, places, sizes, weights)
        if dropout:
            mask, offsets = self._dropout(len(items), width := own.shape[1], dropout)
            embeddings = embeddings * pick(mask.unfold(0, width, 1), offsets)
        return _Rows(own, attributes, of_attributes, unit(embeddings, SOFTNESS))

    def _assign_slots(self, negatives: Tensor, history_items: Tensor, pooled: Tensor) -> Tensor:
        """The batch's distinct items, negatives first. Any other history item gets slot -1."""
        self._slots = with_room(self._slots.to(history_items.device), len(self._network.items.rows))
        items = torch.cat([negatives, pick(history_items, pooled)])
        items = items[first_places(items, self._slots) == places_in(items)]
        self._slots.index_fill_(0, history_items, -1).index_copy_(0, items, places_in(items))
        return items

    def _dropout(self, rows: int, width: int, share: float) -> tuple[Tensor, Tensor]:
        """One short mask, and where each row's slice of it begins: far cheaper to draw."""
        device = self._generator.device
        if not share:
            return torch.ones(width + 1, device=device), torch.zeros(rows, device=device).long()
        chances = torch.rand(_MASK_OFFSETS + width, generator=self._generator, device=device)
        offsets = torch.randint(_MASK_OFFSETS, (rows,), generator=self._generator, device=device)
        return chances.ge_(share).div_(1 - share), offsets


def _pools(embeddings: Tensor, count: int, rows: Tensor, ages: Tensor, slots: Tensor) -> Tensor:
    within = [(ages < span).nonzero()[:, 0] for span in SPANS]
    weights = torch.tensor(POOLING, device=embeddings.device)
    sums = _sums(
        embeddings,
        pick(slots, torch.cat(within)),
        torch.cat([_counts(pick(rows, events), count) for events in within]),
        torch.cat([pick(w, pick(ages, events)) for w, events in zip(weights, within, strict=True)]),
    )
    return sums.unflatten(0, (len(SPANS), count)).transpose(0, 1)


def _counts(rows: Tensor, count: int) -> Tensor:
    """How often each number under `count` occurs in ascending rows."""
    return torch.searchsorted(rows, torch.arange(count + 1, device=rows.device)).diff()


def _sums(table: Tensor, rows: Tensor, sizes: Tensor, weights: Tensor) -> Tensor:
    return torch.nn.functional.embedding_bag(
        rows, table, sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=weights
    )
