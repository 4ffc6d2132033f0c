"""A fit's passes over the replay buffer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .data import schedule
from .data.batches import Examples
from .model.network import Network
from .stopping import EarlyStopping


@dataclass(frozen=True)
class Passes:
    network: Network
    step: Callable[[Examples], None]
    held_out_quality: Callable[[], float] | None  # None if nothing is held out.
    on_progress: Callable[[float], None]  # Gets the share that is likely done.

    def train(self, events: int, most: int, batch_size: int, rng: np.random.Generator) -> int:
        """Train on the buffer's first events. Returns how many passes were worth making."""
        per_pass = -(-events // batch_size)
        stopping = EarlyStopping(self.network, self.held_out_quality or float, per_pass, batch_size)
        for steps, examples in enumerate(schedule.passes(events, most, batch_size, rng), 1):
            self.step(examples)
            self.on_progress(steps / (per_pass * most))
            is_check = steps % stopping.steps_per_check == 0 or steps == per_pass * most
            if is_check and self.held_out_quality and stopping.is_stale(steps):
                break
        stopping.restore_best()
        return stopping.best_steps // per_pass
