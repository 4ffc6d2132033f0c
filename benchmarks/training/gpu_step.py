"""Whole training steps on a generated log of a million items, fused against plain PyTorch."""

import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch

from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.ranking.model import Model
from tiderank.store.files import ModelFiles
from tiderank.training.backend import Backend
from tiderank.training.data import schedule
from tiderank.training.deltas import DeltaMaker, Draft
from tiderank.training.learner import EVENTS_PER_ROUND, Learner
from tiderank.training.settings import TrainingSettings

CUDA = torch.device("cuda")
ITEMS, USERS, EVENTS, TAGS = 1_000_000, 50_000, 5_000_000, 1000
STREAMED_ROUNDS = 400


@cache
def generated() -> tuple[list[Item], Events]:
    """Three tags an item. Every item has an event, and the rest fall as 1 / rank."""
    rng, count = np.random.default_rng(0), EVENTS + 2 * STREAMED_ROUNDS * EVENTS_PER_ROUND
    tags = rng.integers(0, TAGS, (ITEMS, 3)).astype(str).tolist()
    items = (ITEMS ** rng.random(count)).astype(np.int64) - 1
    items[rng.permutation(EVENTS)[:ITEMS]] = np.arange(ITEMS)
    events = Events(rng.integers(0, USERS, count), items, 1.7e9 + np.arange(count, dtype=float))
    return [Item(n, "", tags=tuple(own)) for n, own in enumerate(tags)], events


def loaded(settings: TrainingSettings, backend: Backend) -> Learner:
    catalogue, events = generated()
    learner = Learner(settings, backend)
    learner.describe(catalogue)
    learner.remember(events[:EVENTS])
    return learner


def milliseconds_per_step(learner: Learner, batch_size: int, steps: int = 100) -> float:
    batches = schedule.passes(EVENTS, 1, batch_size, np.random.default_rng(0))
    for count in (10, steps):  # The first round warms up.
        torch.cuda.synchronize()
        started = time.perf_counter()
        for examples in itertools.islice(batches, count):
            learner.step(examples)
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / steps * 1000


def report_steps() -> None:
    print("\n| step: batch x subset x dimensions | eager ms | fused ms | ratio | events/s |")
    for settings in (
        TrainingSettings(),
        TrainingSettings(batch_size=8192, subset_size=8192, dimensions=64),
    ):
        batch, subset, _ = Backend(CUDA).sizes(settings)
        eager, fused = (
            milliseconds_per_step(loaded(settings, Backend(CUDA, is_fused)), batch)
            for is_fused in (False, True)
        )
        cells = f"{eager:.2f} | {fused:.2f} | {eager / fused:.1f} | {batch / fused * 1000:,.0f}"
        print(f"| {batch, subset, settings.embedding_length} | {cells} |", flush=True)


def report_stream() -> None:
    """Rounds of new events with replay, as the trainer takes them, and the publisher's work."""
    learner = loaded(TrainingSettings(), Backend(CUDA, fused=True))
    no_streams = np.zeros(0, np.int64)
    events, delta_maker = generated()[1], DeltaMaker(learner)
    rounds = (
        events[s : s + EVENTS_PER_ROUND] for s in range(EVENTS, len(events), EVENTS_PER_ROUND)
    )
    learner.learn(next(rounds))  # Grows the replay buffer and captures the step.
    served = Model(delta_maker.snapshot(no_streams, 0)())

    def send(draft: Draft) -> None:
        delta = draft()
        Model(delta, served)
        ModelFiles(folder).write("delta", delta.version, delta.to_tensors())

    print("\n| learning from the stream | new events/s | deltas |")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as publisher:
        for label, period in (("alone", np.inf), ("with a delta every 0.4 s", 0.4)):
            sent, started = [], time.perf_counter()
            for new in itertools.islice(rounds, STREAMED_ROUNDS - 1):
                learner.learn(new)
                if time.perf_counter() - started > period * (len(sent) + 1):
                    sent.append(publisher.submit(send, delta_maker.delta(no_streams, 0)))
            torch.cuda.synchronize()
            rate = (STREAMED_ROUNDS - 1) * EVENTS_PER_ROUND / (time.perf_counter() - started)
            print(f"| {label} | {rate:,.0f} | {len([job.result() for job in sent])} |", flush=True)
