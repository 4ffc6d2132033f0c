"""Publishing and following models: the files, and the head in Redis that names the current ones."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..core.arrays import Tensors
from ..ranking.model import Delta, Model
from .connection import Connection, Script
from .files import ModelFiles
from .nodes import pairs

LEASE_SECONDS = 15
_SPANS_SECONDS = (3600, 6 * 3600, 86_400)
_HEAD = Script("head.lua", flags="allow-oom")


class LeaseHeldError(Exception):
    """Another trainer is at work on this store, or has been."""


class Term(NamedTuple):
    """One trainer's time in office. Once there is a later one, it can change nothing."""

    number: int
    holder: str


class Checkpoint(NamedTuple):
    version: int
    written_at: float
    events: int


@dataclass(frozen=True)
class Head:
    """Files are named by model version. 0 means that there is none."""

    version: int = 0  # Every version after the snapshot's is a delta.
    snapshot: int = 0
    generation: int = 0  # The snapshot's. An index of that version or a later one goes with it.
    checkpoint: int = 0
    index: int = 0
    skipped: int = 0  # A version that a deposed trainer might yet write.
    unreadable_snapshot: int = 0  # A worker could not follow it, so the trainer writes another.
    unreadable_indexes: int = 0  # How often a worker could not read the index.

    held_at: int = 0  # The checkpoint that the operator has rolled back to.
    refits_ordered: int = 0
    refits_done: int = 0
    erasures: int = 0  # Rises with each deletion of events.
    erasures_purged: int = 0  # From the streams and the trainer's memory.
    erasures_rewritten: int = 0  # The sum of those two when Redis last rewrote its files.

    trainer: str = ""  # The holder of the lease.
    training_state: str = "stopped"
    training_error: str = ""
    last_refusal: str = ""
    training_device: str = ""
    training_gpu_problem: str = ""
    index_gpu_problem: str = ""
    live_scored: int = 0
    live_ndcg: float = 0.0
    trending_ndcg: float = 0.0


_DEFAULTS = vars(Head())


class Models:
    def __init__(self, connection: Connection, url: str, shared_folder: Path | None) -> None:
        # Rows are item numbers, which mean nothing to another store.
        self.files = ModelFiles(f"{url.rstrip('/')}/{connection.identity}", shared_folder)
        self._connection = connection
        self._keys = [connection.key("model", name) for name in ("head", "lease", "checkpoints")]

    def head(self) -> Head:
        commands = ("HMGET", self._keys[0], *_DEFAULTS), ("GET", self._keys[1])
        stored, holder = self._connection.execute(commands)
        values = {
            name: type(default)(value.decode())
            for (name, default), value in zip(_DEFAULTS.items(), stored, strict=True)
            if value is not None
        }
        head = Head(**values)
        if holder:
            return replace(head, trainer=holder.decode())
        return head if head.training_state == "failed" else replace(head, training_state="stopped")

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        stored = pairs(self._connection.call("HGETALL", self._keys[2]))
        return sorted(
            Checkpoint(int(version), *json.loads(facts)) for version, facts in stored.items()
        )

    def advance(self, model: Model | None, head: Head) -> Model | None:
        """The model one file nearer to the head, or None if it is there already."""
        version = model.version if model else 0
        if version < head.snapshot:
            snapshot = Delta.from_tensors(self.files.read("snapshot", head.snapshot))
            return Model(snapshot, shares=self.files.shared_folder is not None)
        if version < head.version:
            return Model(Delta.from_tensors(self.files.read("delta", version + 1)), model)
        return None

    def caught_up(self, model: Model | None) -> Model | None:
        head = self.head()
        while newer := self.advance(model, head):
            model = newer
        return model

    def note(self, **fields: float | str) -> None:
        """Set fields of the head that are not the trainer's own."""
        self._step("set", *_flat(fields))

    def count(self, field: str) -> None:
        self._step("raise", field)

    def acquire(self, holder: str) -> Term:
        if not (number := self._step("acquire", holder, LEASE_SECONDS * 1000)):
            raise LeaseHeldError("another trainer holds the lease")
        return Term(number, holder)

    def update_head(self, term: Term, **fields: float | str) -> None:
        """Renew the trainer's lease, and set these fields of the head."""
        self._in_office("as_trainer", term, *_flat(fields))

    def release(self, term: Term) -> None:
        self._step("as_trainer", *term, 1)  # Lapses in 1 ms.

    def publish_delta(self, term: Term, delta: Delta) -> int:
        size = self.files.write("delta", delta.version, delta.to_tensors())
        self.update_head(term, version=delta.version)
        return size

    def publish_snapshot(self, term: Term, snapshot: Delta) -> int:
        previous = self.head().snapshot  # Its files stay, for followers that are reading them.
        size = self.files.write("snapshot", version := snapshot.version, snapshot.to_tensors())
        self.update_head(term, version=version, snapshot=version, generation=snapshot.generation)
        self.files.remove_before("snapshot", previous)
        self.files.remove_before("delta", previous)
        return size

    def publish_checkpoint(self, term: Term, version: int, checkpoint: Tensors) -> None:
        now, earlier, head = time.time(), self.checkpoints(), self.head()
        # Those after the current one were damaged or rolled back, and are nothing to return to.
        kept = {
            head.held_at,
            *_worth_keeping([e for e in earlier if e.version <= head.checkpoint], now),
        }
        self.files.write("checkpoint", version, checkpoint)
        facts = json.dumps([now, int(checkpoint["positions"].sum())])
        dropped = [entry.version for entry in earlier if entry.version not in kept]
        self._in_office("add_checkpoint", term, version, facts, *dropped)
        self.files.remove_before("checkpoint", version, but=kept)

    def publish_index(self, version: int, index: Tensors) -> None:
        previous = self.head().index
        self.files.write("index", version, index)
        self._step("set_if_higher", "index", version)
        self.files.remove_before("index", min(previous, version))

    def _in_office(self, step: str, term: Term, *arguments: float | str) -> None:
        if not self._step(step, *term, LEASE_SECONDS * 1000, *arguments):
            raise LeaseHeldError("another trainer has taken over")

    def _step(self, *arguments: float | str) -> Any:
        return self._connection.call(*_HEAD(self._keys, arguments))


def _worth_keeping(checkpoints: list[Checkpoint], now: float) -> list[int]:
    """The last, the oldest within each span, and the newest from before them all."""
    kept = checkpoints[-1:]
    for seconds in _SPANS_SECONDS:
        kept += [entry for entry in checkpoints if entry.written_at > now - seconds][:1]
    kept += [entry for entry in checkpoints if entry.written_at <= now - _SPANS_SECONDS[-1]][-1:]
    return [entry.version for entry in kept]


def _flat(fields: dict[str, float | str]) -> list[float | str]:
    return [entry for pair in fields.items() for entry in pair]
