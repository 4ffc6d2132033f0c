"""The rows of JSON Lines, of a JSON array and of an RSS or Atom feed, in groups."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.json

from .findings import BadRow
from .text import LONGEST_ROW, whole_lines

Row = tuple[int, dict[str, Any]] | BadRow

_ARRAY_START = re.compile(r"\s*\[\s*(?=[{\]])")
_WRAPPER_START = re.compile(  # As in `{"count": 2, "products": [`.
    r'\s*\{(?:\s*"\w+"\s*:[^{}\[\],]*,)*\s*'
    r'"(?:products|items|orders|events|feedback|data|results|records|rows)"\s*:\s*(?=\[\s*[{\]])',
    re.I,
)
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class Uniform(NamedTuple):
    """Lines that all have the same keys."""

    first_line: int
    table: pa.Table


def json_file(
    pieces: Iterator[str], is_row: Callable[[list[str]], bool]
) -> Iterator[list[Row] | Uniform]:
    """Tells the forms apart. `is_row` says whether an object with these keys is itself a row."""
    if _ARRAY_START.match(start := next(pieces)):
        return json_array(chain([start], pieces))
    if wrapper := _WRAPPER_START.match(start):
        top, _, below = start.strip().partition("\n")
        first = _json_line(1, top)
        if isinstance(first, BadRow) or not (below or is_row([*first[1]])):
            rest = "\n" * wrapper[0].count("\n") + start[wrapper.end() :]
            return json_array(chain([rest], pieces), is_wrapped=True)
    return json_lines(chain([start], pieces))


def json_lines(pieces: Iterable[str]) -> Iterator[list[Row] | Uniform]:
    first = 1
    for piece in whole_lines(pieces):
        if (table := _if_uniform(piece)) is not None:
            yield Uniform(first, table)
        else:
            lines = enumerate(piece.split("\n"), first)
            yield [_json_line(line, content) for line, content in lines if content.strip()]
        first += piece.count("\n")


def keys_in(group: list[Row] | Uniform) -> list[tuple[str, ...]]:
    if isinstance(group, Uniform):
        return [tuple(group.table.column_names)]
    return [*{tuple(row[1]): None for row in group if not isinstance(row, BadRow)}]


def json_array(pieces: Iterator[str], is_wrapped: bool = False) -> Iterator[list[Row]]:
    """After broken syntax the next object cannot be found, so that stops the file."""
    decoder, text, line, last = json.JSONDecoder(), "", 1, ""
    for piece in pieces:
        rows: list[Row] = []
        text, done, last = text + piece, 0, piece.rstrip()[-1:] or last
        while gap := _BETWEEN_OBJECTS.match(text, done):
            if is_wrapped and "]" in gap[0]:
                yield rows
                _check_wrapper_end(text[done:].partition("]")[2] + "".join(islice(pieces, 4)))
                return
            line, done = line + gap[0].count("\n"), gap.end()
            try:
                value, end = decoder.raw_decode(text, done)
            except (ValueError, RecursionError):
                break  # The rest of the object may be in the next piece.
            rows.append(_row(line, value))
            line, done = line + text.count("\n", done, end), end
        yield rows
        if len(text := text[done:]) > LONGEST_ROW:
            break
    if text or last != "]" or is_wrapped:
        raise OSError(f"the JSON array is broken or cut short in the entry on line {line}")


def xml_feed(read_lines: Iterable[bytes]) -> Iterator[list[Row]]:
    """Takes bytes, since XML names its own encoding."""
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    parents: list[tuple[int, ElementTree.Element]] = []
    rows: list[Row] = []
    line = 1
    try:
        for data in read_lines:
            parser.feed(data)
            for event, element in parser.read_events():
                if event == "start":
                    parents.append((line, element))
                    continue
                first_line, _ = parents.pop()
                if parents and _local_name(element.tag) in ("item", "entry"):
                    rows.append((first_line, _fields(element)))
                    parents[-1][1].remove(element)
            line += data.count(b"\n")
            if len(rows) >= 1000:
                yield rows
                rows = []
        parser.close()
    except ElementTree.ParseError as error:
        raise OSError(f"this is not XML: {error}") from None
    yield rows


def _check_wrapper_end(text: str) -> None:
    """A count or a cursor may follow the array, but further rows would be lost."""
    rest = _json_line(0, '{"": 0' + text)
    if isinstance(rest, BadRow) or any(type(v) is list and v for v in rest[1].values()):
        raise OSError("the JSON is cut short, or has more than one array; save one in each file")


def _if_uniform(piece: str) -> pa.Table | None:
    """Arrow allows one type for each key, and cannot tell a missing key from a null."""
    first, count = _json_line(0, piece[: piece.index("\n")]), piece.count("\n")
    if isinstance(first, BadRow) or piece.count("\n{") != count - 1:
        return None
    with contextlib.suppress(KeyError, UnicodeError, pa.ArrowInvalid):
        schema = pa.schema({key: _ARROW_TYPES[type(value)] for key, value in first[1].items()})
        table = pyarrow.json.read_json(
            pa.BufferReader(data := piece.encode()),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
        if len(table) == count and not any(column.null_count for column in table.columns):
            return table
    return None


def _json_line(line: int, content: str) -> Row:
    try:
        return _row(line, json.loads(content))
    except (ValueError, RecursionError) as error:
        return BadRow(line, f"this is not JSON: {getattr(error, 'msg', 'it is too large')}")


def _row(line: int, value: Any) -> Row:
    return (line, value) if isinstance(value, dict) else BadRow(line, "this is no JSON object")


def _fields(entry: ElementTree.Element) -> dict[str, Any]:
    """Google's own elements win over Atom's of the same name, and repeated ones make a list."""
    texts: dict[str, list[str]] = {}
    for child in sorted(entry, key=lambda child: "google" in child.tag):
        texts.setdefault(child.tag, []).append("".join(child.itertext()).strip())
    return {_local_name(tag): own if len(own) > 1 else own[0] for tag, own in texts.items()}


def _local_name(tag: str) -> str:
    return tag.rpartition("}")[2]
