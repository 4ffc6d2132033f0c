"""The trainer's state machine: what it does next, as a pure function of what it knows."""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from ...store.models import Commands


class State(Enum):
    STARTING = auto()  # It has no model yet.
    TRAINING = auto()
    HELD = auto()  # Rolled back to a checkpoint, with training paused.


class Action(Enum):
    RESTORE = auto()  # Load the checkpoint that is held, or else the newest.
    REPUBLISH = auto()  # Write a snapshot in place of one that workers cannot read.
    PURGE_HELD = auto()  # Drop deleted events, and stay on the held model.
    RELEASE = auto()  # Learn on from the held model.
    # These four start a successor, which is built beside the present generation.
    ADOPT = auto()  # With the model that an outside fit has left.
    FIT = auto()  # With a new model.
    RELOAD = auto()  # With the same model and the stored events, so without the deleted ones.
    SHRINK = auto()  # With the same model, and without the oldest events and the retired items.
    SWAP = auto()  # Serve a successor that is ready.
    CANCEL_FIT = auto()
    FORGET = auto()  # Drop the events of deleted users.
    LEARN = auto()  # Train on new events from the streams.
    CHECKPOINT = auto()
    PUBLISH = auto()  # Write a delta.
    WAIT = auto()  # For another thread, or for an import to end.
    REST = auto()


class Facts(NamedTuple):
    commands: Commands  # A command counts as done once a successor has set out to do it.
    holding: int = 0  # The checkpoint that the trainer has loaded for a rollback.
    under_way: Collection[Action] = ()
    is_successor_ready: bool = False
    may_reload: bool = True  # The last purge of each kind was long enough ago.
    may_forget: bool = True
    is_publishing: bool = False
    is_snapshot_unreadable: bool = False
    is_fit_due: bool = False
    is_importing: bool = False
    is_fit_outside: bool = False
    has_gap: bool = False  # It has skipped events that only the histories have.
    is_oversized: bool = False
    is_far_behind: bool = False
    has_news: bool = False  # Events or item changes that it has not read.
    is_checkpoint_due: bool = False
    has_unpublished: bool = False


def next_action(state: State, facts: Facts) -> Action:
    commands = facts.commands
    must_reload = facts.may_reload and commands.erasures > commands.erasures_purged
    must_forget = facts.may_forget and commands.users_deleted > commands.users_purged
    if state is State.STARTING or commands.held_at not in (0, facts.holding):
        return Action.RESTORE
    if facts.is_snapshot_unreadable and not facts.is_publishing:
        return Action.REPUBLISH
    if state is State.HELD:
        if not commands.held_at:
            return Action.RELEASE
        if must_reload or must_forget:
            return Action.PURGE_HELD
        return Action.WAIT if facts.is_publishing else Action.REST
    if action := _on_successors(facts, must_reload):
        return action
    if must_forget and not (facts.has_gap or facts.is_far_behind):
        return Action.FORGET
    if facts.has_news:
        return Action.LEARN
    if facts.is_publishing:
        return Action.WAIT
    if facts.is_checkpoint_due:
        return Action.CHECKPOINT
    if facts.has_unpublished:
        return Action.PUBLISH
    return Action.WAIT if facts.under_way or facts.is_fit_due else Action.REST


def _on_successors(facts: Facts, must_reload: bool) -> Action | None:
    commands, under_way = facts.commands, facts.under_way
    is_fitting = Action.FIT in under_way or Action.ADOPT in under_way
    if facts.is_successor_ready:
        return Action.SWAP
    if commands.fit_offered > commands.fit_adopted:
        return Action.ADOPT
    if facts.is_fit_outside:
        if Action.FIT in under_way:
            return Action.CANCEL_FIT
    elif commands.refits_ordered > commands.refits_done or (
        facts.is_fit_due and not is_fitting and not facts.is_importing
    ):
        return Action.FIT
    # A fit drops deleted events too, but a gap leaves the served trend wrong meanwhile.
    must_reload = facts.has_gap or (must_reload and not is_fitting and not facts.is_fit_due)
    if must_reload and Action.RELOAD not in under_way:
        return Action.RELOAD
    return Action.SHRINK if facts.is_oversized and Action.SHRINK not in under_way else None
