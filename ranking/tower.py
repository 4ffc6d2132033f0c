"""The query tower as it is served: a history in, a query out. `training.towers` is its twin."""

import numpy as np

from .arrays import Doubles, Floats, Tensors
from .compiled import Matrix, add_row, compiled, dot, inlined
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


@inlined
def _resize(vector: Floats, length: float) -> None:
    scale = np.float32(length / np.sqrt(dot(vector, vector) + EPSILON))
    for entry in range(len(vector)):
        vector[entry] *= scale


@compiled
def _context(times: Doubles, clock: float, undated: float, context: Floats) -> None:
    """What is known of a history apart from its items: its length and its tempo."""
    last = times[-1] if len(times) > 0 else undated
    previous = times[-2] if len(times) > 1 else undated
    dated, paced = last != undated, previous != undated
    idle = np.log1p(max(clock - last, 0)) * dated
    pause = np.log1p(max(last - previous, 0)) * paced
    context[0], context[1] = len(times) == 0, np.log1p(min(len(times), WINDOW)) / 3
    context[2], context[3] = dated, paced
    context[4], context[5], context[6] = min(idle, 16) / 8, min(pause, 16) / 8, dated and idle < 6


@compiled
def _taste(
    vectors: Matrix, pooling: Matrix, mix: Matrix, hidden: Matrix, hidden_bias: Floats,
    output: Matrix, output_bias: Floats, inputs: Floats, taste: Floats,
) -> None:  # fmt: skip
    """The inputs end with the context, and the pools are put before it."""
    width = len(taste)
    for decay in range(len(pooling)):
        pool = inputs[decay * width : (decay + 1) * width]
        for age in range(len(vectors)):
            if pooling[decay, age] > 0:
                add_row(pool, vectors[len(vectors) - 1 - age], pooling[decay, age])
        _resize(pool, np.sqrt(width))
        for entry in range(width):
            taste[entry] += pool[entry] * mix[decay, entry]
    for unit in range(len(hidden)):
        activation = dot(hidden[unit], inputs) + hidden_bias[unit]
        if activation > 0:
            add_row(taste, output[unit], activation)
    add_row(taste, output_bias, np.float32(1))
    _resize(taste, 1)


@compiled
def _blend(
    context: Floats, hidden: Matrix, hidden_bias: Floats, output: Matrix, output_bias: Floats,
    query: Floats,
) -> None:  # fmt: skip
    """Scales the taste that the query starts with, and adds the trend weights.

    Their sum is never negative, so that having events never counts against an item. Passes over a
    small log teach the opposite, since an item that has had more of its events has fewer to come.
    Served, that would put the least known items first.
    """
    terms = len(output_bias) - 1
    taste, trend, log_scale = query[:-terms], query[-terms:], output_bias[0]
    add_row(trend, output_bias[1:], np.float32(1))
    for unit in range(len(hidden)):
        activation = np.tanh(dot(hidden[unit], context) + hidden_bias[unit])
        log_scale += output[unit, 0] * activation
        add_row(trend, output[unit, 1:], activation)
    scale, shortfall = np.exp(log_scale), min(trend.sum() / terms, 0)
    for entry in range(len(taste)):
        taste[entry] *= scale
    for term in range(terms):
        trend[term] -= shortfall


class Tower:
    def __init__(self, weights: Tensors) -> None:
        def layers(first: str, second: str) -> tuple[Floats, ...]:
            """The second is transposed, so that each hidden unit adds one row."""
            outputs = np.ascontiguousarray(weights[f"{second}.weight"].T)
            biases = weights[f"{first}.bias"], weights[f"{second}.bias"]
            return weights[f"{first}.weight"], biases[0], outputs, biases[1]

        self._blend = layers("context", "weights")
        # A model with a vector per user has no layers for a taste.
        self._taste = (weights["mix"], *layers("hidden", "output")) if "mix" in weights else ()

    def query(
        self, history: History, vectors: Floats, clock: float, taste: Floats | None = None
    ) -> Floats:
        """The weights of an item's vector, followed by those of its log counts.

        The taste comes from the vectors of the history's newest events, unless one is given.
        """
        width = vectors.shape[1]
        inputs = np.zeros(len(DECAYS) * width + CONTEXT_TERMS, np.float32)
        query = np.zeros(width + len(self._blend[-1]) - 1, np.float32)
        context = inputs[-CONTEXT_TERMS:]
        _context(history.times, clock, UNDATED, context)
        if taste is None:
            _taste(vectors, POOLING, *self._taste, inputs, query[:width])
        else:
            query[:width] = taste
        _blend(context, *self._blend, query)
        return query
