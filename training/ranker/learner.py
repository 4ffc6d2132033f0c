"""Trains the ranker, on lists from a model that had not yet seen their targets."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ...core.arrays import Ints, Tensors, part_of
from ...core.events import UNDATED, Events, History
from ...core.sets import ItemSets
from ...core.user_history import NumberedTypes
from ...ranking.features import FINGERPRINT, NAMES
from ...ranking.model import Delta, Model
from ...ranking.ranker import FIRST_VISIT, HEADS, RETURN_VISIT, WITHIN_VISIT
from ...ranking.retrieve import top_k
from ...ranking.shortlists import RETRIEVED, Candidates, shortlist
from ..settings import TrainingSettings
from .counting import Counting
from .gate import Gate
from .lists import TrainingLists
from .log import EventLog, holds_future
from .network import RankerNetwork, batch_rank_loss

_LISTS_PER_ROUND = (192, 192, 64)  # By head.
_SCORES_PER_ROUND = 4_000_000  # For each head. A list scans every item.
_LISTS_PER_USER = 8  # In a round, so that nobody teaches it alone.
_BATCH, _SMALLEST_BATCH = 32, 8
_USES_PER_LIST = (12, 24, 6)  # By head.
_RATE, _WEIGHT_DECAY = 0.1, 0.01  # The rate is relative to the item embeddings'.
_AVERAGED_STEPS = 300
_NO_RANGE = np.array([[1e9], [-1e9]], np.float32)


class RankerLearner:
    """A running average of the weights is what is judged and served."""

    def __init__(self, settings: TrainingSettings, room_events: int = 0) -> None:
        self.log = EventLog()
        self.gate = Gate()
        self.counting = Counting(self.log, room_events)
        self._rng = np.random.default_rng(settings.seed)
        self._network = RankerNetwork(torch.Generator().manual_seed(settings.seed))
        self._average = copy.deepcopy(self._network).requires_grad_(False)
        rate, weights = _RATE * settings.learning_rate, self._network.parameters()
        self._optimiser = torch.optim.AdamW(weights, rate, weight_decay=_WEIGHT_DECAY, fused=True)
        self._steps = 0
        self._lists = [TrainingLists() for _ in HEADS]
        self._steps_owed = np.zeros(len(HEADS))
        self._limits = np.tile(_NO_RANGE, (len(HEADS), 1, len(NAMES)))

    def take_in(
        self, events: Events, types: NumberedTypes, model: Model | None, effort: int = 1
    ) -> None:
        self.learn(self.log.add(events, types), model, effort)

    def learn(self, positions: Ints, model: Model | None, effort: int = 1) -> None:
        """Takes in the log's newest positive events. Without a model, they are only counted."""
        if model and model.row_count and len(positions):
            for head in HEADS:
                self._make_lists(head, positions, model, effort)
            self._train()
        self.counting.add(positions)

    def forget_users(self, tokens: Sequence[int]) -> None:
        positions = self.log.positions_of(tokens)
        self.counting.add(positions[self.log.weights(positions) > 0], sign=-1)
        self.counting.forget_owners(tokens)
        for lists in self._lists:
            lists.forget(positions)
        self.log.forget_users(tokens)

    def added_to(self, delta: Delta, is_snapshot: bool) -> Delta:
        weights = self._average.served(self._limits, self.gate.is_open)
        return replace(delta, ranker=weights, cooccurrence=self.counting.changes(is_snapshot))

    def state(self) -> Tensors:
        """For a checkpoint. It holds no lists and no counts, so nothing of any user."""
        weights = {name: own.numpy() for name, own in self._average.state_dict().items()}
        facts = {"steps": self._steps, "fingerprint": FINGERPRINT}
        return {f"ranker.{n}": np.array(own) for n, own in (weights | self._arrays | facts).items()}

    def load_state(self, checkpoint: Tensors) -> None:
        """If it has no ranker for today's features, one is learned anew from the stream."""
        if (state := part_of(checkpoint, "ranker")).get("fingerprint") == FINGERPRINT:
            for network in (self._network, self._average):
                network.load_state_dict({n: torch.tensor(state[n]) for n in network.state_dict()})
            for name, array in self._arrays.items():
                array[:] = state[name]
            self._steps = int(state["steps"])

    @property
    def _arrays(self) -> Tensors:
        return {"limits": self._limits, "has_won": self.gate.has_won, "sums": self.gate.sums}

    def _make_lists(self, head: int, positions: Ints, model: Model, effort: int) -> None:
        """A list for a visit's start has the whole visit as targets, and any other one event."""
        log, lists = self.log.columns, self._lists[head]
        starts = np.where(log.previous[positions] < 0, FIRST_VISIT, RETURN_VISIT)
        heads = np.where(log.visits[positions] == positions, starts, WITHIN_VISIT)
        most = effort * min(_LISTS_PER_ROUND[head], _SCORES_PER_ROUND / model.row_count)
        sample = self._sample(positions[heads == head], round(most + 0.5)).tolist()
        histories = {own: h for own in sample if not holds_future(h := self.log.history(own))}
        slots = chosen = np.array([*histories], np.int64)
        if histories:
            candidates = _candidates([*histories.values()], model)
            least, greatest = self._limits[head]
            np.minimum(least, candidates.features.min(axis=1), out=least)
            np.maximum(greatest, candidates.features.max(axis=1), out=greatest)
            rows = np.arange(len(chosen))
            if head == WITHIN_VISIT:  # One that has missed its only target teaches nothing.
                rows = rows.repeat(np.diff(candidates.ends, prepend=0))
                rows = rows[candidates.items == log.items[chosen[rows]]]
            slots = lists.add(candidates, rows, keys=chosen[rows])
        takes_visit = (head != WITHIN_VISIT) & (log.times[positions] != UNDATED)
        keys = np.where(takes_visit, log.visits[positions], positions)
        lists.mark_targets(keys, log.items[positions], self.log.weights(positions))
        if len(slots := lists.with_targets(slots)):
            features, scores, *targets = lists.batch(slots)
            self.gate.judge(head, scores, self._average(features, head), *targets)
            self._steps_owed[head] += len(slots) * _USES_PER_LIST[head] / _BATCH

    def _sample(self, positions: Ints, count: int) -> Ints:
        """Favours heavy events."""
        log = self.log.columns
        keys = self._rng.exponential(size=len(positions)) / self.log.weights(positions)
        positions = positions[keys.argsort()]
        by_user = log.users[positions].argsort(kind="stable")
        users = log.users[positions[by_user]]
        is_early = np.arange(len(users)) - np.searchsorted(users, users) < _LISTS_PER_USER
        return positions[np.sort(by_user[is_early])[:count]]

    def _train(self) -> None:
        usable = [lists.with_targets() for lists in self._lists]
        steps = self._steps_owed.astype(np.int64) * [len(own) >= _SMALLEST_BATCH for own in usable]
        self._steps_owed -= steps
        for head in self._rng.permutation(np.repeat(HEADS, steps)).tolist():
            slots = self._rng.choice(usable[head], min(_BATCH, len(usable[head])), replace=False)
            features, scores, *targets = self._lists[head].batch(slots)
            batch_rank_loss(scores, self._network(features, head), *targets).backward()
            self._optimiser.step()
            self._optimiser.zero_grad()
            self._steps += 1
            share = max(4 / (self._steps + 3), 1 / _AVERAGED_STEPS)
            for mean, own in zip(
                self._average.parameters(), self._network.parameters(), strict=True
            ):
                mean.lerp_(own.detach(), share)


def _candidates(histories: list[History], model: Model) -> Candidates:
    """As for a request that lets seen items in."""
    queries, eligible = model.queries(histories), ItemSets.copies(model.items, len(histories))
    retrieved = top_k(model, None, queries, eligible, RETRIEVED, of_items=False)
    return shortlist(model, histories, queries, [own.items for own in retrieved], eligible)
