"""Fits run beside the online learner."""

import gc
import threading
import time

import numpy as np
import pytest
from planted import SHELF, START
from prometheus_client import REGISTRY
from rig import Rig
from stored import served

from tiderank.store.histories import NewEvent
from tiderank.training.learner import Learner
from tiderank.training.memory import BYTES_PER_EVENT
from tiderank.training.online import meter, refits


class Gate:
    """Holds each fit at its start."""

    def __init__(self, monkeypatch):
        self.reached, self.opened, fit = threading.Event(), threading.Event(), Learner.fit

        def held(*arguments):
            self.reached.set()
            assert self.opened.wait(120)
            fit(*arguments)

        monkeypatch.setattr(Learner, "fit", held)


@pytest.fixture
def hold_fits(monkeypatch):
    gates = []
    yield lambda: gates.append(Gate(monkeypatch)) or gates[-1]
    for gate in gates:
        gate.opened.set()


def held_refit(rig, hold_fits):
    gate = hold_fits()
    rig.store.models.count("refits_ordered")
    rig.step_until(gate.reached.is_set)
    return gate


def serve_all(rig):
    heads = rig.store.streams.heads()
    rig.step_until(lambda: (model := rig.served()) and (model.positions == heads).all())
    return rig.served()


def make_hit(rig, users=60):
    (hit,) = rig.store.items.upsert([{"item_id": "hit"}])
    at = int(START + 9999) * 10**6
    rig.store.histories.record(NewEvent(f"fan-{n}", hit, 0, at) for n in range(users))
    return hit


def users_of(model, item):
    return round(float(np.expm1(model.rows(np.array([item]))[0, -1])))


@pytest.mark.parametrize("is_first", [True, False])
def test_a_hit_is_served_and_trained_on_during_a_fit_and_counts_once_after_it(
    store, hold_fits, is_first
):
    (rig := Rig(store)).send(100)
    if not is_first:
        rig.catch_up()
    gate = held_refit(rig, hold_fits)
    serve_all(rig)
    examples, hit = REGISTRY.get_sample_value("tiderank_trainer_examples_total"), make_hit(rig)
    during = serve_all(rig)
    assert users_of(during, hit) == 60 and during.unfitted == 360 * is_first
    assert REGISTRY.get_sample_value("tiderank_trainer_examples_total") >= examples + 60
    assert store.models.status().training_state == "fitting"
    assert bool(store.models.checkpoints()) != is_first
    gate.opened.set()
    assert (rig.counted(), rig.fits) == (360, 2 - is_first)
    assert rig.served().generation > during.generation and not rig.served().unfitted


def test_whoever_waits_for_an_import_waits_for_its_fit(rig, hold_fits):
    gate = hold_fits()
    rig.send(101)
    serve_all(rig)
    with served(rig.store) as client:
        assert client.status().pending_events == 303
    gate.opened.set()
    rig.catch_up()
    with served(rig.store) as client:
        assert client.status().pending_events == 0


def test_a_rollback_does_not_wait_for_a_fit_and_ends_it(rig, hold_fits):
    gate, good = held_refit(rig, hold_fits), rig.store.models.manifest().checkpoint
    hit = make_hit(rig)
    serve_all(rig)
    rig.store.models.note(held_at=good)
    rig.step_until(lambda: rig.store.models.status().training_state == "held")
    assert rig.served().size == hit + 1 and hit not in rig.served().with_events
    gate.opened.set()
    rig.step_until(lambda: not rig.store.models.fit_progress(is_outside=False).stage)
    assert not rig.trainer.step()
    rig.store.models.note(held_at=0)
    assert (rig.counted(), rig.fits) == (360, 1)


@pytest.mark.parametrize("is_followed", [True, False])
def test_a_fit_that_outlasts_the_streams_starts_no_other(rig, hold_fits, is_followed):
    gate = held_refit(rig, hold_fits)
    for _ in range(3):
        rig.send(20)
        if is_followed:
            serve_all(rig)
        rig.store.streams.trim(rig.store.streams.heads())
    gate.opened.set()
    assert (rig.counted(), rig.fits) == (480, 2)
    rig.restart()
    assert (rig.counted(), rig.fits) == (480, 2)


def test_more_traffic_during_a_fit_than_there_is_room_for_still_counts(store, hold_fits):
    (rig := Rig(store)).restart(event_memory_mb=200 * BYTES_PER_EVENT / 2**20)
    rig.send(400)
    rig.catch_up()
    gate = held_refit(rig, hold_fits)
    for _ in range(5):
        rig.send(60)
        serve_all(rig)
        rig.step_until(lambda: not rig.trainer._generation.cascade.is_full)
    gate.opened.set()
    rig.step_until(lambda: rig.fits == 2)
    assert sum(users_of(rig.served(), item) for item in range(2 * SHELF)) == 2100
    assert (rig.counted(), rig.fits) == (2100, 2)


def test_more_traffic_during_a_fit_than_it_fitted_starts_no_other(rig, hold_fits, monkeypatch):
    monkeypatch.setattr(refits, "_CHEAP_FIT_EVENTS", 0)
    gate = held_refit(rig, hold_fits)
    for _ in range(4):
        rig.send(50)
        serve_all(rig)
    gate.opened.set()
    assert (rig.counted(), rig.fits) == (900, 2)


def test_the_events_of_a_hold_are_counted_before_the_fit_that_follows_it(rig, hold_fits):
    rig.store.models.note(held_at=rig.store.models.manifest().checkpoint)
    rig.step_until(lambda: rig.store.models.status().training_state == "held")
    hit = make_hit(rig)
    rig.store.models.note(held_at=0)
    held_refit(rig, hold_fits)
    rig.step_until(lambda: users_of(rig.served(), hit) == 60)
    assert rig.fits == 1


def test_an_ordered_fit_outlasts_a_refusal_of_the_online_model(rig, hold_fits):
    gate = held_refit(rig, hold_fits)
    rig.trainer._generation.cascade.learner.network.items.rows[:] = np.nan
    rig.send(5)
    rig.step_until(lambda: rig.store.models.status().last_refusal)
    gate.opened.set()
    assert (rig.counted(), rig.fits) == (315, 2)


def test_a_learner_that_is_replaced_or_cancelled_is_freed(rig, hold_fits):
    def count():
        return sum(type(own) is Learner for own in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = count()
        rig.store.models.count("refits_ordered")
        rig.catch_up()
        assert count() == before
        gate = held_refit(rig, hold_fits)
        rig.store.models.note(held_at=rig.store.models.manifest().checkpoint)
        rig.trainer.step()
        gate.opened.set()
        rig.step_until(lambda: count() == before)
    finally:
        gc.enable()


def test_steady_late_traffic_makes_fits_ever_rarer_though_old_events_expire(rig):
    for turn in range(12):
        rig.send(30, START - 1e7)
        rig.catch_up()
        for user in range(30 * turn, 30 * turn + 30):
            rig.store.deletions.delete_user(str(user))
    assert rig.fits <= 7  # By the stored events alone, every turn would have one.


def test_merges_and_deletions_during_a_fit_hold_after_it(rig, hold_fits):
    hit = make_hit(rig)
    rig.catch_up()
    gate = held_refit(rig, hold_fits)
    rig.store.merges.merge("fan-0", "fan-1")
    rig.store.deletions.delete_user("fan-2")
    rig.step_until(lambda: users_of(rig.served(), hit) == 58)
    gate.opened.set()
    assert users_of(rig.catch_up(), hit) == 58


def test_the_status_shows_a_fits_progress_and_the_time_left(rig, monkeypatch):
    def slowly(learner, examples, fitting=False):
        time.sleep(0.05)
        step(learner, examples, fitting)

    step, reports = Learner.step, []
    monkeypatch.setattr(Learner, "step", slowly)
    monkeypatch.setattr(meter, "_REPORT_SECONDS", 0.02)
    monkeypatch.setattr(meter, "_ESTIMATED_AFTER_SECONDS", 0)
    rig.restart(max_passes=30)
    rig.store.models.count("refits_ordered")
    with served(rig.store) as client:
        while rig.trainer.step():
            reports.append(client.status())
        assert client.status().fit_stage == ""
    training = [own for own in reports if own.fit_stage == "training"]
    early, late = training[len(training) // 5], training[len(training) * 4 // 5]
    assert 0 < early.fit_progress < late.fit_progress <= 1
    assert early.fit_seconds_left > late.fit_seconds_left and early.training_state == "fitting"
