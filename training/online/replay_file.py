"""The events that the trainer held at its last checkpoint, so that a restart need not scan Redis.

It names users by token, so it stays on the trainer's own disk and out of the model files.
"""

import json
import logging
from pathlib import Path

import numpy as np

from ...core.arrays import part_of
from ...core.events import Events
from ...store.files import FilesUnavailableError, ModelFiles, UnreadableFileError
from ...store.store import Store
from ..data.past import EarlierTrend, Past

_ANY_VERSION = 10**12 - 1

log = logging.getLogger(__name__)


class ReplayFile:
    def __init__(self, folder: Path, store: Store) -> None:
        self._files = ModelFiles(str(folder / store.connection.identity))
        self._types = store.types
        self._models = store.models

    def write(self, version: int, past: Past) -> None:
        events, numbers = past.events, {(): 0}
        contexts = np.zeros(len(events), np.int32)
        rows = np.flatnonzero(events.contexts)
        contexts[rows] = [numbers.setdefault(own, len(numbers)) for own in events.contexts[rows]]
        tensors = {
            "users": events.users,
            "items": events.items.astype(np.int32),
            "times": events.times,
            "types": events.types.astype(np.int32),
            "contexts": contexts,
            "tags": np.frombuffer(json.dumps([*numbers]).encode(), np.uint8),
            "purges": np.array(self._models.commands().purges_while_held),
        }
        earlier = {f"earlier.{n}": np.asarray(own) for n, own in past.earlier._asdict().items()}
        pairs = {f"pairs.{name}": own for name, own in (past.pairs or {}).items()}
        try:
            self._files.write("replay", version, tensors | earlier | pairs)
        except OSError as error:
            log.warning("A restart will read the histories, for want of a replay file: %s", error)

    def read(self, version: int) -> Past | None:
        try:
            saved = self._files.read("replay", version)
        except (UnreadableFileError, FilesUnavailableError):
            return None
        if saved["purges"] != self._models.commands().purges_while_held:
            return None
        tags = np.fromiter(map(tuple, json.loads(saved["tags"].tobytes())), object)
        types = saved["types"].astype(np.uint32)
        weights = self._types.covering(types).weights[types]
        columns = saved["users"], saved["items"].astype(np.int64), saved["times"], weights, types
        items, levels, clock, count = (saved[f"earlier.{name}"] for name in EarlierTrend._fields)
        earlier = EarlierTrend(items.copy(), levels.copy(), float(clock), int(count))
        return Past(Events(*columns, tags[saved["contexts"]]), earlier, part_of(saved, "pairs"))

    def clear(self, but: int = 0) -> None:
        self._files.remove_before("replay", _ANY_VERSION, [but])
