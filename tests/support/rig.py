"""A trainer on a real store, driven step by step."""

import threading
import time
from pathlib import Path

import numpy as np
from planted import SHELF, START, visits
from prometheus_client import REGISTRY
from stored import scanned

from tiderank.store.histories import NewEvent
from tiderank.training.online.lease import Lease
from tiderank.training.online.replay_file import ReplayFile
from tiderank.training.online.trainer import Trainer
from tiderank.training.settings import TrainingSettings


class Rig:
    def __init__(self, store):
        self.store = store
        self.folder = Path(store.models.files._folder.path).parents[1] / "replay"
        self.replay = ReplayFile(self.folder, store)
        self._fits_before = self._all_fits()
        self._users = 0
        store.items.upsert([{"item_id": str(n)} for n in range(2 * SHELF)])
        self.restart()

    def restart(self, **settings):
        settings = TrainingSettings(**{"dimensions": 8, "max_passes": 1} | settings)
        (lease := Lease(self.store.models, "me")).term = self.store.models.acquire("me")
        self.trainer = Trainer(self.store, settings, lease, threading.Event(), self.replay)
        self.trainer.step()

    def send(self, users, time=None, event_type="view"):
        events = visits([(0,), (1,)], users, first_user=self._users, start=START + self._users * 3)
        self._users += users
        number = self.store.types.numbers([event_type])[event_type]
        self.store.histories.record(
            NewEvent(str(u), int(i), number, int((t if time is None else time) * 1e6))
            for u, i, t in zip(events.users, events.items, events.times, strict=True)
        )

    def catch_up(self):
        while self.trainer.step():
            time.sleep(0.001)
        model = self.store.models.caught_up(None)
        assert (model.positions == self.store.streams.heads()).all()
        return model

    def step_until(self, condition):
        give_up = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < give_up
            self.trainer.step()
            time.sleep(0.001)

    def served(self):
        return self.store.models.caught_up(None)

    def counted(self):
        """The events in the served model's all-time counts."""
        items = np.unique(scanned(self.store, self.store.streams.heads())[0]["item"])
        return round(float(np.expm1(self.catch_up().rows(items.astype(int))[:, -1]).sum()))

    @property
    def fits(self):
        return self._all_fits() - self._fits_before

    def _all_fits(self):
        return REGISTRY.get_sample_value("tiderank_trainer_fits_total")
