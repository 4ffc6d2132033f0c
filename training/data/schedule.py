"""Which events a step trains on: passes over the log in a fit, new and replayed ones after."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Ints
from .batches import GROUP, Examples


def _sizes(starts: Ints, end: int) -> Ints:
    return np.minimum(end - starts, GROUP)


def stretches(starts: Ints, end: int, batch_size: int) -> Iterator[Examples]:
    """The groups that begin at these positions, each with the trend of its own beginning."""
    for first in range(0, len(starts), batch_size // GROUP):
        chosen = starts[first : first + batch_size // GROUP]
        yield Examples(chosen, _sizes(chosen, end), chosen, np.ones(len(chosen), np.bool_), end)


def passes(end: int, count: int, batch_size: int, rng: np.random.Generator) -> Iterator[Examples]:
    for _ in range(count):
        yield from stretches(rng.permutation(np.arange(0, end, GROUP)), end, batch_size)


class Stream:
    """Mixes new events with replayed ones, at a fixed ratio so that replay cannot overfit."""

    def __init__(self, batch_size: int, replay_ratio: float, rng: np.random.Generator) -> None:
        self._batch_size = batch_size
        self._replay_ratio = replay_ratio
        self._rng = rng
        self._earned = 0.0

    def examples(self, start: int, end: int, with_replay: bool = True) -> Iterator[Examples]:
        """New events see the trend as it was served, before any of them had been counted."""
        ratio = self._replay_ratio * with_replay
        new_per_step = max(1, round(self._batch_size / GROUP / (1 + ratio))) * GROUP
        for first in range(start, end, new_per_step):
            last = min(end, first + new_per_step)
            new = np.arange(first, last, GROUP)
            replays, self._earned = divmod(self._earned + (last - first) * ratio, GROUP)
            old = self._replay_starts(int(replays) if start else 0, start)
            yield Examples(
                starts=np.concatenate([new, old]),
                sizes=np.concatenate([_sizes(new, last), _sizes(old, start)]),
                moments=np.concatenate([np.full(len(new), start), old]),
                unseen=np.arange(len(new) + len(old)) < len(new),
                horizon=last,
            )

    def again(self, start: int, end: int, passes: int) -> Iterator[Examples]:
        """More passes over a fit's held-out events, so that they are learned like the rest."""
        for _ in range(passes):
            for again in self.examples(start, end):
                yield again._replace(moments=again.starts, unseen=again.unseen & False)

    def _replay_starts(self, count: int, end: int) -> Ints:
        """Log-uniform in age, so that the log's bulk cannot outvote a change of taste.

        A concave loss pushes least on the events that it ranks worst. So a new pattern needs about
        three examples for each of the old one, which a fixed share of old events would never allow.
        """
        ages = GROUP * max(end / GROUP, 1) ** self._rng.random(count)
        return np.maximum(end - ages.astype(np.int64), 0)
