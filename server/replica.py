"""A worker's copy of the catalogue, the model and the index, and how it stays current."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ..core.catalogue import Catalogue
from ..core.user_history import Seen, UserHistory
from ..index.checks import gpu_for_searching
from ..index.fast_scan import read_index
from ..index.search import Index
from ..ranking.model import Model, UnsoundModelError
from ..ranking.pipeline import Sources
from ..ranking.retrieve import SCANNED_UP_TO, Search
from ..store.connection import StoreError, StoreTimeoutError
from ..store.files import FilesUnavailableError, UnreadableFileError
from ..store.items import ItemChange, Stamp
from ..store.models import Manifest
from ..store.store import Store
from . import metrics

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_ASK_AGAIN_SECONDS = 30.0
_INDEX_WAIT_SECONDS_PER_ITEM = 2e-4  # Several times what a build takes.

EventsOnly = Literal["auto", "listed", "hidden"]

log = logging.getLogger(__name__)


class Replica:
    """Requests take `model` and `search` as they find them. Both are swapped in by assignment."""

    def __init__(self, store: Store, search_device: str, events_only: EventsOnly = "auto") -> None:
        self.catalogue = Catalogue()
        self.catalogue_version = 0
        self.model: Model | None = None
        self.index: Index | None = None
        self.search: Search | None = None  # The index, or its copy on a GPU.
        self._gpu, self.gpu_problem = gpu_for_searching(search_device)
        self.has_feed = False
        self._store = store
        self._events_only = events_only
        self._catching_up = threading.Lock()
        self._last_complaint = ""
        self._is_store_silent = False
        self._unreadable_at = -_ASK_AGAIN_SECONDS
        self._waits_since: float | None = None

    def check_store(self) -> None:
        """Fail fast while the background refresh finds that Redis times out."""
        if self._is_store_silent:
            raise StoreTimeoutError("Redis does not answer")

    def catch_up(self) -> None:
        """Bring the catalogue and the scenarios up to the stored ones."""
        self._catch_up_to(self._store.items.stamp(self.catalogue_version))

    def _catch_up_to(self, stamp: Stamp) -> None:
        self._store.scenarios.follow(stamp.scenarios)
        version, self.has_feed = stamp.version, self.has_feed or stamp.has_feed
        is_auto = self._events_only == "auto"
        self.catalogue.hides_events_only = (
            self.has_feed if is_auto else self._events_only == "hidden"
        )
        if version <= self.catalogue_version:
            return
        with self._catching_up:
            reached = self.catalogue_version
            if version > reached:
                for reached, item in self._store.items.changes(self.catalogue_version):  # noqa: B007
                    self.catalogue.put(item)
            self.catalogue_version = reached  # Only now: a log read in part may leave holes.

    def user_histories(
        self, user_ids: Sequence[str], seen: Sequence[Sequence[Seen]], lacks_context: bool = False
    ) -> list[UserHistory]:
        """Also catches the catalogue up to the version that was read with the histories."""
        self.check_store()
        had = self.catalogue_version
        # Contexts take a second round trip, so they are read only for a model that knows some.
        with_context = lacks_context and bool(self.model and self.model.cooccurrence.tag_items.used)
        user_histories, stamp = self._store.user_histories.read(user_ids, seen, with_context)
        self._catch_up_to(self._store.items.stamp(had, stamp))
        return user_histories

    def sources(self) -> Sources:
        return Sources(self.catalogue, self.model, self.search)

    def item_numbers(self, item_ids: Sequence[str], now: float) -> list[int]:
        """The items' numbers. Those that are new join the catalogue, as added at that time."""
        numbers = self.catalogue.numbers
        with contextlib.suppress(KeyError):
            return [numbers[item_id] for item_id in item_ids]
        new = [item_id for item_id in dict.fromkeys(item_ids) if item_id not in numbers]
        self._store.items.upsert([ItemChange(item_id=item_id) for item_id in new], now=now)
        self.catch_up()
        return [numbers[item_id] for item_id in item_ids]

    def follow(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_SECONDS):
            if not self.refresh():
                stop.wait(_RETRY_SECONDS)

    def refresh(self) -> bool:
        """Load what has been published. On a failure, what is loaded stays in service."""
        try:
            self._store.connection.follow_failover()
            self.catch_up()
            manifest = self._store.models.manifest()
            self._is_store_silent = False
            self._load(manifest)
        except (StoreError, FilesUnavailableError, UnreadableFileError, UnsoundModelError) as error:
            self._is_store_silent = isinstance(error, StoreTimeoutError)
            metrics.REFRESH_FAILURES.inc()
            if str(error) != self._last_complaint:
                log.warning("Serving on with what is loaded: %s", error)
            self._last_complaint = str(error)
            return False
        self._last_complaint = ""
        return True

    def _load(self, manifest: Manifest) -> None:
        """The index comes first, so that a new generation never serves without its own."""
        if self._waits_for_index(manifest):
            return
        models, index = self._store.models, self.index
        try:
            if manifest.index != (index.version if index else 0):
                with self._asking_again(lambda: models.count("unreadable_indexes")):
                    index = read_index(models.files.read("index", manifest.index))
        finally:
            with self._asking_again(lambda: models.note(unreadable_snapshot=manifest.snapshot)):
                while newer := models.advance(self.model, manifest):
                    self.model = newer
                    if index is not self.index:
                        self.search = index
        if index and index is not self.index:
            self._serve(index)

    def _waits_for_index(self, manifest: Manifest) -> bool:
        """A new generation waits for its index to avoid full scans. The wait is bounded."""
        model, index = self.model, self.index
        is_indexed = model and index and index.generation == model.generation
        if not (
            model
            and is_indexed
            and model.row_count > SCANNED_UP_TO
            and manifest.index < manifest.generation
        ):
            self._waits_since = None
            return False
        self._waits_since = self._waits_since or time.monotonic()
        return time.monotonic() < self._waits_since + model.row_count * _INDEX_WAIT_SECONDS_PER_ITEM

    @contextlib.contextmanager
    def _asking_again(self, ask: Callable[[], None]) -> Iterator[None]:
        """Asks for a damaged file to be rewritten, which an idle trainer would never do."""
        try:
            yield
        except UnreadableFileError:
            if time.monotonic() > self._unreadable_at + _ASK_AGAIN_SECONDS:
                self._unreadable_at = time.monotonic()
                ask()
            raise

    def _serve(self, index: Index) -> None:
        self.index = self.search = index
        if self._gpu and self.model and self.model.generation == index.generation:
            try:
                rows = self.model.rows(index.items.members())
                self.search, self.gpu_problem = self._gpu.serve(index, rows), ""
            except RuntimeError as error:
                log.error("Searching on the CPU until the next index: %s", error)
                self.gpu_problem = str(error)[:300]
