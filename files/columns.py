"""Which of a file's columns means what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

REPEATABLE = ("tags", "context")


class FileError(Exception):
    """The file as a whole cannot be read."""


@dataclass(frozen=True)
class Columns:
    """A name matches in any letter case, with or without spaces, hyphens and underscores."""

    names: Mapping[str, Sequence[str]]  # For each meaning, its usual names apart from itself.
    required: Sequence[str]
    last_resorts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    families: Sequence[str] = ()  # These take a suffix, as in `numbers.price`.
    chosen: Sequence[tuple[str, str]] = ()  # The user's own pairs of meaning and name, or "".
    # If none of these meanings is found, a column matching the pattern is an error, not a guess.
    suspects: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    # A column with such a name may hold something else, so unless it is chosen, it fails no row.
    # Each meaning takes the first of its names that is there.
    extras: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unless: Mapping[str, str] = field(default_factory=dict)  # An extra, and a name that bars it.

    def __post_init__(self) -> None:
        known = [*self.names, *self.extras]
        for meaning, _ in self.chosen:
            if meaning not in known and not self._in_family(meaning):
                meanings = ", ".join([*known, *(f"{family}.NAME" for family in self.families)])
                raise FileError(f"--column cannot set {meaning!r}; it takes {meanings}")

    def match(self, header: Sequence[str]) -> list[tuple[str, int]]:
        """Pairs of a meaning and a place in the header. Only those in REPEATABLE may recur."""
        plain = [_plain(name) for name in header]
        pairs = [
            (m, place)
            for m, name in self.chosen
            for place, p in enumerate(plain)
            if name and p == _plain(name)
        ]
        usual = {m: (m, *names) for m, names in self.names.items()}
        own = {name: (name,) for name in map(str.strip, header) if self._in_family(name)}
        settled = {meaning for meaning, _ in self.chosen}
        for names_by_meaning in (usual, own, self.last_resorts):
            taken = {place for _, place in pairs}
            for meaning, names in names_by_meaning.items():
                wanted = set() if meaning in settled else set(map(_plain, names))
                pairs += [
                    (meaning, place)
                    for place, p in enumerate(plain)
                    if p in wanted and place not in taken
                ]
            settled |= {meaning for meaning, _ in pairs}
        for meaning in self.unchosen_extras:
            if meaning not in self.unless or _plain(self.unless[meaning]) not in plain:
                free = [p for p in range(len(plain)) if all(p != place for _, place in pairs)]
                names = map(_plain, (meaning, *self.extras[meaning]))
                pairs += [(meaning, p) for name in names for p in free if plain[p] == name][:1]
        return pairs

    @cached_property
    def unchosen_extras(self) -> list[str]:
        return [meaning for meaning in self.extras if meaning not in dict(self.chosen)]

    def lacking(self, header: Sequence[str]) -> list[str]:
        """The required meanings, and the chosen names, that the header does not have."""
        found, plain = dict(self.match(header)), set(map(_plain, header))
        absent = [repr(name) for _, name in self.chosen if name and _plain(name) not in plain]
        return absent or [meaning for meaning in self.required if meaning not in found]

    def check_clear(self, header: Sequence[str]) -> None:
        places: dict[str, int] = {}
        for meaning, place in self.match(header):
            if places.setdefault(meaning, place) != place and meaning not in REPEATABLE:
                both = f"{header[places[meaning]]!r} and {header[place]!r}"
                raise ValueError(
                    f"has two columns for {meaning}, {both}; choose with --column {meaning}=NAME"
                )
        for (meaning, *others), pattern in self.suspects.items():
            if {meaning, *others} & {*places, *dict(self.chosen)}:
                continue
            for place, name in enumerate(header):
                if re.search(pattern, name, re.I) and place not in places.values():
                    raise ValueError(
                        f"may have its {meaning} in {name!r}; pass --column {meaning}=NAME with "
                        f"that name, or --column {meaning}= if it has none"
                    )

    def _in_family(self, name: str) -> bool:
        family, _, suffix = name.partition(".")
        return family in self.families and bool(suffix)


def _plain(name: str) -> str:
    return re.sub(r'[\s_"\ufeff-]', "", name).lower()
