"""Small logs and models whose right answers are known."""

from dataclasses import replace

import numpy as np

from tiderank.client import Event
from tiderank.core.events import Events, History
from tiderank.ranking.layout import TERMS
from tiderank.ranking.model import Delta, Model
from tiderank.ranking.retrieve import Scorer
from tiderank.ranking.tower import CONTEXT_TERMS, DECAYS
from tiderank.ranking.trend import RATES, TREND_TERMS

START = 1_700_000_000.0
SHELF = 25  # Items of one taste. Item n stands on shelf n // SHELF.


def visits(routes, users, seed=0, first_user=0, start=START, each=3):
    """Each user takes a route of shelves, and a few items from each. Routes take turns."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        route = routes[user % len(routes)]
        picks = {shelf: iter(rng.permutation(SHELF)) for shelf in route}
        items = [shelf * SHELF + next(picks[shelf]) for shelf in route for _ in range(each)]
        rows += [(first_user + user, item) for item in items]
    users, items = np.array(rows).T
    return Events(users, items, start + np.arange(len(rows), dtype=float))


def for_client(events):
    columns = events.users.tolist(), events.items.tolist(), events.times.tolist()
    return [Event(f"u{u}", str(i), time=t) for u, i, t in zip(*columns, strict=True)]


def history(*items):
    return History(np.array(items, np.int64), START + np.arange(len(items), dtype=float))


def recommend(model, index, user_history, eligible, k):
    return Scorer(model, index, model and model.query(user_history)).best(eligible, k)


def share_on(shelf, items):
    return np.mean([int(item) // SHELF == shelf for item in items])


def random_snapshot(size, seed=0, dimensions=8, **fields):
    rng = np.random.default_rng(seed)
    shapes = {
        "hidden": (16, len(DECAYS) * dimensions + CONTEXT_TERMS),
        "output": (dimensions, 16),
        "context": (4, CONTEXT_TERMS),
        "weights": (1 + TREND_TERMS, 4),
    }
    tower = {"mix": np.ones((len(DECAYS), dimensions))}
    for name, shape in shapes.items():
        tower[f"{name}.weight"] = rng.normal(0, 0.01, shape)
        tower[f"{name}.bias"] = np.full(shape[0], 0.1)
    defaults = {
        "version": 1,
        "generation": 7,
        "published_at": START,
        "positions": np.zeros(16, np.int64),
        "catalogue_version": 0,
        "size": size,
        "clock": START,
        "tower": {name: weights.astype(np.float32) for name, weights in tower.items()},
        "moved": np.arange(size),
        "embeddings": rng.normal(size=(size, dimensions)).astype(np.float32),
        "counted": np.arange(size),
        "levels": np.outer(START - rng.uniform(0, 1e6, size), RATES),
    }
    return Delta(**defaults | fields)


def clustered_model(size, dimensions, seed=0):
    return Model(clustered_snapshot(size, dimensions, seed))


def renumbered(snapshot, numbers, size):
    """A dense snapshot's item n becomes `numbers[n]`, and all others below `size` are retired."""
    order = np.random.default_rng(0).permutation(len(numbers))
    rows = {"counted": numbers[order], "levels": snapshot.levels[order]}
    return replace(
        snapshot, size=size, moved=numbers, embeddings=snapshot.embeddings.copy(), **rows
    )


def scattered(count, size):
    """Distinct numbers below `size`, in no order."""
    return np.random.default_rng(0).permutation(size)[:count]


def delta_after(model, items, size=None, **fields):
    rows = {"moved": items, "counted": items, "size": size or model.size}
    delta = random_snapshot(
        len(items), model.version, model.width - TERMS, version=model.version + 1
    )
    return replace(delta, **rows | fields)


def clustered_snapshot(size, dimensions, seed=0):
    """Item n is near the centre n % 50, and counts have a long tail."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(50, dimensions))
    embeddings = centres[np.arange(size) % 50] + rng.normal(0, 0.5, (size, dimensions))
    embeddings = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)
    snapshot = random_snapshot(size, seed, dimensions, embeddings=embeddings)
    snapshot.levels[:] += rng.exponential(1, (size, 1))
    snapshot.tower["weights.bias"][0] = np.log(5)
    return snapshot
