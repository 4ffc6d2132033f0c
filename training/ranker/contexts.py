"""Events' contexts, and the part of one that a request could have known beforehand."""

import zlib
from collections.abc import Sequence
from itertools import islice

import numpy as np

from ...core.arrays import Ints

_OLD_CONTEXTS = 100_000
_KINDS, _COMPARED_AT_ONCE = 1024, 2000


class Contexts:
    """A tag's kind is the text before its colon.

    Some kinds, such as the country, mostly last from one of a user's events to the next. Others,
    such as the page's category, describe the event itself, and would give its item away.
    """

    def __init__(self) -> None:
        self.by_position: dict[int, Sequence[str]] = {}  # Of the newest events.
        self._changes = np.zeros(_KINDS)  # How much more often a kind has changed than lasted.

    def add(self, positions: Ints, contexts: np.ndarray, previous: Ints) -> None:
        """`previous` is the position of each user's event before."""
        # Older ones go, since every event may have a tag of its own.
        for position in [*islice(self.by_position, max(len(self.by_position) - _OLD_CONTEXTS, 0))]:
            del self.by_position[position]
        rows = np.flatnonzero(contexts)
        self.by_position.update(zip(positions[rows].tolist(), contexts[rows], strict=True))
        for row in rows[:: 1 + len(rows) // _COMPARED_AT_ONCE].tolist():
            if before := self.by_position.get(previous.item(row)):
                for tag in contexts[row]:
                    self._changes[_kind(tag)] += -1 if tag in before else 1

    def at_visit_start(self, position: int, previous: int) -> Sequence[str]:
        """What a request would bring: the event's own tags of lasting kinds.

        For other kinds, a server knows only those of the event before.
        """
        own, before = (self.by_position.get(at, ()) for at in (position, previous))
        lasting = [tag for tag in own if self._changes[_kind(tag)] <= 0]
        kinds = {*map(_kind, lasting)}
        return (*lasting, *(tag for tag in before if _kind(tag) not in kinds))


def _kind(tag: str) -> int:
    return zlib.crc32(tag[: tag.find(":") + 1].encode()) % _KINDS
