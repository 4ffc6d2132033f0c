"""Numba helpers, for per-row loops in which NumPy's call overhead would dominate.

A loop allocates nothing and checks no index: its caller does both. Numba's cache on disk notices a
change only in a function's own file, so a loop uses nothing from another module but the helpers
here and the constants of the stored format.
"""

import contextlib
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from .arrays import Floats, Ints

Result = TypeVar("Result")

# To a compiled loop, any other array has one axis and is contiguous.
Matrix = Annotated[Floats, 2]
Columns = Annotated[Floats, 2, "A"]  # A slice of a matrix's columns, so not contiguous.
Int32s = NDArray[np.int32]
Words = NDArray[np.uint64]
IntMatrix = Annotated[Ints, 2]
WordMatrix = Annotated[Words, 2]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Sums may be reordered, so that they are vectorised. Infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "_nrt": False,  # Otherwise every view of a row is reference-counted, atomically.
}
_CACHE_LINE_BYTES = 64


def compiled(function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    """Compiles for the annotated types at import, so that no call waits for the compiler."""
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    loop: Any = numba.njit(**_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # With no folder to write to, each start compiles.
        loop.enable_caching()
    loop.compile(signature)
    loop.disable_compile()
    return loop


def compiled_apart(function: Callable[..., Result]) -> Callable[..., Result]:
    """Releases the GIL. For long loops only: in a short one, that costs more than it saves."""
    return compiled(function, nogil=True)


def inlined(function: Callable[..., Result]) -> Callable[..., Result]:
    """For a helper that is inlined into compiled loops."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)  # pyright: ignore


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "_fields"):
        members = get_type_hints(hint, include_extras=True).values()
        return types.BaseTuple.from_types([*map(_numba_type, members)], hint)
    array, axes, *layout = get_args(hint) if get_origin(hint) is Annotated else (hint, 1)
    if isinstance(axes, np.dtype):  # Structured records, read in place from the received bytes.
        return types.Array(numba.from_dtype(axes), 1, "C", readonly=True)
    entry = get_args(array)[-1]
    return types.Array(numba.from_dtype((get_args(entry) or (entry,))[0]), axes, *layout or "C")


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, into_second_level, as_data = word(0), word(2), word(1)
        line = builder.inttoptr(arguments[0], pointer)
        builder.call(function, [line, for_reading, into_second_level, as_data])

    return types.void(address), emit


@intrinsic
def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def _widen_vectors(_: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, ___: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite rejects it.

    return types.void(), emit


# Lets the calling loop use 512-bit SIMD, which LLVM avoids by default.
widen_vectors: Callable[[], None] = _widen_vectors  # pyright: ignore[reportAssignmentType]
count_ones: Callable[[np.uint64], int] = _count_ones  # pyright: ignore[reportAssignmentType]


@inlined
def prefetch(table: np.ndarray, row: int) -> None:
    """Start loading a row into cache. In a large table, the miss costs more than the arithmetic."""
    start = np.int64(table.ctypes.data) + row * table.strides[0]
    for address in range(start, start + table.strides[0], _CACHE_LINE_BYTES):
        _prefetch(address)  # pyright: ignore[reportCallIssue]


@inlined
def add_row(total: Floats, row: Floats, weight: np.float32) -> None:
    for entry in range(len(total)):
        total[entry] += weight * row[entry]


@inlined
def dot(left: np.ndarray, right: Floats) -> np.float32:
    total = np.float32(0)
    for entry in range(len(left)):
        total += left[entry] * right[entry]
    return total


@inlined
def multiply(rows: Matrix, table: Matrix, products: Matrix) -> None:
    """`products = rows @ table.T`, four table rows at a time so that they stay in cache.

    Not BLAS, whose rounding of one row would depend on the other rows in the batch.
    """
    whole = len(table) - len(table) % 4
    for first in range(0, whole, 4):
        a, b, c, d = table[first], table[first + 1], table[first + 2], table[first + 3]
        for place in range(len(rows)):
            row, own = rows[place], products[place, first:]
            of_a = of_b = of_c = of_d = np.float32(0)
            for entry in range(len(row)):
                of_a, of_b = of_a + row[entry] * a[entry], of_b + row[entry] * b[entry]
                of_c, of_d = of_c + row[entry] * c[entry], of_d + row[entry] * d[entry]
            own[0], own[1], own[2], own[3] = of_a, of_b, of_c, of_d
    for last in range(whole, len(table)):
        for place in range(len(rows)):
            products[place, last] = dot(rows[place], table[last])


@inlined
def squash(value: float) -> np.float32:
    """log(1 + value), drawn straight between powers of two. Far cheaper, and as good a feature."""
    bits = np.float32(1 + value).view(np.int32)
    return np.float32(bits - np.int32(127 << 23)) * np.float32(np.log(2) / 2**23)


@inlined
def slot_for(keys: Ints, key: int) -> int:
    """Linear probing: the slot that holds this key, or else the free one for it, which holds -1.

    The table's size is a power of two, and it is never full.
    """
    slot = int(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & len(keys) - 1
    while keys[slot] != key and keys[slot] >= 0:
        slot = slot + 1 & len(keys) - 1
    return slot


def empty_slots(count: int) -> Ints:
    """A table for `slot_for`, with room for that many keys."""
    return np.full(1 << (3 * count).bit_length(), -1)


@inlined
def holds(bitmap: Words, item: int) -> bool:
    return 0 <= item < 64 * len(bitmap) and bitmap[item >> 6] >> np.uint64(item & 63) & 1 != 0
