"""Publishing and following models: the files, and the head in Redis that names the current ones."""

from dataclasses import dataclass, replace

from ..ranking.arrays import Tensors
from ..ranking.model import Delta, Model
from .connection import Connection
from .files import ModelFiles

LEASE_SECONDS = 15


class LeaseHeldError(Exception):
    """Another trainer is at work on this store."""


@dataclass(frozen=True)
class Head:
    """Files are named by model version. 0 means that there is none."""

    version: int = 0  # Every version after the snapshot's is a delta.
    snapshot: int = 0
    checkpoint: int = 0
    index: int = 0
    training_state: str = "stopped"
    training_error: str = ""
    training_device: str = ""
    training_gpu_problem: str = ""
    index_gpu_problem: str = ""
    live_scored: int = 0
    live_ndcg: float = 0.0
    trending_ndcg: float = 0.0


class Models:
    def __init__(self, connection: Connection, url: str) -> None:
        # Rows are item numbers, which mean nothing to another store.
        self.files = ModelFiles(f"{url.rstrip('/')}/{connection.identity}")
        self._connection = connection
        self._as_trainer = connection.script("as_trainer.lua")
        self._lease_key = connection.key("model", "lease")
        self._head_key = connection.key("model", "head")

    def head(self) -> Head:
        pipeline = self._connection.pipeline()
        stored, leased = pipeline.hgetall(self._head_key).exists(self._lease_key).execute()
        values = {
            name: type(default)(stored[name.encode()].decode())
            for name, default in vars(Head()).items()
            if name.encode() in stored
        }
        head = Head(**values)
        if leased or head.training_state == "failed":
            return head
        return replace(head, training_state="stopped")

    def advance(self, model: Model | None, head: Head) -> Model | None:
        """The model one file nearer to the head, or None if it is there already."""
        version = model.version if model else 0
        if version < head.snapshot:
            return Model(Delta.from_tensors(self.files.read("snapshot", head.snapshot)))
        if version < head.version:
            return Model(Delta.from_tensors(self.files.read("delta", version + 1)), model)
        return None

    def update_head(self, trainer: str, **fields: float | str) -> None:
        """Renew the trainer's lease, and set these fields of the head."""
        arguments = [trainer, LEASE_SECONDS * 1000, *(x for pair in fields.items() for x in pair)]
        if not self._as_trainer([self._lease_key, self._head_key], arguments):
            raise LeaseHeldError("another trainer holds the lease")

    def release(self, trainer: str) -> None:
        self._as_trainer([self._lease_key, self._head_key], [trainer, 1])  # Lapses in 1 ms.

    def publish_delta(self, trainer: str, delta: Delta) -> int:
        size = self.files.write("delta", delta.version, delta.to_tensors())
        self.update_head(trainer, version=delta.version)
        return size

    def publish_snapshot(self, trainer: str, snapshot: Delta) -> int:
        previous = self.head().snapshot  # Its files stay, for followers that are reading them.
        size = self.files.write("snapshot", snapshot.version, snapshot.to_tensors())
        self.update_head(trainer, version=snapshot.version, snapshot=snapshot.version)
        self.files.remove_before("snapshot", previous)
        self.files.remove_before("delta", previous)
        return size

    def publish_checkpoint(self, trainer: str, version: int, checkpoint: Tensors) -> None:
        self.files.write("checkpoint", version, checkpoint)
        self.update_head(trainer, checkpoint=version)
        self.files.remove_before("checkpoint", version)

    def publish_index(self, version: int, index: Tensors) -> None:
        previous = self.head().index
        self.files.write("index", version, index)
        self._connection.redis.hset(self._head_key, "index", version)
        self.files.remove_before("index", min(previous, version))

    def report_index_gpu(self, problem: str) -> None:
        self._connection.redis.hset(self._head_key, "index_gpu_problem", problem)
