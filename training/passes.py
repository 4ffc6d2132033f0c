"""A fit's passes over the replay buffer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .data import schedule
from .data.batches import Examples
from .model.network import Network
from .ranks import ALONE, Ranks
from .stopping import EarlyStopping

# A rank's steps between exchanges. A large catalogue takes more, since more rows are sent.
_FEWEST_STEPS_PER_EXCHANGE, _ITEMS_PER_STEP = 64, 2000


class UnlikeRanksError(Exception):
    """The ranks of a fit did not set out from the same state."""


@dataclass(frozen=True)
class Passes:
    network: Network
    step: Callable[[Examples], None]
    held_out_quality: Callable[[], float] | None  # None if nothing is held out.
    on_progress: Callable[[float], None]  # Gets the share that is likely done.
    ranks: Ranks = ALONE

    def train(self, events: int, most: int, batch_size: int, rng: np.random.Generator) -> int:
        """Train on the buffer's first events. Returns how many passes were worth making.

        The ranks take turns at the batches, and average their weights now and then: local SGD
        (Stich, 2019). Steps are counted over all ranks.
        """
        ranks, per_pass = self.ranks, -(-events // batch_size)
        self._check_alike(events, most, batch_size, rng.bit_generator.state)
        period = max(_FEWEST_STEPS_PER_EXCHANGE, len(self.network.items.rows) // _ITEMS_PER_STEP)
        stopping = EarlyStopping(self.network, self.held_out_quality or float, per_pass, batch_size)
        for steps, examples in enumerate(schedule.passes(events, most, batch_size, rng), 1):
            if (steps - 1) % ranks.count == ranks.index:
                self.step(examples)
            self.on_progress(steps / min(stopping.likely_steps(steps), per_pass * most))
            is_check = steps % stopping.steps_per_check == 0 or steps == per_pass * most
            if is_check or steps % (period * ranks.count) == 0:
                ranks.average(self.network)
            if is_check and self.held_out_quality and stopping.is_stale(steps):
                break
        stopping.restore_best()
        ranks.sum_accumulators(self.network)
        return stopping.best_steps // per_pass

    def _check_alike(self, *plan: object) -> None:
        """Unlike ranks would wait for each other at different steps, or mix unrelated rows."""
        own = plan, [tensor.shape for tensor in self.network.tensors().values()]
        if any(other != own for other in self.ranks.gather(own)):
            raise UnlikeRanksError("the ranks differ in their events, items, settings or devices")
