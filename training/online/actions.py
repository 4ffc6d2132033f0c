"""The trainer's state machine: what it does next, as a pure function of what it knows."""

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
    FIT = auto()  # Train a new model on all stored events.
    RELOAD = auto()  # Keep the model, and read the stored events anew, which drops deleted ones.
    PURGE_HELD = auto()  # Drop deleted events, and stay on the held model.
    LEARN = auto()  # Train on new events from the streams.
    CHECKPOINT = auto()
    PUBLISH = auto()  # Write a delta.
    WAIT = auto()  # For the publisher's thread.
    REST = auto()


class Facts(NamedTuple):
    commands: Commands
    holding: int = 0  # The checkpoint that the trainer has loaded for a rollback.
    may_purge: bool = True  # The last purge was long enough ago.
    is_publishing: bool = False
    is_snapshot_unreadable: bool = False
    is_fit_due: bool = False
    has_news: bool = False  # Events or item changes that it has not read.
    is_checkpoint_due: bool = False
    has_unpublished: bool = False


def next_action(state: State, facts: Facts) -> Action:
    commands = facts.commands
    is_fit_ordered = commands.refits_ordered > commands.refits_done
    is_purge_due = facts.may_purge and commands.erasures > commands.erasures_purged
    if state is State.STARTING or commands.held_at not in (0, facts.holding):
        return Action.RESTORE
    if facts.is_snapshot_unreadable and not facts.is_publishing:
        return Action.REPUBLISH
    if state is State.HELD:
        if not commands.held_at:  # The streams may hold what was deleted during the hold.
            return Action.FIT if is_fit_ordered else Action.RELOAD
        if is_purge_due:
            return Action.PURGE_HELD
        return Action.WAIT if facts.is_publishing else Action.REST
    if is_fit_ordered or facts.is_fit_due:
        return Action.FIT
    if is_purge_due:
        return Action.RELOAD
    if facts.has_news:
        return Action.LEARN
    if facts.is_publishing:
        return Action.WAIT
    if facts.is_checkpoint_due:
        return Action.CHECKPOINT
    return Action.PUBLISH if facts.has_unpublished else Action.REST
