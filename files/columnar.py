"""Parses whole columns. Arrow takes the usual cells, and `cells` each distinct other one."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ..core.arrays import Doubles, Mask

pc: Any = pyarrow.compute  # Its functions are made at run time, where no type checker sees them.

Column = pa.Array | list[Any]  # A list holds what Arrow cannot, such as numbers beside text.
Shortcut = Callable[[pa.Array], pa.Array | None]  # Gives null for each cell that it leaves.

_EPOCH_DIGITS = (9, 10, 13, 16)  # With 8, 12 or 14 digits it could be a date.
_FRACTIONAL_SECONDS = re.compile(r"([0-9]{9,10})\.[0-9]+")
_ZONE = re.compile(r":.*(Z|[-+][0-9:]+)$")
_SECONDS_1973 = 1e8  # Anything earlier may be a spreadsheet's day, or stand for no time.


def convert(
    column: Column, parse: Callable[[Any], Any], kind: pa.DataType, shortcut: Shortcut | None = None
) -> tuple[pa.Array, dict[int, str]]:
    """Returns the values, and why each row that `parse` refused is null."""
    column = _typed(column)
    if isinstance(column, list) or pa.types.is_nested(column.type):
        parsed, reasons = _each(values(column), parse)
        return pa.array(parsed, kind), reasons
    usual = shortcut(column) if shortcut else None
    if usual is not None and not usual.null_count:
        return usual, {}
    rest = column if usual is None else column.filter(usual.is_null())
    encoded = pc.dictionary_encode(rest, null_encoding="encode")
    parsed, reasons = _each(values(encoded.dictionary), parse)
    result = pa.array(parsed, kind).take(encoded.indices)
    faults = {}
    if reasons:
        rows = np.arange(len(column)) if usual is None else np.flatnonzero(mask(usual.is_null()))
        codes = encoded.indices.to_numpy()
        faults = {
            int(rows[i]): reasons[codes[i]] for i in np.flatnonzero(np.isin(codes, [*reasons]))
        }
    return result if usual is None else pc.replace_with_mask(usual, usual.is_null(), result), faults


def values(column: Column) -> list[Any]:
    """A cell that Python cannot hold, such as a date in the year 0, does not stop the others."""
    if isinstance(column, list):
        return column
    is_too_fine = pa.types.is_timestamp(column.type) and column.type.unit == "ns"
    try:
        array = column.cast("timestamp[us]", safe=False) if is_too_fine else column
        return array.to_pylist(maps_as_pydicts="lossy")
    except (OverflowError, ValueError):
        if len(column) == 1:
            return [b"unreadable"]
        return [values(column[row : row + 1])[0] for row in range(len(column))]


def distinct(column: Column) -> list[Any]:
    is_flat = not (isinstance(column, list) or pa.types.is_nested(column.type))
    return values(pc.unique(_typed(column)) if is_flat else column)


def mask(truths: pa.Array) -> Mask:
    """Null is false."""
    return (truths.fill_null(False) if truths.null_count else truths).to_numpy(False)


def where(rows: Mask, text: str | None, others: pa.Array) -> pa.Array:
    return pc.if_else(rows, pa.scalar(text, pa.string()), others) if rows.any() else others


def satisfies(column: pa.Array, test: Callable[[str], bool]) -> Mask:
    return mask(convert(column, lambda text: bool(text) and test(text), pa.bool_())[0])


def texts(column: pa.Array) -> pa.Array | None:
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    return column if pa.types.is_string(column.type) else None


def numbers(column: pa.Array) -> pa.Array | None:
    """Those that mean the same with either decimal mark, such as 12 and 9.50."""
    if (text := texts(column)) is None:
        return None
    encoded = pc.dictionary_encode(text)
    is_plain = pc.match_substring_regex(encoded.dictionary, r"^-?[0-9]{1,15}(\.[0-9]{1,2})?$")
    return pc.if_else(is_plain, encoded.dictionary, None).cast(pa.float64()).take(encoded.indices)


def times(column: pa.Array) -> pa.Array | None:
    """Epoch numbers and ISO 8601, in seconds."""
    if pa.types.is_timestamp(column.type):
        seconds = _since_epoch(column)
    elif (text := texts(column)) is None:
        return None
    else:
        # Cells of one length nearly always have one form, and a cast takes all or nothing.
        lengths = pc.binary_length(text).fill_null(0).to_numpy()
        seconds = np.zeros(len(text))
        for length in np.flatnonzero(np.bincount(np.minimum(lengths, 40))[9:40]) + 9:
            rows = lengths == length
            with contextlib.suppress(pa.ArrowInvalid):
                seconds[rows] = _times_alike(text if rows.all() else text.filter(rows))
    is_usual = (seconds >= _SECONDS_1973) & (seconds < 1e11)
    return pa.array(seconds, mask=None if is_usual.all() else ~is_usual)


def _times_alike(text: pa.Array) -> Doubles | float:
    first = text[0].as_py()
    if first.isdecimal() and len(first) in _EPOCH_DIGITS:
        counts = text.cast(pa.uint64()).to_numpy().astype(np.float64)
        while (is_finer := counts >= 1e11).any():
            counts[is_finer] /= 1000
        return counts
    if fractional := _FRACTIONAL_SECONDS.fullmatch(first):
        point = len(fractional[1])
        is_alike = pc.find_substring(text, ".").to_numpy() == point
        is_alike &= mask(pc.ascii_is_decimal(pc.binary_replace_slice(text, point, point + 1, "")))
        return np.where(is_alike, text.cast(pa.float64()).to_numpy(), 0)
    if first[4] != "-":
        return 0
    if first.endswith(" UTC"):
        text = pc.replace_substring(text, " UTC", "Z")
    return _since_epoch(
        text.cast(pa.timestamp("ns", "UTC" if _ZONE.search(text[0].as_py()) else None))
    )


def _since_epoch(moments: pa.Array) -> Doubles:
    microseconds = moments.cast(pa.timestamp("us", moments.type.tz), safe=False).cast(pa.int64())
    return microseconds.fill_null(0).to_numpy() / 1e6


def _typed(column: Column) -> Column:
    if isinstance(column, list):
        if (kinds := set(map(type, column)) - {type(None)}) in ({str}, {int}, {float}, set()):
            with contextlib.suppress(UnicodeError, OverflowError):
                return pa.array(column, None if kinds else pa.string())
        return column
    if pa.types.is_dictionary(column.type):
        return _typed(column.dictionary_decode())
    is_text = column.type in (pa.large_string(), pa.string_view(), pa.null())
    return column.cast(pa.string()) if is_text else column


def _each(cells: list[Any], parse: Callable[[Any], Any]) -> tuple[list[Any], dict[int, str]]:
    parsed, reasons = [], {}
    for place, cell in enumerate(cells):
        try:
            parsed.append(parse(cell))
        except ValueError as error:
            parsed.append(None)
            reasons[place] = str(error)
    return parsed, reasons
