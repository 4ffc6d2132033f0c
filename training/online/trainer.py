"""The background trainer: it gathers the facts, and carries out the action that they call for."""

import gc
import logging
import sys
import threading
import time
from collections import defaultdict
from dataclasses import replace

import torch

from ...core.arrays import Ints
from ...core.events import Events
from ...ranking.model import UnsoundModelError
from ...store.files import UnreadableFileError
from ...store.models import Commands
from ...store.store import Store
from ..backend import CPU
from ..checks import choose_backend
from ..data.past import Past
from ..learner import IncompatibleCheckpointError
from ..settings import TrainingSettings
from . import metrics
from .actions import Action, Facts, State, next_action
from .building import Builders
from .lease import Lease
from .publisher import Publisher, patiently
from .reading import Update
from .refits import Lull, Refits
from .replay_file import ReplayFile
from .successor import FITS, Successors

_POLL_SECONDS = 0.25  # At 0.1, an idle server would use 2% of a core.
_ROUND_SECONDS = 0.4  # Under steady traffic, a delta is published at most this often.
BEHIND_ROUND_SECONDS = 2  # And this often while it is behind, since publishing slows learning.
_FAR_BEHIND_EVENTS = 50_000
# A step gives up the GIL hundreds of times. By default it might wait 5 ms each time for a fit.
_SWITCH_SECONDS = 2e-4

log = logging.getLogger(__name__)


class Trainer:
    """`purge_seconds` is the least time between two purges of deleted events, or of users."""

    def __init__(
        self,
        store: Store,
        settings: TrainingSettings,
        lease: Lease,
        stop: threading.Event,
        replay: ReplayFile,
        purge_seconds: float = 0,
    ) -> None:
        self._store = store
        self._checkpoint_seconds = settings.checkpoint_seconds
        self._lease = lease
        self._stop = stop
        self._replay = replay
        self._purge_seconds = purge_seconds
        backend, problems = choose_backend(settings)
        self._builders = Builders(store, settings, backend)
        self._report_backend("; ".join(f"{path} kernels: {p}" for path, p in problems.items() if p))
        self._publisher = Publisher(store, lease.term, replay)
        self._generation, self._successors = self._builders.empty(), Successors()
        self._state, self._holding = State.STARTING, 0
        self._lull: Lull | None = None
        self._next_purge_at: dict[Action, float] = defaultdict(float)
        self._pause_seconds = 0.0

    def run(self) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            while not self._stop.is_set():
                started = time.monotonic()
                self.step()
                self._stop.wait(started + self._pause_seconds - time.monotonic())
        finally:
            self._successors.cancel()
        if self._generation.needs_checkpoint:
            self._generation.publish(self._publisher, with_checkpoint=True)
        self._publisher.wait()

    def step(self) -> bool:
        """Do the next piece of work. False if there was none, and all has been published."""
        self._pause_seconds = 0
        try:
            heads, commands = self._store.streams.heads(), self._store.models.commands()
            self._successors.follow(heads)
            self._successors.free_cancelled()
            action = next_action(self._state, self._facts(heads, commands))
            self._carry_out(action, heads, commands)
            return action is not Action.REST
        except UnsoundModelError as error:
            self._recover_from(error)
        except torch.OutOfMemoryError:
            if self._builders.backend == CPU:
                raise
            log.error("The GPU is out of memory, so training goes on on the CPU.")
            self._builders, self._state = replace(self._builders, backend=CPU), State.STARTING
            self._report_backend("the GPU ran out of memory")
        return True

    def _facts(self, heads: Ints, commands: Commands) -> Facts:
        generation, models, now = self._generation, self._store.models, time.monotonic()
        is_publishing = not self._publisher.is_empty()  # First, so that the manifest is current.
        manifest = models.manifest()
        is_unreadable = manifest.unreadable_snapshot == manifest.snapshot
        return Facts(
            commands=commands._replace(**self._successors.promised()),
            holding=self._holding,
            under_way=self._successors.keys(),
            is_successor_ready=self._successors.ready() is not None,
            may_reload=now > self._next_purge_at[Action.RELOAD],
            may_forget=now > self._next_purge_at[Action.FORGET] and generation.may_checkpoint,
            is_publishing=is_publishing,
            is_snapshot_unreadable=is_unreadable and bool(generation.positions.any()),
            is_fit_due=generation.refits.is_due,
            is_importing=generation.refits.is_due and self._is_importing(heads),
            is_fit_outside=bool(models.fit_progress(is_outside=True).stage),
            has_gap=generation.skipped_from is not None,
            is_oversized=generation.is_oversized(),
            is_far_behind=(heads - generation.positions).sum() > _FAR_BEHIND_EVENTS,
            has_news=generation.has_news(heads),
            is_checkpoint_due=self._is_checkpoint_due(),
            has_unpublished=bool(generation.unpublished),
        )

    def _carry_out(self, action: Action, heads: Ints, commands: Commands) -> None:
        match action:
            case Action.RESTORE:
                self._resume(commands.held_at)
            case Action.REPUBLISH:
                self._generation.publish(self._publisher, whole=True, compared=False)
            case Action.PURGE_HELD:
                self._purge_held(commands)
            case Action.RELEASE:  # The streams may hold what was deleted during the hold.
                self._state, self._holding = State.TRAINING, 0
                self._generation.skip_to(heads)
            case Action.ADOPT | Action.FIT | Action.RELOAD | Action.SHRINK:
                self._start_successor(action, commands)
            case Action.SWAP:
                self._swap()
            case Action.CANCEL_FIT:
                self._successors.cancel(Action.FIT)
            case Action.FORGET:
                self._forget(commands)
            case Action.LEARN:
                self._learn(heads)
            case Action.CHECKPOINT | Action.PUBLISH:
                self._publish()
            case Action.WAIT | Action.REST:
                self._pause_seconds = _POLL_SECONDS
                metrics.EVENTS_PER_SECOND.set(0)
        self._report_state(action)

    def _report_state(self, action: Action) -> None:
        if self._state is not State.TRAINING:
            if action is Action.REST:
                self._lease.report("held")
        elif self._generation.refits.is_due or self._successors.is_fitting():
            self._lease.report("fitting")
        else:
            self._lease.report("idle" if action is Action.REST else "learning")

    def _learn(self, heads: Ints) -> None:
        generation, started = self._generation, time.monotonic()
        count = generation.learn_from_streams(heads)
        metrics.EVENTS_PER_SECOND.set(count / (time.monotonic() - started))
        is_behind = bool((heads > generation.positions).any())
        self._pause_seconds = 0 if is_behind else _ROUND_SECONDS
        is_early = is_behind and time.monotonic() < generation.published_at + BEHIND_ROUND_SECONDS
        if self._publisher.is_empty() and not is_early:  # Steady traffic never leaves it idle.
            self._publish()

    def _is_checkpoint_due(self) -> bool:
        age = time.monotonic() - self._generation.saved_at
        return self._generation.needs_checkpoint and age > self._checkpoint_seconds

    def _is_importing(self, heads: Ints) -> bool:
        writes = int(heads.sum()) + self._store.items.version(0)
        self._lull = self._lull or Lull(writes)
        return not self._lull.has_come(writes)

    def _publish(self) -> None:
        if self._is_checkpoint_due():  # Its snapshot has the small changes that deltas left out.
            self._generation.publish(self._publisher, whole=True, with_checkpoint=True)
        elif self._generation.unpublished:
            self._generation.publish(self._publisher)

    def _start_successor(self, action: Action, commands: Commands) -> None:
        self._publisher.wait()
        builders, present, orders = self._builders, self._generation, commands.refits_ordered
        done = {"erasures_purged": commands.erasures}
        if action in FITS:
            done |= {"refits_done": orders, "fit_adopted": commands.fit_offered}
        if action is Action.ADOPT:
            successor = builders.start_adoption(present, commands.fit_offered)
        elif action is Action.FIT:
            successor = builders.start_fit(present, is_ordered=orders > commands.refits_done)
        elif action is Action.RELOAD:
            successor = builders.start_reload(present)
            self._next_purge_at[action] = time.monotonic() + self._purge_seconds
        else:
            successor, done = builders.start_shrinking(present), {}
        self._successors.add(action, successor, done)

    def _swap(self) -> None:
        self._publisher.wait()
        action = self._successors.ready()
        assert action, "one is ready"
        successor, done = self._successors[action]
        refits = self._generation.refits
        try:
            generation = successor.result()
            generation.refits.is_due |= refits.is_due and action not in FITS
            generation.publish(self._publisher, True, generation.may_checkpoint, refits.fitted > 0)
            self._publisher.wait()
        except (UnsoundModelError, UnreadableFileError, IncompatibleCheckpointError) as error:
            if action not in FITS:
                raise
            self._refuse_model(error)
            self._successors.cancel(action)
            self._generation.refits = Refits(fitted=refits.known)
            self._generation.publish(self._publisher, whole=True, compared=False)
            self._end_fit(done["refits_done"], done["fit_adopted"])
            return
        self._report(**done)
        if action in FITS:
            self._end_fit(done["refits_done"], done["fit_adopted"], last_refusal="")
            metrics.FITS.inc()
        self._successors.swapped_in(action)
        self._generation = generation
        gc.collect()  # A learner has reference cycles, and the old one's memory is needed now.

    def _end_fit(self, orders: int, offered: int, **fields: str) -> None:
        self._report(refits_done=orders, fit_adopted=offered, **fields)
        self._store.models.files.remove_before("fit", offered + 1)
        self._lull = None

    def _forget(self, commands: Commands) -> None:
        """The tokens are read first, so that all their events lie before the heads."""
        self._next_purge_at[Action.FORGET] = time.monotonic() + self._purge_seconds
        generation, tokens = self._generation, self._store.deletions.deleted_tokens()
        self._successors.follow(heads := self._store.streams.heads())
        while (heads > generation.positions).any():
            self._learn(heads)
        self._publisher.wait()
        generation.apply(update := Update(Past(Events.none()), heads, forgotten=tokens))
        self._successors.pass_on(update)
        if generation.may_checkpoint and generation.skipped_from is None:
            generation.publish(self._publisher, whole=True, with_checkpoint=True)
            self._report(users_purged=commands.users_deleted)
            self._store.deletions.drop_tokens(tokens)

    def _purge_held(self, commands: Commands) -> None:
        for action in (Action.RELOAD, Action.FORGET):
            self._next_purge_at[action] = time.monotonic() + self._purge_seconds
        tokens, heads = self._store.deletions.deleted_tokens(), self._store.streams.heads()
        self._store.models.count("purges_while_held")
        self._resume(commands.held_at)
        self._store.streams.trim(heads)
        self._report(erasures_purged=commands.erasures, users_purged=commands.users_deleted)
        self._store.deletions.drop_tokens(tokens)

    def _resume(self, held_at: int) -> None:
        self._lease.report("starting")
        if held_at:
            self._publisher.wait()
            self._replay.clear()  # No checkpoint will renew it, and it may hold deleted users.
            if self._successors.is_fitting():  # Or `resume` would start it again.
                done = self._successors.promised()
                self._end_fit(done["refits_done"], done["fit_adopted"])
        wanted = held_at or self._store.models.manifest().checkpoint
        if version := self._restore(wanted, or_older=not held_at):
            self._generation.publish(self._publisher, whole=True, compared=False)
            self._report(checkpoint=version)
            log.info("Resumed from checkpoint %d on %s.", version, self._builders.backend)
        elif held_at:
            self._refuse(f"model {held_at} is damaged or has other dimensions, so it is not held")
            self._store.models.note(held_at=self._holding if self._holding != held_at else 0)
            self._state = State.STARTING
            return
        else:
            self._replay.clear()
            self._generation = self._builders.untrained()
            # What was written before the trainer started is no news, so nothing else publishes it.
            has_read = self._generation.positions.any() or self._generation.catalogue_version
            if has_read and not self._store.models.manifest().checkpoint:
                self._generation.publish(self._publisher, whole=True)
        self._state, self._holding = State.HELD if held_at else State.TRAINING, held_at

    def _recover_from(self, error: UnsoundModelError) -> None:
        """Go back to a checkpoint, and skip the events since, which might break it again."""
        self._refuse_model(error)
        refits, heads = self._generation.refits, self._store.streams.heads()
        if not self._restore(self._store.models.manifest().checkpoint, True, positions=heads):
            raise error
        self._generation.refits = refits
        self._generation.publish(self._publisher, whole=True, with_checkpoint=True, compared=False)
        self._publisher.wait()

    def _restore(self, version: int, or_older: bool, positions: Ints | None = None) -> int:
        """Returns the version of the checkpoint that could be read, or 0.

        With later positions, the events up to them fill the replay buffer, untrained.
        """
        self._successors.cancel()
        self._generation, self._lull = self._builders.empty(), None
        gc.collect()
        kept = [entry.version for entry in reversed(self._store.models.checkpoints())]
        for candidate in (v for v in kept if v == version or (or_older and v < version)):
            try:
                read = self._store.models.files.read
                generation = self._builders.empty(patiently(read, "checkpoint", candidate))
            except (UnreadableFileError, IncompatibleCheckpointError) as error:
                log.warning("Passing over a checkpoint: %s.", error)
                continue
            cut = generation.positions = generation.positions if positions is None else positions
            saved = self._replay.read(candidate) if positions is None else None
            self._replay.clear(but=candidate)
            generation.remember(saved or self._builders.scan(cut, cut))
            self._generation = generation
            return candidate
        return 0

    def _report(self, **fields: float | str) -> None:
        """Only once all that is being published has been written."""
        self._publisher.wait()
        self._store.models.update(self._lease.term, **fields)

    def _refuse_model(self, error: Exception) -> None:
        metrics.REFUSED_MODELS.inc()
        self._refuse(f"{error}, so the old one goes on")

    def _refuse(self, why: str) -> None:
        log.error("Not published: %s.", why)
        now = time.strftime("%F %T UTC", time.gmtime())
        self._store.models.update(self._lease.term, last_refusal=f"{now}: {why}")

    def _report_backend(self, problem: str) -> None:
        device = str(self._builders.backend)
        self._store.models.update(
            self._lease.term, training_device=device, training_gpu_problem=problem
        )
