"""Which of a file's columns means what."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from .findings import FileError

ANY_NUMBER = "{n}"  # In a name, as in `line_item_{n}`: one column for each product of an order.
_DECORATION = re.compile(r'^g:|:(token|float)(_seq)?$|[\s_"\ufeff?-]')  # Google's and RecBole's.


@dataclass(frozen=True)
class Format:
    """What one shop system or data set writes. Names are given as for `--column`."""

    name: str = ""
    signs: Sequence[str] = ()  # The header has one name of each of these lists.
    columns: Mapping[str, str] = field(default_factory=dict)
    tag_separator: str = ""  # A regular expression.
    has_html: bool = False  # In its descriptions.
    has_variants: bool = False  # Several rows make one product.
    has_other_events: bool = False  # Such as page views, which name no item.
    no_id: str = ""  # Written as the id of a guest, or of a product that has been deleted.
    guest_prefix: str = "order:"  # Before a guest's order id, since order 12 is not customer 12.
    needs_catalogue: bool = False  # Its orders and its products have different ids.


class Source(NamedTuple):
    """Where a meaning's cells come from. Of several sources, the lowest rank goes first."""

    meaning: str
    rank: int
    name: str
    place: int
    path: tuple[str, ...] = ()  # Within the cell.


class Layout(NamedTuple):
    format: Format
    sources: list[Source]
    unused: list[str]


@dataclass(frozen=True)
class Columns:
    """Lists of names are separated by commas. Every meaning is also its own first name."""

    names: Mapping[str, str]
    required: Sequence[str]
    last_resorts: Mapping[str, str]
    # A column with such a name may hold something else, so unless it is chosen, it fails no row.
    extras: Mapping[str, str]
    repeatable: Sequence[str]  # These take every column that matches.
    formats: Sequence[Format]
    example: str  # Of naming columns by position.
    families: Sequence[str] = ()  # These take a suffix, as in `numbers.price`.
    # If none of these meanings is found, a column matching the pattern is an error, not a guess.
    suspects: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    doubts: Mapping[str, str] = field(default_factory=dict)  # The same, but only worth a remark.
    chosen: Sequence[tuple[str, str]] = ()  # The user's own pairs of meaning and names, or "".

    def __post_init__(self) -> None:
        known = [*self.names, *self.extras]
        for meaning, _ in self.chosen:
            if meaning not in known and not self._in_family(meaning):
                meanings = ", ".join([*known, *(f"{family}.NAME" for family in self.families)])
                raise FileError(f"--column cannot set {meaning!r}; it takes {meanings}")

    def is_lenient(self, meaning: str) -> bool:
        return meaning in self.extras and meaning not in dict(self.chosen)

    @property
    def are_positions(self) -> bool:
        """Whether the user's choices can do without a header."""
        chosen = {meaning: names for meaning, names in self.chosen if names}
        are_numbers = all(re.fullmatch("[0-9, ]+", names) for names in chosen.values())
        return are_numbers and chosen.keys() >= set(self.required)

    def match(self, header: Sequence[str]) -> Layout:
        """The user's choices come first, then the format's, then the usual names."""
        fits = (f for f in self.formats if all(any(_find(names, header)) for names in f.signs))
        form = next(fits, Format())
        own = {name: name for name in map(str.strip, header) if self._in_family(name)}
        stages = [
            self.chosen,
            form.columns.items(),
            [(m, f"{m},{names}") for m, names in self.names.items()],
            own.items(),
            self.last_resorts.items(),
            [(m, f"{m},{names}") for m, names in self.extras.items()],
        ]
        sources: list[Source] = []
        settled: set[str] = set()
        for number, stage in enumerate(stages):
            taken = {source.place for source in sources if not source.path}
            for meaning, names in [pair for pair in stage if pair[0] not in settled]:
                found = [f for f in _find(names, header) if f[2] not in taken]
                if number >= 2:  # Usual names are not fallbacks for each other.
                    found = [(0, *f[1:]) for f in found if not f[3]]
                    is_one = meaning in self.extras and meaning not in self.repeatable
                    found = found[:1] if is_one else sorted(found, key=lambda f: f[2])
                sources += [Source(meaning, *f) for f in found]
                if found or not names or number == 0:
                    settled.add(meaning)
        used = {source.place for source in sources}
        return Layout(form, sources, [n for p, n in enumerate(header) if n and p not in used])

    def lacking(self, header: Sequence[str]) -> list[str]:
        """The chosen names, or else the required meanings, that the header does not have."""
        absent = [repr(n) for _, n in self.chosen if n and not any(_find(n, header))]
        return absent or self.unmatched(header)

    def unmatched(self, header: Sequence[str]) -> list[str]:
        found = {source.meaning for source in self.match(header).sources}
        return [meaning for meaning in self.required if meaning not in found]

    def misspelt(self, header: Sequence[str]) -> list[str]:
        """The chosen fallbacks that the header does not have."""
        lists = [n for _, n in self.chosen if n and plain(n) not in map(plain, header)]
        return [n for names in lists for n in names.split(",") if not any(_find(n, header))]

    def knows(self, name: str) -> bool:
        lists = [*self.names.items(), *self.last_resorts.items(), *self.extras.items()]
        return any(any(_find(f"{meaning},{names}", [name])) for meaning, names in lists)

    def check_clear(self, layout: Layout) -> None:
        first: dict[tuple[str, int], Source] = {}
        for source in layout.sources:
            other = first.setdefault(source[:2], source)
            is_many = source.meaning in self.repeatable or ANY_NUMBER in source.name
            if other != source and not is_many:
                raise ValueError(
                    f"has two columns for {source.meaning}, {other.name!r} and {source.name!r}; "
                    f"choose with --column {source.meaning}=NAME"
                )
        for meanings, pattern in self.suspects.items():
            for name in self._candidates(layout, meanings, pattern):
                raise ValueError(
                    f"may have its {meanings[0]} in {name!r}; pass --column {meanings[0]}=NAME "
                    f"with that name, or --column {meanings[0]}= if it has none"
                )

    def questions(self, layout: Layout) -> list[str]:
        """About unused columns that look as if they would change the result."""
        return [
            f"Is {name!r} the {meaning}? It is not used without --column '{meaning}={name}'."
            for meaning, pattern in self.doubts.items()
            for name in self._candidates(layout, [meaning], pattern)[:3]
            if meaning not in layout.format.columns
        ]

    def _candidates(self, layout: Layout, meanings: Sequence[str], pattern: str) -> list[str]:
        settled = {source.meaning for source in layout.sources} | dict(self.chosen).keys()
        if settled & set(meanings):
            return []
        return [name for name in layout.unused if re.search(pattern, name, re.I)]

    def _in_family(self, name: str) -> bool:
        family, _, suffix = name.partition(".")
        return family in self.families and bool(suffix)


@lru_cache(4096)
def plain(name: str) -> str:
    """The same in any letter case, with or without spaces, hyphens and underscores."""
    return _DECORATION.sub("", name.lower())


def _find(names: str, header: Sequence[str]) -> Iterator[tuple[int, str, int, tuple[str, ...]]]:
    """The rank, name, place and path of each name, position or path that the header has."""
    plains = [plain(name) for name in header]
    listed = [names] if plain(names) in plains else names.split(",")
    for rank, name in enumerate({plain(n): n.strip() for n in listed if n.strip()}.values()):
        column, *path = name.split(".")
        if name.isdecimal() and 0 < int(name) <= len(header):
            yield rank, header[int(name) - 1], int(name) - 1, ()
        elif plain(name) in plains:
            yield from ((rank, header[p], p, ()) for p, n in enumerate(plains) if n == plain(name))
        elif ANY_NUMBER in column:
            numbered = (re.sub("[0-9]+", ANY_NUMBER, own) for own in plains)
            yield from (
                (rank, name, p, tuple(path)) for p, n in enumerate(numbered) if n == plain(column)
            )
        elif path and plain(column) in plains:
            yield rank, name, plains.index(plain(column)), tuple(path)
