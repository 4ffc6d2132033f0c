"""A backup: gzipped JSON Lines, made and sent through the API, so it suits any Redis."""

import gzip
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import orjson

from ..client import Client, Event, EventColumns, Item
from ..client.replies import Alias
from ..runtime.reporting import UserError
from . import overlap
from .exporting import in_parts, new_file

FORMAT_VERSION = 2

_NO_CONTENT: dict[str, Any] = {"description": "", "embedding": ()}

Line = tuple[str, Any]  # A kind, and the fields of the client's class for it.


def write(client: Client, path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    with new_file(path) as partial, gzip.open(partial, "wb", compresslevel=1) as file:
        for line in _contents(client):
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            _count(line, counts)
    return counts


def restore(client: Client, path: Path, may_merge: bool) -> Counter[str]:
    """The whole file is read once before anything is sent."""
    counts: Counter[str] = Counter()
    for line in _lines(path):
        _count(line, counts)
    status = client.status()
    if (status.events or status.items or client.list_scenarios()) and not may_merge:
        raise UserError(
            "The server is not empty. With --merge the backup's items replace its own, events "
            "that were deleted since come back, and its scenarios stay as they are. Use that to "
            "finish an interrupted restore, too."
        )
    is_kept = False
    for kind, lines in groupby(_lines(path), key=lambda line: line[0]):
        entries = (fields for _, fields in lines)
        if kind == "item":
            items = (Item(**_NO_CONTENT | fields) for fields in entries)
            client.restore(items=(part for item in items for part in in_parts(item)))
        elif kind == "events":
            pages = ((EventColumns(**fields), None) for fields in entries)
            deque(overlap.sent(pages, lambda page: client.restore(columns=[page])), maxlen=0)
        elif kind == "event":  # Format 1 has a line for each.
            client.restore(events=(Event(**fields) for fields in entries))
        elif kind == "alias":
            client.restore(aliases=(Alias(**fields) for fields in entries))
        elif kind == "feed":
            client.end_feed()
        elif kind == "scenario":
            client.restore(scenarios=entries)
        elif kind == "report":
            for report in entries:
                is_kept = _has_experiment(client, report)
                client.restore(reports=[report] * is_kept)
        elif kind == "participant" and is_kept:  # They follow their experiment's report.
            client.restore(participants=entries)
    return counts


def summary(counts: Counter[str]) -> str:
    text = "{item:,} items, {event:,} events and {alias:,} merged visitors"
    return (text + ", with {scenario:,} scenarios" * bool(counts["scenario"])).format_map(counts)


def _count(line: Line, counts: Counter[str]) -> None:
    kind, fields = line
    counts.update({"event": len(fields["user_ids"])} if kind == "events" else [kind])


def _has_experiment(client: Client, report: dict[str, Any]) -> bool:
    """A scenario that the server had already may have the same name and other experiments."""
    own = next(own for own in client.list_scenarios() if own.name == report["name"])
    started = [experiment.started_at for experiment in own.experiments]
    return not report["experiment"] or report["experiment"]["started_at"] in started


def _contents(client: Client) -> Iterator[Line]:
    """Holds every write that was acknowledged before it began, and perhaps some later ones."""
    yield "tiderank-backup", {"format": FORMAT_VERSION}
    lengths = set()
    for item in client.list_items():
        lengths.add(len(item.embedding or ()))
        yield "item", {n: own for n, own in vars(item).items() if n not in _NO_CONTENT or own}
    if len(lengths - {0}) > 1:  # No server would take such a backup.
        raise UserError("The embeddings changed their length during the backup. Take it again.")
    if client.status().has_feed:
        yield "feed", {}
    yield from (("events", page.filled()) for page in overlap.read_ahead(client.list_columns()))
    yield from (("alias", vars(alias)) for alias in client.list_aliases())
    for scenario in client.list_scenarios():
        yield "scenario", asdict(scenario)
        for number in [experiment.number for experiment in scenario.experiments] or [0]:
            yield "report", asdict(report := client.get_report(scenario.name, number))
            participants = () if report.final else client.list_participants(scenario.name, number)
            yield from (("participant", vars(own)) for own in participants)


def _lines(path: Path) -> Iterator[Line]:
    try:
        with gzip.open(path) as file:
            name, header = orjson.loads(file.readline(1000))
            if name != "tiderank-backup":
                raise ValueError("it has no header")
            if header["format"] > FORMAT_VERSION:
                raise UserError(f"{path} has format {header['format']}. Upgrade Tiderank.")
            for kind, fields in map(orjson.loads, file):
                if kind == "item" and header["format"] == 1:
                    fields["events_only"] = True  # Format 1 shows an upsert only by attributes.
                yield kind, fields
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UserError(f"{path} is not a whole backup: {error}") from error
