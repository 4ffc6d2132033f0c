"""The query tower in NumPy: a history in, a query out. `training.towers` is its PyTorch twin."""

import numpy as np

from .arrays import Doubles, Floats, Tensors
from .events import UNDATED, History

WINDOW = 200  # The tower reads this many of the newest events.

# A history is pooled into one sum per decay, each over the events that still carry weight.
DECAYS = (0.0, 0.6, 0.9, 0.99)
SPANS = (1, 8, 40, WINDOW)
POOLING = np.array(
    [
        np.where(np.arange(WINDOW) < span, decay ** np.arange(WINDOW), 0)
        for decay, span in zip(DECAYS, SPANS, strict=True)
    ],
    np.float32,
)

CONTEXT_TERMS = 7
EPSILON = 1e-6


def query(
    weights: Tensors, vectors: Floats, history: History, clock: float, taste: Floats | None = None
) -> Floats:
    """The weights of an item's vector, followed by those of its log counts.

    The taste comes from the history, unless one is given.
    """
    previous, last = np.append([UNDATED, UNDATED], history.times[-2:])[-2:]
    tempo = context(np.asarray(len(history.items)), last, previous, clock)
    if taste is None:
        taste = _taste(weights, vectors, history, tempo)
    blend = _layer(weights, "weights", np.tanh(_layer(weights, "context", tempo)))
    return np.append(taste * np.exp(blend[0]), never_against_events(blend[1:]))


def never_against_events(weights: Floats) -> Floats:
    """Trend weights whose sum is not negative, so that having events never counts against an item.

    Passes over a small log teach the opposite, since an item that has had more of its events has
    fewer to come. Served, that would put the least known items first.
    """
    return weights - min(weights.mean(), 0)


def context(
    lengths: np.ndarray, last: Doubles, previous: Doubles, clock: float | Doubles
) -> Floats:
    """What is known of each history apart from its items: its length and its tempo."""
    dated = last != UNDATED
    paced = previous != UNDATED
    idle = np.log1p(np.maximum(clock - last, 0)) * dated
    pause = np.log1p(np.maximum(last - previous, 0)) * paced
    terms = (
        lengths == 0,
        np.log1p(np.minimum(lengths, WINDOW)) / 3,
        dated,
        paced,
        np.minimum(idle, 16) / 8,
        np.minimum(pause, 16) / 8,
        dated & (idle < 6),
    )
    return np.stack(terms, axis=-1, dtype=np.float32)


def _taste(weights: Tensors, vectors: Floats, history: History, tempo: Floats) -> Floats:
    items = history.items[: -WINDOW - 1 : -1]
    ages = np.flatnonzero(items < len(vectors))  # An item that the model has not met adds nothing.
    pools = _unit(POOLING[:, ages] @ vectors[items[ages]]) * vectors.shape[1] ** 0.5
    hidden = np.maximum(_layer(weights, "hidden", np.append(pools, tempo)), 0)
    return _unit((pools * weights["mix"]).sum(0) + _layer(weights, "output", hidden))


def _layer(weights: Tensors, name: str, inputs: np.ndarray) -> np.ndarray:
    return weights[f"{name}.weight"] @ inputs + weights[f"{name}.bias"]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.square(vectors).sum(-1, keepdims=True) + EPSILON)
