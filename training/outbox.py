"""Checks and writes what the trainer publishes, on a thread of its own so that training goes on."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from ..ranking.arrays import Tensors
from ..ranking.model import Model
from ..store.store import Store
from .live import Case, LiveQuality
from .publisher import Draft

_SNAPSHOT_AFTER_BYTES = 64 * 2**20  # Of deltas, all of which a starting server must read.


class Outbox:
    """Holds one model at a time. A failure is raised by the next call from the trainer."""

    def __init__(self, store: Store, trainer: str) -> None:
        self._store = store
        self._trainer = trainer
        self._thread = ThreadPoolExecutor(1, "outbox")
        self._sending: Future[None] | None = None
        self._served: Model | None = None
        self._live = LiveQuality()
        self._delta_bytes = self._snapshot_bytes = 0

    def is_empty(self) -> bool:
        if self._sending and self._sending.done():
            self.wait()
        return self._sending is None

    def wait(self) -> None:
        if self._sending:
            self._sending.result()
            self._sending = None

    def has_too_many_deltas(self) -> bool:
        return self._delta_bytes > max(_SNAPSHOT_AFTER_BYTES, self._snapshot_bytes)

    def send(
        self,
        draft: Draft,
        is_snapshot: bool,
        unlearned: Sequence[Case] = (),
        checkpoint: Callable[[], Tensors] | None = None,
    ) -> None:
        """`unlearned` are events that the model now in service has not met."""
        self.wait()
        self._sending = self._thread.submit(self._send, draft, is_snapshot, unlearned, checkpoint)

    def _send(
        self,
        draft: Draft,
        is_snapshot: bool,
        unlearned: Sequence[Case],
        checkpoint: Callable[[], Tensors] | None,
    ) -> None:
        models, delta = self._store.models, draft()
        if self._served and unlearned:
            scored, ndcg, trending = self._live.score(self._served, unlearned)
            models.update_head(
                self._trainer, live_scored=scored, live_ndcg=ndcg, trending_ndcg=trending
            )
        self._served = Model(delta, None if is_snapshot else self._served)  # Raises if unsound.
        if is_snapshot:
            self._snapshot_bytes, self._delta_bytes = (
                models.publish_snapshot(self._trainer, delta),
                0,
            )
        else:
            self._delta_bytes += models.publish_delta(self._trainer, delta)
        if checkpoint:
            models.publish_checkpoint(self._trainer, delta.version, checkpoint())
            self._store.streams.trim(delta.positions)
