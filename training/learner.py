"""The model and its memory together: fit a log, then keep learning. Nothing here does I/O."""

import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..ranking.arrays import Floats, Ints, Mask, Tensors, with_room
from ..ranking.catalogue import Item
from ..ranking.events import Events
from . import schedule
from .attributes import Attributes
from .batches import GROUP, Batcher, Examples
from .losses import counted_ranks
from .memory import Memory, in_learning_order
from .network import ItemRows, Network
from .objectives import objective
from .settings import Tower, TrainingSettings
from .spectral import spectral_start
from .stopping import EarlyStopping, held_out_count
from .towers import SOFTNESS, UserTower, unit

EVENTS_PER_ROUND = 2048  # About the most to learn at once: they all meet the trend of before them.

_HISTORY_THINNING = 0.2
_MOST_STEPS_PER_CHECK = 2000
_MOST_HELD_OUT_PASSES = 3
_ROWS_AT_ONCE = 65_536


class IncompatibleCheckpointError(Exception):
    """The checkpoint was written with other settings."""


class StepReport(NamedTuple):
    loss: float
    examples: int
    fitting: bool


class Learner:
    def __init__(
        self,
        settings: TrainingSettings,
        on_step: Callable[[StepReport], None] = lambda _: None,
        tower: Tower = "history",
    ) -> None:
        self.device = _prepare_device(settings)
        self.memory = Memory()
        generator = torch.Generator(self.device).manual_seed(settings.seed)
        self.network = Network(settings.dimensions, tower, generator)
        self._settings = settings
        self._objective = objective(settings, generator)
        self._on_step = on_step
        self._rng = np.random.default_rng(settings.seed)
        self._attributes = Attributes()
        self._batcher = Batcher(self.memory, settings.subset_size, tower, self.device)
        self._stream = schedule.Stream(settings.batch_size, settings.replay_ratio, self._rng)
        self._trained: Mask = np.zeros(0, np.bool_)
        self._described: Mask = np.zeros(0, np.bool_)

    def reserve_items(self, count: int) -> None:
        self.memory.reserve_items(count)
        self._attributes.reserve_items(count)
        self.network.items.reserve(count)
        self._trained = with_room(self._trained, count)
        self._described = with_room(self._described, count)

    def describe(self, items: Sequence[Item]) -> int:
        """Take in new or changed items. Returns how many past events missed their new tags."""
        numbers = [item.number for item in items]
        self.reserve_items(max(numbers) + 1)
        retagged = self._attributes.describe(items)
        self.network.attributes.reserve(len(self._attributes.numbers))
        self._described[numbers] = True
        return int(self.memory.event_counts(retagged).sum())

    def remember(self, events: Events) -> None:
        """Add events to the memory without training on them."""
        if isinstance(self.network.tower, UserTower):  # It reads no order, so none should bias it.
            events = events[self._rng.permutation(len(events))]
        self.memory.add(in_learning_order(events, self._rng))
        self.reserve_items(self.memory.item_count)

    def learn(self, events: Events) -> None:
        start = self.memory.size
        self.remember(events)
        for examples in self._stream.examples(start, self.memory.size):
            self.step(examples)

    def fit(self) -> None:
        """Make passes over the memory until its newest events stop gaining, then learn those."""
        size = self.memory.size
        cut = size - held_out_count(size)
        if not size:
            return
        if isinstance(self.network.tower, UserTower):
            self._start_spectrally(self.network.tower, cut)
        passes = self._train_until_stale(cut)
        for examples in self._stream.catch_up(cut, size, min(passes, _MOST_HELD_OUT_PASSES)):
            self.step(examples, fitting=True)

    def step(self, examples: Examples, fitting: bool = False) -> None:
        settings = self._settings
        batch = self._batcher.batch(examples, self._rng, _HISTORY_THINNING)
        rows = self._rows(batch.items)
        scores = self.network.scores(batch, self.network.vectors(rows, settings.dropout))
        losses = self._objective(scores, batch.contest)[batch.real]
        losses.sum().backward()
        self.network.update(rows, settings.learning_rate, len(losses))
        self._trained[batch.items] = True
        self._on_step(StepReport(losses.detach().mean().item(), len(losses), fitting))

    def vectors(self, items: Ints) -> Floats:
        """As they are served. An item with neither events nor attributes gets the average one.

        No loss fixes the level of the scores, so a vector of zeros might top every list.
        """
        vectors, others = self._own_vectors(items), self.memory.items_with_events
        blank = ~vectors.any(axis=1)
        if blank.any() and len(others):
            vectors[blank] = self._own_vectors(others[:: 1 + len(others) // 1024]).mean(axis=0)
        return vectors

    def tower_weights(self) -> Tensors:
        weights = self.network.tower.state_dict() | self.network.blend.state_dict()
        return {name: tensor.cpu().numpy().copy() for name, tensor in weights.items()}

    def user_taste(self, user: int) -> Floats:
        """The user's row in a user tower, or zeros if they have none."""
        tower, number = self.network.tower, self.memory.user_numbers.get(user)
        if not isinstance(tower, UserTower) or number is None:
            return np.zeros(self._settings.dimensions, np.float32)
        return unit(tower.learned.rows[number], SOFTNESS).cpu().numpy()

    def take_changes(self) -> tuple[Ints, Ints]:
        """The items that were trained, and those that were described, since the last call."""
        trained, described = np.flatnonzero(self._trained), np.flatnonzero(self._described)
        self._trained[trained] = self._described[described] = False
        return trained, described

    def state(self) -> Tensors:
        """What a checkpoint holds. It says nothing of any user: the memory is not part of it."""
        names = json.dumps(list(self._attributes.numbers)).encode()
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.tensors().items()}
        return weights | {"attribute_names": np.frombuffer(names, np.uint8)}

    def load_state(self, state: Tensors) -> None:
        """For a new learner, before it is given its items and events."""
        if (dimensions := state["items.rows"].shape[1]) != self._settings.dimensions:
            raise IncompatibleCheckpointError(f"the checkpoint has {dimensions} dimensions")
        self.network.load({n: torch.tensor(t, device=self.device) for n, t in state.items()})
        self._attributes = Attributes(json.loads(state["attribute_names"].tobytes()))

    def _start_spectrally(self, tower: UserTower, cut: int) -> None:
        users, items = self.memory.users[:cut], self.memory.items[:cut]
        shape = len(self.memory.user_numbers), self.memory.item_count
        starts = spectral_start(users, items, shape, self._settings.dimensions, self._rng)
        for table, rows in zip((tower.learned, self.network.items), starts, strict=True):
            table.reserve(len(rows))
            table.rows[: len(rows)] = rows.to(self.device)

    def _train_until_stale(self, cut: int) -> int:
        """Train on the events before the cut, and return how many passes were worth making."""
        settings = self._settings
        stopping = EarlyStopping(self.network, lambda: self._held_out_quality(cut))
        batches = schedule.passes(cut, settings.max_passes, settings.batch_size, self._rng)
        per_pass = -(-cut // settings.batch_size)
        per_check = min(per_pass, _MOST_STEPS_PER_CHECK)
        for steps, examples in enumerate(batches, 1):
            self.step(examples, fitting=True)
            is_check = steps % per_check == 0 or steps == per_pass * settings.max_passes
            if is_check and cut < self.memory.size and stopping.is_stale(steps):
                break
        stopping.restore_best()
        return stopping.best_steps // per_pass

    @torch.no_grad()
    def _held_out_quality(self, cut: int) -> float:
        """NDCG without a cut-off, which is steadier than NDCG@10 on so few events."""
        same_subsets_each_time = np.random.default_rng(0)
        starts, gains = np.arange(cut, self.memory.size, GROUP), []
        for examples in schedule.stretches(starts, self.memory.size, self._settings.batch_size):
            batch = self._batcher.batch(examples._replace(horizon=cut), same_subsets_each_time)
            scores = self.network.scores(batch, self.network.vectors(self._rows(batch.items)))
            gains.append(1 / torch.log2(2 + counted_ranks(scores, batch.contest))[batch.real])
        return torch.cat(gains).mean().item()

    @torch.no_grad()
    def _own_vectors(self, items: Ints) -> Floats:
        blocks = np.array_split(items, 1 + len(items) // _ROWS_AT_ONCE)
        return np.concatenate([self.network.vectors(self._rows(b)).cpu().numpy() for b in blocks])

    def _rows(self, items: Ints) -> ItemRows:
        attributes, bags = self._attributes.bags(items, self.device)
        arrays = items, self.memory.event_counts(items) > 0, attributes
        return self.network.rows(*(torch.from_numpy(a).to(self.device) for a in arrays), bags=bags)


def _prepare_device(settings: TrainingSettings) -> torch.device:
    half_the_cores = min(max((os.cpu_count() or 1) // 2, 1), 8)
    torch.set_num_threads(settings.training_threads or half_the_cores)
    torch.set_flush_denormal(True)
    if settings.device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return torch.device(settings.device)
