"""The query tower as a worker runs it, in Numba. A test keeps it equal to the one in PyTorch."""

import numpy as np

from ..core.arrays import Doubles, Floats, Ints, Tensors, aligned_zeros
from ..core.compiled import Matrix, add_row, compiled, dot, inlined, multiply, widen_vectors
from ..core.events import UNDATED, WINDOW
from .histories import Histories, running_sums, weigh
from .item_table import ItemTable
from .layout import BLANKNESS, TERMS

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
_RUNNING_SUMS = running_sums(POOLING)

CONTEXT_TERMS = 7
EPSILON = 1e-6
_PADDING = 32


@inlined
def _resize(vector: Floats, length: float) -> None:
    scale = np.float32(length / np.sqrt(dot(vector, vector) + EPSILON))
    for entry in range(len(vector)):
        vector[entry] *= scale


@inlined
def _context(length: int, previous: float, last: float, clock: float, context: Floats) -> None:
    """A history's context features: its length, the idle time since, and its last gap."""
    dated, paced = last != UNDATED, previous != UNDATED
    idle = np.log1p(max(clock - last, 0)) * dated
    pause = np.log1p(max(last - previous, 0)) * paced
    context[0], context[1] = length == 0, np.log1p(min(length, WINDOW)) / 3
    context[2], context[3] = dated, paced
    context[4], context[5], context[6] = min(idle, 16) / 8, min(pause, 16) / 8, dated and idle < 6


@compiled
def _read(times: Doubles, ends: Ints, clocks: Doubles, width: int, inputs: Matrix) -> None:
    """Normalises each history's pooled sums, and appends its context features."""
    for row, end in enumerate(ends):
        for decay in range(len(POOLING)):
            _resize(inputs[row, decay * width : (decay + 1) * width], np.sqrt(width))
        length = end - (ends[row - 1] if row else 0)
        last = times[end - 1] if length > 0 else UNDATED
        previous = times[end - 2] if length > 1 else UNDATED
        _context(length, previous, last, clocks[row], inputs[row, len(POOLING) * width :])


@compiled
def _user_embeddings(
    inputs: Matrix, mix: Matrix, hidden: Matrix, hidden_bias: Floats,
    output: Matrix, output_bias: Floats, totals: Matrix, queries: Matrix,
) -> None:  # fmt: skip
    widen_vectors()
    width = len(output_bias)
    multiply(inputs, hidden, totals)
    for row in range(len(inputs)):
        user_embedding = queries[row, :width]
        for unit, bias in enumerate(hidden_bias):
            if totals[row, unit] + bias > 0:
                add_row(user_embedding, output[unit], totals[row, unit] + bias)
        for decay in range(len(mix)):
            pool = inputs[row, decay * width :]
            for entry in range(width):
                user_embedding[entry] += pool[entry] * mix[decay, entry]
        add_row(user_embedding, output_bias, np.float32(1))
        _resize(user_embedding, 1)


@compiled
def _blend(
    inputs: Matrix, hidden: Matrix, hidden_bias: Floats, output: Matrix, output_bias: Floats,
    queries: Matrix,
) -> None:  # fmt: skip
    """Scales the user embedding that each query starts with, and adds the other weights."""
    terms = len(output_bias) - 1
    for row in range(len(queries)):
        user_embedding, trend = queries[row, :BLANKNESS], queries[row, -terms:]
        log_scale = output_bias[0]
        context = inputs[row, len(POOLING) * len(user_embedding) :]
        add_row(trend, output_bias[1:], np.float32(1))
        for unit in range(len(hidden)):
            activation = np.tanh(dot(hidden[unit], context) + hidden_bias[unit])
            log_scale += output[unit, 0] * activation
            add_row(trend, output[unit, 1:], activation)
        scale, shortfall = np.exp(log_scale), min(trend.sum() / terms, 0)
        for entry in range(len(user_embedding)):
            user_embedding[entry] *= scale
        queries[row, BLANKNESS] = -np.sqrt(dot(user_embedding, user_embedding))
        for term in range(terms):
            trend[term] -= shortfall


class Tower:
    def __init__(self, weights: Tensors, dimensions: int) -> None:
        self._dimensions = dimensions
        # Padded, so that no SIMD load straddles two cache lines.
        self._inputs = -(-(len(DECAYS) * dimensions + CONTEXT_TERMS) // _PADDING) * _PADDING
        self._blend = weights["context.weight"], *_rest(weights, "context", "weights")
        units, inputs = weights["hidden.weight"].shape
        (hidden := aligned_zeros(units, self._inputs))[:, :inputs] = weights["hidden.weight"]
        self._layers = weights["mix"], hidden, *_rest(weights, "hidden", "output")

    def queries(self, histories: Histories, table: ItemTable, clock: float) -> Floats:
        """For each history, its user embedding and then the rest of its query."""
        width = self._dimensions
        inputs = aligned_zeros(len(histories.ends), self._inputs)
        queries = np.zeros((len(inputs), width + TERMS), np.float32)
        table.pool(*weigh(histories, _RUNNING_SUMS), inputs)
        _read(histories.times, histories.ends, np.minimum(histories.nows, clock), width, inputs)
        totals = np.empty((len(inputs), len(self._layers[1])), np.float32)
        _user_embeddings(inputs, *self._layers, totals, queries)
        _blend(inputs, *self._blend, queries)
        return queries


def _rest(weights: Tensors, first: str, second: str) -> tuple[Floats, ...]:
    """The first layer's bias and the second layer, transposed so that each unit adds one row."""
    outputs = np.ascontiguousarray(weights[f"{second}.weight"].T)
    return weights[f"{first}.bias"], outputs, weights[f"{second}.bias"]
