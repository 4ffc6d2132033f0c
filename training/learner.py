"""The model and its replay buffer: fits a log, then learns online. Nothing here does I/O."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Tensors
from ..core.catalogue import Item
from ..core.events import Events
from .backend import Backend
from .data import schedule
from .data.attributes import Attributes
from .data.batches import GROUP, Batch, Batcher, Examples
from .data.replay_buffer import ReplayBuffer, in_learning_order
from .kernels.compiled import CompiledKernels
from .kernels.graphs import CapturedStep, addresses
from .kernels.interface import Kernels, Reading
from .kernels.plain import PlainKernels
from .model.evidence import Evidence
from .model.losses import Scores, counted_ranks
from .model.network import Network
from .model.optimiser import kept_after
from .model.spectral import START_SQUARES, spectral_start
from .model.towers import UserTower
from .model.warm_start import start_if_large
from .passes import Passes
from .ranks import ALONE, Ranks
from .settings import Tower, TrainingSettings
from .stopping import held_out_count
from .tensors import fetch_later, with_room

EVENTS_PER_ROUND = 2048  # Roughly the most to learn at once: all see the trend from before them.

_MOST_HELD_OUT_PASSES, _WARM_UP_PASSES = 3, 2
_ROWS_AT_ONCE, _AVERAGED_ROWS = 16_384, 1024


class IncompatibleCheckpointError(Exception):
    """The checkpoint was written with other settings."""


def dimensions_of(checkpoint: Tensors) -> int:
    return checkpoint["items.rows"].shape[1]


class StepReport(NamedTuple):
    loss: Tensor  # Still on the device: reading it waits for the step.
    examples: int
    fitting: bool


class Learner:
    def __init__(
        self,
        settings: TrainingSettings,
        backend: Backend,
        on_step: Callable[[StepReport], None] = lambda _: None,
        tower: Tower = "history",
        ranks: Ranks = ALONE,
    ) -> None:
        self.ranks = ranks
        self.device = backend.device
        self.buffer = ReplayBuffer(self.device)
        self._generator = torch.Generator(self.device).manual_seed(settings.seed)
        self.network = Network(settings.embedding_length, tower, self._generator, backend.products)
        self._settings = settings
        self._sizes = backend.sizes(settings)
        self._on_step = on_step
        self._rate_factor = 1.0
        self._rng = np.random.default_rng(settings.seed)
        self._attributes = Attributes(self.device, settings.seed)
        self._evidence = Evidence(self.buffer, self._attributes, self.network)
        self._batcher = Batcher(self.buffer, self._sizes.subset, tower)
        self._stream = schedule.Stream(self._sizes.batch, settings.replay_ratio, self._rng)
        self._revised = torch.zeros(0, dtype=torch.bool, device=self.device)
        self._retagged = self._revised.clone()

        parts = self._attributes, self.network, settings, self._generator
        # The fused kernels only train. The plain ones also validate, and make served embeddings.
        self._plain = (CompiledKernels if backend.compiled else PlainKernels)(*parts)
        self._kernels: Kernels = self._plain
        self._run_step: Callable[[Tensor], Tensor] = self._train
        if backend.fused:
            from .kernels.fused import FusedKernels  # Triton comes only with CUDA.

            self._kernels = FusedKernels(*parts)
            if self.device.type == "cuda":
                self._run_step = CapturedStep(self._train, self._layout, self._generator)

    def reserve_items(self, count: int) -> None:
        self.buffer.reserve_items(count)
        self._attributes.by_item.reserve(count)
        self.network.items.reserve(count)
        self._revised = with_room(self._revised, count)
        self._retagged = with_room(self._retagged, count)

    def describe(self, items: Sequence[Item]) -> int:
        """Add or update items. Returns how many past events were learned without an attribute.

        An item counts once, and for the average item's events: a bestseller may gain tags daily.
        """
        numbers = [item.number for item in items]
        self.reserve_items(max(numbers) + 1)
        retagged = self._attributes.describe(items)
        self._note_attributes(torch.tensor(numbers, device=self.device))
        if self.buffer.size:  # Until the first events, more of the catalogue may be on its way.
            retagged = torch.cat([retagged, self._cluster()]).unique()
        retagged = retagged[self.buffer.have_events(retagged) & ~self._retagged[retagged]]
        self._retagged[retagged] = True
        return -(-len(retagged) * self.buffer.size // max(int(self.buffer.active_count), 1))

    def in_order(self, events: Events) -> Events:
        if isinstance(self.network.tower, UserTower):  # It ignores order, so shuffle away any bias.
            events = events[self._rng.permutation(len(events))]
        return in_learning_order(events, self._rng)

    def remember(self, events: Events, are_in_order: bool = False) -> None:
        """Add positive events to the replay buffer without training on them."""
        self._grow(partial(self.buffer.add, events if are_in_order else self.in_order(events)))

    def _grow(self, add: Callable[[], None]) -> None:
        tower, start = self.network.tower, self.buffer.size
        if not start:
            self._cluster()
        add()
        self.reserve_items(self.buffer.item_count)
        self._evidence.note_events(start)
        if isinstance(tower, UserTower):
            tower.reserve(len(self.buffer.user_numbers))

    def merge_users(self, pairs: Sequence[tuple[int, int]]) -> None:
        """Count each (visitor, user) pair of tokens as one user. Nothing is trained again.

        A checkpoint holds no users, so histories loaded after one must already be merged.
        """
        self._revised[self.buffer.merge_users(pairs)] = True
        if isinstance(tower := self.network.tower, UserTower):
            tower.reserve(len(self.buffer.user_numbers))

    def forget_users(self, tokens: Sequence[int]) -> None:
        """What their events have taught the weights stays."""
        self._revised[self.buffer.forget_users(tokens)] = True

    def learn(self, events: Events, with_replay: bool = True) -> None:
        """A full round means that more events are waiting, so it takes fewer negatives."""
        start = self.buffer.size
        self.remember(events)
        if len(events) >= EVENTS_PER_ROUND:
            self._batcher.subset_size = self._sizes.hurried_subset
        for examples in self._stream.examples(start, self.buffer.size, with_replay):
            self.step(examples)
        self._batcher.subset_size = self._sizes.subset

    def warm_up(self, events: Events, on_progress: Callable[[float], None]) -> None:
        """A few passes over events that the replay buffer will not hold."""
        if not len(events):
            return
        self._cluster()
        own = self.buffer, self._batcher
        self.buffer = ReplayBuffer(self.device)
        self.buffer.reserve_items(own[0].item_count)
        self.buffer.add(events)
        self._batcher = Batcher(self.buffer, self._sizes.subset, "history")
        self._start_if_untrained(len(events))
        count = min(self._settings.max_passes, _WARM_UP_PASSES)
        batches = schedule.passes(len(events), count, self._sizes.batch, self._rng)
        for steps, examples in enumerate(batches):
            on_progress(steps * self._sizes.batch / (count * len(events)))
            self.step(examples, fitting=True)
        self.buffer, self._batcher = own

    def fit(
        self,
        before_round: Callable[[int, int], None] = lambda *_: None,
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Train with early stopping on the newest events, and then learn those as a stream.

        `before_round` gets the positions that come next, while the learner knows nothing of them.
        """
        size = self.buffer.size
        cut = size - held_out_count(size)
        if not size:
            return
        if isinstance(self.network.tower, UserTower):
            self._start_spectrally(self.network.tower, cut)
        else:
            self._start_if_untrained(cut)
        quality = partial(self._held_out_quality, cut) if cut < size else None
        self.ranks.reseed(self._generator)
        step, self._rate_factor = partial(self.step, fitting=True), self.ranks.rate_factor
        passes = Passes(self.network, step, quality, on_progress, self.ranks).train(
            cut, self._settings.max_passes, self._sizes.batch, self._rng
        )
        self._rate_factor = 1.0
        if not self.ranks.is_first:  # Only the first rank's model is used.
            return
        levels = self.buffer.levels.clone()  # A rewind rounds them, which a restart would not.
        held_out = (own.split(self._sizes.batch) for own in self.buffer.rewind(cut))
        for columns in zip(*held_out, strict=True) if cut < size else ():
            before_round(start := self.buffer.size, end := start + len(columns[0]))
            self._grow(partial(self.buffer.append, *columns))
            for examples in self._stream.examples(start, end):
                self.step(examples, fitting=True)
        self.buffer.levels.copy_(levels)
        for examples in self._stream.again(cut, size, min(passes, _MOST_HELD_OUT_PASSES) - 1):
            self.step(examples, fitting=True)

    def step(self, examples: Examples, fitting: bool = False) -> None:
        loss = self._run_step(examples.plan())
        self._on_step(StepReport(loss, int(examples.sizes.sum()), fitting))

    def embeddings(self, items: Tensor) -> Tensor:
        """The embeddings to serve: those of items with few users are shrunk toward a prior."""

        def learned(some: Tensor) -> Tensor:
            return self._plain.embeddings(some, self.buffer.have_events(some))

        active = self.buffer.active_items[: int(self.buffer.active_count)]
        sample = learned(active[:: 1 + len(active) // _AVERAGED_ROWS])
        average = sample.sum(dim=0) / max(len(sample), 1)
        blocks = items.split(_ROWS_AT_ONCE)
        return torch.cat([self._evidence.shrunk(b, learned(b), average) for b in blocks])

    def tower_weights(self) -> dict[str, Tensor]:
        weights = self.network.tower.state_dict() | self.network.blend.state_dict()
        return {name: tensor.clone() for name, tensor in weights.items()}

    def take_changes(self) -> tuple[Tensor, Tensor]:
        """Two item masks since the last call: those trained, and those described or recounted."""
        marks = self.network.items.changed, self._revised
        trained, revised = (mark[: self.buffer.item_count].clone() for mark in marks)
        for mark in marks:
            mark.zero_()
        return trained, revised

    def state(self) -> Callable[[], Tensors]:
        """A checkpoint as of now, to be fetched from any thread. It says nothing of any user."""
        attributes, fetch = self._attributes.state(), fetch_later(self.network.copy())
        return lambda: fetch() | attributes()

    def load_state(self, state: Tensors) -> None:
        """For a new learner on any device, before it is given its items and events."""
        if (dimensions := dimensions_of(state)) != self._settings.embedding_length:
            raise IncompatibleCheckpointError(f"the checkpoint has {dimensions} dimensions")
        self.network.load({n: torch.tensor(t, device=self.device) for n, t in state.items()})
        self._attributes.load_state(state)

    def _cluster(self) -> Tensor:
        if len(items := self._attributes.cluster()):
            self._note_attributes(items)
        return items

    def _note_attributes(self, items: Tensor) -> None:
        self.network.attributes.reserve(len(self._attributes.numbers))
        for block in items.split(_ROWS_AT_ONCE):
            self._evidence.note_attributes(block)
        self._revised[items] = True

    def _train(self, plan: Tensor) -> Tensor:
        settings, kernels = self._settings, self._kernels
        batch = self._batcher.batch(plan.to(self.device), self._generator)
        reading = kernels.read(batch, settings.dropout, settings.history_dropout)
        loss = kernels.loss(self._scores(batch, reading), reading.candidates, batch.weights)
        loss.backward()
        kept = kept_after((batch.weights > 0).sum())
        rate = settings.learning_rate * self._rate_factor
        reading.update(rate, kept)
        self.network.update_towers(rate, kept)
        return loss.detach() / batch.weights.sum()

    def _scores(self, batch: Batch, reading: Reading) -> Scores:
        return Scores(*self.network.queries(batch, reading.pools), reading.negatives, reading.trend)

    def _layout(self) -> Hashable:
        """The addresses, shapes, loop counts and rate that a captured CUDA graph depends on."""
        buffer, network = self.buffer, self.network
        arrays = buffer.by_user, buffer.by_item, self._attributes.by_item
        tables = network.items, network.attributes, network.tower.learned
        halvings = (array.halvings for array in arrays)
        return *addresses([buffer, *arrays, *tables]), *halvings, self._rate_factor

    def _start_if_untrained(self, cut: int) -> None:
        if not self.network.items.squares.any():
            users, items = self.buffer.users[:cut], self.buffer.items[:cut]
            start_if_large(self.network.items, users, items, self._generator)

    def _start_spectrally(self, tower: UserTower, cut: int) -> None:
        users, items = self.buffer.users[:cut].long(), self.buffer.items[:cut].long()
        shape = len(self.buffer.user_numbers), self.buffer.item_count
        starts = spectral_start(
            users, items, shape, self._settings.embedding_length, self._generator
        )
        for table, rows in zip((tower.learned, self.network.items), starts, strict=True):
            table.rows[: len(rows)], table.squares[: len(rows)] = rows, START_SQUARES

    @torch.no_grad()
    def _held_out_quality(self, cut: int) -> float:
        """NDCG without a cut-off, which is steadier than NDCG@10 on so few events."""
        same_subsets_each_time = torch.Generator(self.device).manual_seed(0)
        starts, gains = np.arange(cut, self.buffer.size, GROUP), []
        for examples in self.ranks.own(
            schedule.stretches(starts, self.buffer.size, self._sizes.batch)
        ):
            plan = examples._replace(horizon=cut).plan().to(self.device)
            batch = self._batcher.batch(plan, same_subsets_each_time)
            reading = self._plain.read(batch)
            ranks = counted_ranks(self._scores(batch, reading).matrix(), reading.candidates)
            gains.append(1 / torch.log2(2 + ranks[batch.weights > 0]))
        return self.ranks.mean(gains)
