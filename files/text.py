"""A file's text, in pieces of bounded size. From a pipe, each piece is what has arrived."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator

PIECE_BYTES = 2**20
LONGEST_ROW = 4 * 2**20  # Characters.


def pieces(read: Callable[[int], bytes]) -> Iterator[str]:
    """Bytes that are not UTF-8 become surrogates, so that they fail only their own cell."""
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    while data := read(PIECE_BYTES):
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """The same text, cut so that each piece ends with a line's end."""
    rest = ""
    for piece in pieces:
        end = piece.rfind("\n") + 1
        if end:
            yield rest + piece[:end]
            rest = ""
        rest += piece[end:]
        if len(rest) > LONGEST_ROW:
            raise OSError(f"a line has over {LONGEST_ROW:,} characters; put one row on each line")
    if rest:
        yield rest + "\n"
