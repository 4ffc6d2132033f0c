"""A backup: gzipped JSON Lines, made and sent through the API, so it suits any Redis."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from ..client import Client, Event, Item
from .exporting import new_file
from .output import UserError

FORMAT_VERSION = 1

Line = tuple[str, dict[str, Any]]


def write(client: Client, path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    with new_file(path) as partial, gzip.open(partial, "wt", compresslevel=3) as file:
        for kind, fields in _contents(client):
            file.write(json.dumps([kind, fields]) + "\n")
            counts[kind] += 1
    return counts


def restore(client: Client, path: Path, may_merge: bool) -> Counter[str]:
    """The whole file is read once before anything is sent."""
    counts = Counter(kind for kind, _ in _lines(path))
    status = client.status()
    if (status.events or status.items) and not may_merge:
        raise UserError(
            "The server is not empty. With --merge the backup's items replace its own, and events "
            "that were deleted since come back. Use that to finish an interrupted restore, too."
        )
    for kind, lines in groupby(_lines(path), key=lambda line: line[0]):
        entries, rejected = (fields for _, fields in lines), []
        if kind == "item":
            rejected = client.upsert_items(Item(**fields) for fields in entries).rejected
        elif kind == "event":
            rejected = client.record_events(Event(**fields) for fields in entries).rejected
        else:
            for fields in entries:
                client.merge_user(**fields)
        if rejected:
            raise UserError(
                f"The server refused {len(rejected):,} of the {kind}s: {rejected[0].reason}"
            )
    return counts


def summary(counts: Counter[str]) -> str:
    return "{item:,} items, {event:,} events and {alias:,} merged visitors".format_map(counts)


def _contents(client: Client) -> Iterator[Line]:
    """Holds every write that was acknowledged before it began, and perhaps some later ones."""
    yield "tiderank-backup", {"format": FORMAT_VERSION}
    yield from (("item", vars(item)) for item in client.list_items())
    merged_before = {alias.visitor_id for alias in client.list_aliases()}
    yield from (("event", vars(event)) for event in client.list_events())
    for alias in client.list_aliases():
        if alias.visitor_id not in merged_before:  # Its events may have moved behind the walk.
            yield from (("event", vars(event)) for event in reversed(client.history(alias.user_id)))
        yield "alias", vars(alias)


def _lines(path: Path) -> Iterator[Line]:
    try:
        with gzip.open(path, "rt") as file:
            name, header = json.loads(file.readline(1000))
            if name != "tiderank-backup":
                raise ValueError("it has no header")
            if header["format"] != FORMAT_VERSION:
                raise UserError(f"{path} has format {header['format']}. Upgrade Tiderank.")
            yield from map(json.loads, file)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UserError(f"{path} is not a whole backup: {error}") from error
