"""What the trainer shares through Redis: the manifest, the operator's commands and its status."""

import json
import time
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..core.arrays import Tensors
from ..ranking.model import Delta, Model
from .connection import Connection, Script
from .files import ModelFiles
from .nodes import pairs

LEASE_SECONDS = 15
_KEYS = "head", "lease", "checkpoints", "fit", "outside_fit"
_SPANS_SECONDS = (3600, 6 * 3600, 86_400)
_CONTROL = Script("control.lua", flags="allow-oom")


class LeaseHeldError(Exception):
    """Another trainer holds the lease, or has held it since this one's term began."""


class Term(NamedTuple):
    """One holding of the lease. It is a fencing token: a later term blocks its writes."""

    number: int
    holder: str


class Checkpoint(NamedTuple):
    version: int
    written_at: float
    events: int


class Manifest(NamedTuple):
    """The current model files. Each is named by a model's version, and 0 means none."""

    version: int = 0  # Every version after the snapshot's is a delta.
    snapshot: int = 0
    generation: int = 0  # The snapshot's. Only an index of at least this version fits it.
    checkpoint: int = 0
    index: int = 0  # pyright: ignore[reportIncompatibleMethodOverride]
    skipped: int = 0  # A version that a trainer which lost its lease might yet write.
    unreadable_snapshot: int = 0  # A worker could not read it, so the trainer writes another.
    unreadable_indexes: int = 0  # How often a worker could not read the index.


class Commands(NamedTuple):
    """What the operator has asked for, and how much of it has been done."""

    held_at: int = 0  # The checkpoint that they have rolled back to.
    refits_ordered: int = 0
    refits_done: int = 0
    fit_offered: int = 0  # The file of the newest fit that ran outside the trainer.
    fit_adopted: int = 0
    erasures: int = 0  # Rises with each deletion of events.
    erasures_purged: int = 0  # How many of those have left the streams and the replay buffer.
    users_deleted: int = 0  # The same two for whole users.
    users_purged: int = 0
    erasures_rewritten: int = 0  # The sum of those four when Redis last rewrote its files.
    purges_while_held: int = 0  # They write no checkpoint, so they outdate any replay file.


class TrainingStatus(NamedTuple):
    training_state: str = "stopped"
    training_error: str = ""
    last_refusal: str = ""
    training_device: str = ""
    training_gpu_problem: str = ""
    index_gpu_problem: str = ""
    live_scored: int = 0
    live_ndcg: float = 0.0
    trending_ndcg: float = 0.0


class FitProgress(NamedTuple):
    stage: str = ""  # Empty if no fit is under way.
    share: float = 0  # Of that stage.
    seconds_left: float = 0  # 0 until it can be estimated.


Part = TypeVar("Part", Manifest, Commands, TrainingStatus)


class Models:
    def __init__(self, connection: Connection, url: str, shared_folder: Path | None) -> None:
        # The files hold item numbers, which mean nothing to another store.
        self.files = ModelFiles(f"{url.rstrip('/')}/{connection.identity}", shared_folder)
        self._connection = connection
        self._keys = [connection.key("model", name) for name in _KEYS]

    def manifest(self) -> Manifest:
        return self._read(Manifest)

    def commands(self) -> Commands:
        return self._read(Commands)

    def status(self) -> TrainingStatus:
        is_running, status = self.lease_holder(), self._read(TrainingStatus)
        is_current = is_running or status.training_state == "failed"
        return status if is_current else status._replace(training_state="stopped")

    def fit_progress(self, is_outside: bool) -> FitProgress:
        stored = self._connection.call("GET", self._keys[3 + is_outside])
        return FitProgress(*json.loads(stored or "[]"))

    def report_fit(self, is_outside: bool, progress: FitProgress) -> None:
        """It lapses as the lease does, so a fit that has died leaves no trace."""
        self._step("report_fit", int(is_outside), json.dumps(progress), LEASE_SECONDS * 1000)

    def offer_fit(self, checkpoint: Tensors) -> None:
        """Hand the result of an outside fit to the trainer."""
        self.files.write("fit", number := self._step("raise", "fits_written"), checkpoint)
        self._step("set_if_higher", "fit_offered", number)

    def lease_holder(self) -> str:
        return (self._connection.call("GET", self._keys[1]) or b"").decode()

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        stored = pairs(self._connection.call("HGETALL", self._keys[2]))
        return sorted(
            Checkpoint(int(version), *json.loads(facts)) for version, facts in stored.items()
        )

    def advance(self, model: Model | None, manifest: Manifest) -> Model | None:
        """Apply the next snapshot or delta. None if the model is already up to date."""
        version = model.version if model else 0
        if version < manifest.snapshot:
            snapshot = Delta.from_tensors(self.files.read("snapshot", manifest.snapshot))
            return Model(snapshot, shares=self.files.shared_folder is not None)
        if version < manifest.version:
            return Model(Delta.from_tensors(self.files.read("delta", version + 1)), model)
        return None

    def caught_up(self, model: Model | None) -> Model | None:
        manifest = self.manifest()
        while newer := self.advance(model, manifest):
            model = newer
        return model

    def note(self, **fields: float | str) -> None:
        """Set fields that need no lease."""
        self._step("set", *_flat(fields))

    def count(self, field: str) -> None:
        self._step("raise", field)

    def acquire(self, holder: str) -> Term:
        if not (number := self._step("acquire", holder, LEASE_SECONDS * 1000)):
            raise LeaseHeldError("another trainer holds the lease")
        return Term(number, holder)

    def update(self, term: Term, **fields: float | str) -> None:
        """Renew the trainer's lease, and set these fields."""
        self._as_trainer("as_trainer", term, *_flat(fields))

    def release(self, term: Term) -> None:
        self._step("as_trainer", *term, 1)  # Lapses in 1 ms.

    def publish_delta(self, term: Term, delta: Delta) -> int:
        size = self.files.write("delta", delta.version, delta.to_tensors())
        self.update(term, version=delta.version)
        return size

    def publish_snapshot(self, term: Term, snapshot: Delta) -> int:
        previous = self.manifest().snapshot  # Its files stay, as workers may be reading them.
        size = self.files.write("snapshot", version := snapshot.version, snapshot.to_tensors())
        self.update(term, version=version, snapshot=version, generation=snapshot.generation)
        self.files.remove_before("snapshot", previous)
        self.files.remove_before("delta", previous)
        return size

    def publish_checkpoint(self, term: Term, version: int, checkpoint: Tensors) -> None:
        now, earlier, manifest = time.time(), self.checkpoints(), self.manifest()
        # Checkpoints newer than the current one were damaged or rolled back, so they are dropped.
        kept = {
            self.commands().held_at,
            *_worth_keeping([e for e in earlier if e.version <= manifest.checkpoint], now),
        }
        self.files.write("checkpoint", version, checkpoint)
        facts = json.dumps([now, int(checkpoint["positions"].sum())])
        dropped = [entry.version for entry in earlier if entry.version not in kept]
        self._as_trainer("add_checkpoint", term, version, facts, *dropped)
        self.files.remove_before("checkpoint", version, but=kept)

    def publish_index(self, version: int, index: Tensors) -> None:
        previous = self.manifest().index
        self.files.write("index", version, index)
        self._step("set_if_higher", "index", version)
        self.files.remove_before("index", min(previous, version))

    def _read(self, part: type[Part]) -> Part:
        """All three parts share one hash, so that one script can check the lease and set any."""
        stored = self._connection.call("HMGET", self._keys[0], *part._fields)
        fields = zip(part(), stored, strict=True)
        return part._make(
            type(default)(own.decode()) if own else default for default, own in fields
        )

    def _as_trainer(self, step: str, term: Term, *arguments: float | str) -> None:
        if not self._step(step, *term, LEASE_SECONDS * 1000, *arguments):
            raise LeaseHeldError("another trainer has taken over")

    def _step(self, *arguments: float | str) -> Any:
        return self._connection.call(*_CONTROL(self._keys, arguments))


def _worth_keeping(checkpoints: list[Checkpoint], now: float) -> list[int]:
    """The last, the oldest within each span, and the newest from before them all."""
    kept = checkpoints[-1:]
    for seconds in _SPANS_SECONDS:
        kept += [entry for entry in checkpoints if entry.written_at > now - seconds][:1]
    kept += [entry for entry in checkpoints if entry.written_at <= now - _SPANS_SECONDS[-1]][-1:]
    return [entry.version for entry in kept]


def _flat(fields: dict[str, float | str]) -> list[float | str]:
    return [entry for pair in fields.items() for entry in pair]
