"""The stored scenarios, their totals, and the final reports of their experiments."""

import json
import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from ..experiments.experiment import Experiment, Variant, scenario_key
from .connection import Connection, Script
from .nodes import Command, pairs

TOTALS = "lists", "clicks", "purchases", "refunds", "revenue"

_KEYS = "state", "scenarios", "totals", "reports"
_CHANGE = Script("scenarios.lua", flags="allow-oom")


@dataclass(frozen=True, eq=False)
class Scenario:
    """One object stands for each stored version, so what is derived from it can be cached."""

    name: str
    definition: dict[str, Any]  # Its rules and variants, as the API's JSON.
    experiments: tuple[Experiment, ...] = ()  # Oldest first.

    @cached_property
    def key(self) -> str:
        return scenario_key(self.name)

    @cached_property
    def running(self) -> Experiment | None:
        return next((own for own in self.experiments if not own.ended_us), None)

    @cached_property
    def text(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


Known = Mapping[str, Scenario]


class Scenarios:
    def __init__(self, connection: Connection) -> None:
        self.known: Known = {}  # As last read.
        self.by_key: Known = {}
        self._version = ""
        self._connection = connection
        self._keys = [connection.key("catalogue", name) for name in _KEYS]
        self._writer_key = connection.key("catalogue", f"writer:{secrets.token_hex(8)}")
        self._reading = threading.RLock()

    def follow(self, version: str) -> None:
        """Makes `known` at least as new as a version that the caller has just read."""
        if version != self._version:
            with self._reading:
                if version != self._version:
                    self._read()

    def current(self) -> Known:
        self.follow((self._connection.call("HGET", self._keys[0], "scenarios") or b"").decode())
        return self.known

    def open_experiments(self) -> list[Experiment]:
        return [e for own in self.current().values() for e in own.experiments if not e.is_final]

    def change(
        self, name: str, changed: Callable[[Known], Scenario | None], *also: Command
    ) -> None:
        """Stores what `changed` makes of the current scenarios under this name. None deletes."""
        while True:
            with self._reading:
                known, version = self.current(), self._version
            old, new = known.get(name), changed(known)
            if new is old:
                return
            commands = [*_replacing(name, old, new), *also]
            if self._run("change", version, secrets.token_hex(8), commands):
                return

    def finalise(self, experiment: Experiment, report: str) -> None:
        def changed(known: Known) -> Scenario | None:
            old = known.get(experiment.scenario)
            if not old or all(own.key != key or own.is_final for own in old.experiments):
                return old  # If another worker was first, these sums may have been dropped already.
            marked = (replace(e, is_final=e.is_final or e.key == key) for e in old.experiments)
            return replace(old, experiments=tuple(marked))

        key = experiment.key
        self.change(experiment.scenario, changed, ("HSET", "reports", key, report))

    def final_report(self, experiment: Experiment) -> bytes | None:
        return self._connection.call("HGET", self._keys[3], experiment.key)

    def totals(self, name: str) -> dict[str, Any]:
        stored = self._connection.call("HMGET", self._keys[2], *(_field(name, t) for t in TOTALS))
        *counts, revenue = (float(amount or 0) for amount in stored)
        return dict(zip(TOTALS, [*map(round, counts), round(revenue, 6)], strict=True))

    def add_totals(self, batch: str, amounts: Mapping[tuple[str, str], float]) -> None:
        """By scenario and total. Sending the same batch again adds nothing."""
        rows = [(name, _field(name, total), f"{n:f}") for (name, total), n in amounts.items()]
        self._run("add", batch, rows)

    def restore_totals(self, name: str, totals: Mapping[str, float]) -> None:
        """Unless the stored ones are further on."""
        if totals["lists"] >= self.totals(name)["lists"]:
            fields = (part for t in TOTALS for part in (_field(name, t), f"{totals[t]:f}"))
            self._connection.call("HSET", self._keys[2], *fields)

    def _run(self, step: str, *arguments: Any) -> Any:
        keys = [*self._keys, self._writer_key]
        return self._connection.call(*_CHANGE(keys, [step, json.dumps(arguments)]))

    def _read(self) -> None:
        """The version is read first, so that a change in between is noticed the next time."""
        version, stored = self._connection.execute(
            [("HGET", self._keys[0], "scenarios"), ("HGETALL", self._keys[1])]
        )
        had = {own.text.encode(): own for own in self.known.values()}
        found = [had.get(text) or _parsed(text) for text in pairs(stored).values()]
        self.known, self.by_key = {own.name: own for own in found}, {own.key: own for own in found}
        self._version = (version or b"").decode()


def _replacing(name: str, old: Scenario | None, new: Scenario | None) -> list[Command]:
    had, has = ({e.key for e in own.experiments} if own else set[str]() for own in (old, new))
    commands: list[Command] = [("HDEL", "reports", key) for key in had - has]
    if new:
        return [*commands, ("HSET", "scenarios", name, new.text)]
    totals = (_field(name, total) for total in TOTALS)
    return [*commands, ("HDEL", "scenarios", name), ("HDEL", "totals", *totals)]


def _field(name: str, total: str) -> str:
    return f"{total}:{name}"


def _parsed(text: bytes) -> Scenario:
    fields = json.loads(text)
    experiments = (
        Experiment(**own | {"variants": tuple(Variant(*variant) for variant in own["variants"])})
        for own in fields["experiments"]
    )
    return Scenario(fields["name"], fields["definition"], tuple(experiments))
