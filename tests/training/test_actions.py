"""What the trainer does next, without a store or a model."""

import itertools

import pytest

from tiderank.store.models import Commands
from tiderank.training.online.actions import Action, Facts, State, next_action

STARTING, TRAINING, HELD = State
FITTING = {"under_way": [Action.FIT]}
FLAGS = [name for name, default in Facts._field_defaults.items() if isinstance(default, bool)]


def facts(**given):
    commands = {name: given.pop(name) for name in Commands._fields if name in given}
    return Facts(Commands(**commands), **given)


def with_any_flags(**given):
    for values in itertools.product([False, True], repeat=len(FLAGS)):
        yield facts(**dict(zip(FLAGS, values, strict=True)) | given)


@pytest.mark.parametrize(
    ("state", "given", "action"),
    [
        (TRAINING, {}, Action.REST),
        (TRAINING, {"has_news": True, "is_publishing": True}, Action.LEARN),
        (TRAINING, {"has_unpublished": True}, Action.PUBLISH),
        (TRAINING, {"has_unpublished": True, "is_publishing": True}, Action.WAIT),
        (TRAINING, {"has_unpublished": True, "is_checkpoint_due": True}, Action.CHECKPOINT),
        (TRAINING, {"has_news": True, "is_snapshot_unreadable": True}, Action.REPUBLISH),
        (TRAINING, {"has_news": True, "refits_ordered": 1}, Action.FIT),
        (TRAINING, {"has_news": True, "erasures": 1}, Action.RELOAD),
        (TRAINING, {"has_news": True, "erasures": 1, "may_reload": False}, Action.LEARN),
        (TRAINING, {"is_fit_due": True, "erasures": 1}, Action.FIT),
        (HELD, {"holding": 7, "held_at": 7}, Action.REST),
        (HELD, {"holding": 7, "held_at": 7, "erasures": 1}, Action.PURGE_HELD),
        (HELD, {"holding": 7, "has_news": True, "refits_ordered": 1}, Action.RELEASE),
        (HELD, {"holding": 7, "held_at": 7, "users_deleted": 1}, Action.PURGE_HELD),
        (TRAINING, {"has_news": True, "users_deleted": 1}, Action.FORGET),
        (TRAINING, {"has_news": True, "is_fit_due": True, "is_importing": True}, Action.LEARN),
        (TRAINING, {"has_news": True, "is_fit_due": True, **FITTING}, Action.LEARN),
        (TRAINING, {"has_gap": True, "may_reload": False}, Action.RELOAD),
        (TRAINING, {"erasures": 1, **FITTING}, Action.WAIT),
        (TRAINING, {"has_gap": True, **FITTING}, Action.RELOAD),
        (TRAINING, {"refits_ordered": 1, **FITTING}, Action.FIT),
        (TRAINING, {"is_oversized": True, **FITTING}, Action.SHRINK),
        (TRAINING, {"is_successor_ready": True, "has_news": True, **FITTING}, Action.SWAP),
        (TRAINING, {"is_fit_outside": True, **FITTING}, Action.CANCEL_FIT),
        (TRAINING, {"is_fit_outside": True, "is_fit_due": True}, Action.WAIT),
        (TRAINING, {"is_fit_outside": True, "fit_offered": 1}, Action.ADOPT),
    ],
)
def test_the_next_action(state, given, action):
    assert next_action(state, facts(**given)) is action


@pytest.mark.parametrize(("state", "holding"), [(STARTING, 5), (TRAINING, 0), (HELD, 7)])
def test_a_rollback_comes_before_all_else(state, holding):
    pending = with_any_flags(holding=holding, held_at=5, refits_ordered=1, erasures=1)
    assert {next_action(state, own) for own in pending} == {Action.RESTORE}


def test_a_held_model_learns_nothing():
    pending = with_any_flags(holding=7, held_at=7, refits_ordered=1, erasures=1)
    actions = {next_action(HELD, own) for own in pending}
    assert actions == {Action.REPUBLISH, Action.PURGE_HELD, Action.WAIT, Action.REST}
