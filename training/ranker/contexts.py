"""Events' contexts, and the part of one that a request could have known beforehand."""

import zlib
from collections.abc import Sequence

import numpy as np

from ...core.arrays import Ints, with_room

_MOST_DISTINCT = 100_000
_KINDS, _COMPARED_AT_ONCE = 1024, 2000


class Contexts:
    """A tag's kind is the text before its colon.

    Some kinds, such as the country, mostly last from one of a user's events to the next. Others,
    such as the page's category, describe the event itself, and would give its item away.
    """

    def __init__(self) -> None:
        self.by_position = np.zeros(0, object)  # A tuple of tags, or something false.
        self._shared: dict[Sequence[str], Sequence[str]] = {}  # Most events repeat a few.
        self._changes = np.zeros(_KINDS)  # How much more often a kind has changed than lasted.

    def add(self, positions: Ints, contexts: np.ndarray, previous: Ints) -> None:
        """`previous` is the position of each user's event before."""
        self.by_position = with_room(self.by_position, positions.max(initial=-1) + 1)
        # Every event may have a tag of its own, and then only the newest keep theirs.
        if len(positions) and len(self._shared) > _MOST_DISTINCT:
            self.forget(np.arange(positions[0] - _MOST_DISTINCT))
        rows = np.flatnonzero(contexts)
        shared = map(self._shared.setdefault, contexts[rows], contexts[rows])
        self.by_position[positions[rows]] = np.fromiter(shared, object, len(rows))
        for row in rows[:: 1 + len(rows) // _COMPARED_AT_ONCE].tolist():
            if before := self.at(previous.item(row)):
                for tag in contexts[row]:
                    self._changes[_kind(tag)] += -1 if tag in before else 1

    def forget(self, positions: Ints) -> None:
        self.by_position[positions], self._shared = None, {}

    def at(self, position: int) -> Sequence[str]:
        return (position >= 0 and self.by_position[position]) or ()

    def at_visit_start(self, position: int, previous: int) -> Sequence[str]:
        """What a request would bring: the event's own tags of lasting kinds.

        For other kinds, a server knows only those of the event before.
        """
        own, before = self.at(position), self.at(previous)
        lasting = [tag for tag in own if self._changes[_kind(tag)] <= 0]
        kinds = {*map(_kind, lasting)}
        return (*lasting, *(tag for tag in before if _kind(tag) not in kinds))


def _kind(tag: str) -> int:
    return zlib.crc32(tag[: tag.find(":") + 1].encode()) % _KINDS
