import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import SHELF, START, history, share_on
from prometheus_client import REGISTRY
from rig import Rig

from tiderank.core.events import UNDATED
from tiderank.ranking.layout import TERMS
from tiderank.store.files import FilesUnavailableError
from tiderank.store.histories import NewEvent
from tiderank.store.steps import STREAM
from tiderank.training.backend import Backend
from tiderank.training.learner import Learner
from tiderank.training.online import generation, publisher
from tiderank.training.online.lease import Lease


def test_it_rests_when_nothing_arrives(rig):
    models = rig.store.models
    before = models.manifest(), models.commands(), models.status()
    assert not rig.trainer.step()
    assert (models.manifest(), models.commands(), models.status()) == before
    assert models.status().training_state == "idle"


def test_items_from_before_its_start_are_published_without_any_event(store):
    assert Rig(store).catch_up().catalogue_version == store.items.version(0) > 0


def test_after_a_crash_it_resumes_and_learns_each_event_once(rig):
    rig.send(10)
    assert rig.counted() == 330
    rig.send(10)
    rig.restart()
    assert (rig.counted(), rig.fits) == (360, 1)


def test_it_sheds_replay_only_while_it_is_far_behind(rig, monkeypatch):
    def learned(writes):
        names = "tiderank_trainer_examples_total", "tiderank_trainer_unreplayed_events_total"
        before = np.array([*map(REGISTRY.get_sample_value, names)])
        for _ in range(writes):
            rig.send(30)
        rig.catch_up()
        return [*map(REGISTRY.get_sample_value, names)] - before

    monkeypatch.setattr(generation, "EVENTS_PER_ROUND", 64)
    monkeypatch.setattr(generation, "_REPLAYED_UP_TO_BACKLOG", 100)
    rig.send(1000)
    rig.catch_up()
    examples, unreplayed = learned(1)
    assert examples > 90 and unreplayed == 0
    examples, unreplayed = learned(20)
    assert 1500 < unreplayed < 1800 <= examples < 2150 and rig.fits == 2


def test_streams_are_trimmed_behind_the_checkpoint(rig):
    rig.restart(checkpoint_seconds=1e-9)
    rig.send(10)
    rig.catch_up()
    assert sum(rig.store.connection.on_each_partition("XLEN", STREAM)) == 0
    rig.restart()
    assert (rig.counted(), rig.fits) == (330, 1)


def test_a_gap_in_the_streams_is_filled_from_the_histories(rig):
    rig.send(10)
    rig.store.streams.trim(rig.store.streams.heads())
    assert (rig.counted(), rig.fits) == (330, 1)


def test_a_damaged_checkpoint_gives_way_to_a_fit(rig, tmp_path):
    next(tmp_path.rglob("checkpoint-*")).write_bytes(b"torn")
    rig.restart()
    assert (rig.counted(), rig.fits) == (300, 2)


@pytest.mark.parametrize(("users", "time"), [(101, None), (40, START - 1e7), (40, UNDATED)])
def test_an_import_or_a_backfill_is_fitted(rig, users, time):
    rig.send(users, time)
    assert (rig.counted(), rig.fits) == (300 + 3 * users, 2)


def test_impressions_neither_cause_a_fit_nor_hold_one_off(rig):
    for users in (100, 700, 1):
        rig.send(users, event_type="impression")
        assert (rig.counted(), rig.fits) == (300, 1)
    rig.send(40, START - 1e7)
    assert (rig.counted(), rig.fits) == (420, 2)


def test_tags_that_arrive_after_the_events_are_fitted_and_a_small_change_is_not(rig):
    def tag(items, *tags, **fields):
        rig.store.items.upsert([{"item_id": str(n), "tags": tags} | fields for n in items])
        assert rig.catch_up().catalogue_version == rig.store.items.version(0)
        return rig.fits

    assert tag(range(2 * SHELF), "a") == 2
    assert tag(range(2 * SHELF), "a", hidden=True, numbers={"price": 5.0}) == 2
    assert tag([0, *range(100, 200)], "b") == 2
    assert tag(range(2 * SHELF), "a", title="New words") == 3


def test_a_bestseller_that_gains_tags_causes_no_fit(rig):
    rig.store.histories.record(NewEvent(str(n), 0, 0, int(START + 999) * 10**6) for n in range(250))
    for tags in (["sold-out"], [], ["sold-out", "sale"], *([f"stock:{n}"] for n in range(20))):
        rig.store.items.upsert([{"item_id": "0", "tags": tags}])
        rig.catch_up()
    assert rig.fits == 1


def test_only_positive_events_teach(rig):
    for event_type in ("impression", "dislike", "DISLIKE", "purchase", "something-else"):
        rig.send(5, event_type=event_type)
    assert rig.counted() == 330


def test_live_quality_is_measured_before_learning(rig):
    rig.send(10)
    rig.catch_up()
    before = rig.store.models.status()
    assert before.live_scored == 30 and before.live_ndcg > 0 and before.trending_ndcg > 0
    # Learned first, an item that fifty newcomers want would top the list of each.
    (hit,) = rig.store.items.upsert([{"item_id": "hit"}])
    rig.store.histories.record(
        NewEvent(f"fan-{n}", hit, 0, int(START + 999) * 10**6) for n in range(50)
    )
    rig.catch_up()
    after = rig.store.models.status()
    assert after.live_scored == 80
    assert after.live_ndcg == pytest.approx(before.live_ndcg * 30 / 80)


def test_a_damaged_checkpoint_gives_way_to_an_older_one(rig, tmp_path):
    rig.restart(checkpoint_seconds=1e-9)
    rig.send(10)
    rig.catch_up()
    max(tmp_path.rglob("checkpoint-*")).unlink()
    rig.restart()
    assert rig.store.models.manifest().checkpoint == rig.store.models.checkpoints()[0].version
    assert rig.counted() == 330


@pytest.mark.parametrize("fault", ["not finite", "upside down"])
@pytest.mark.parametrize("moment", ["learn", "fit"])
def test_a_bad_model_is_never_published_and_the_trainer_recovers(store, monkeypatch, fault, moment):
    rig = Rig(store)
    rig.restart(dimensions=16, max_passes=20)
    rig.send(400)
    rig.catch_up()
    healthy = getattr(Learner, moment)

    def then_spoil(learner, *arguments):
        healthy(learner, *arguments)
        with torch.no_grad():
            for weights in (learner.network.tower.mix, *learner.network.tower.output.parameters()):
                weights.mul_(torch.nan if fault == "not finite" else -1)
        monkeypatch.undo()

    monkeypatch.setattr(Learner, moment, then_spoil)
    refused = REGISTRY.get_sample_value("tiderank_trainer_refused_models_total")
    rig.send(10)
    if moment == "fit":
        store.models.count("refits_ordered")
    while rig.trainer.step():
        model = store.models.caught_up(None)
        assert share_on(0, np.argsort(-model.table @ model.query(history(0, 1)))[:10]) == 1
    assert REGISTRY.get_sample_value("tiderank_trainer_refused_models_total") == refused + 1
    assert "the old one goes on" in store.models.status().last_refusal
    rig.send(10)
    assert (rig.counted(), rig.fits) == (1260, 1)


def test_unless_dimensions_are_set_a_stored_model_keeps_its_own_until_the_next_fit(rig):
    rig.restart(dimensions=None)
    assert (rig.catch_up().width - TERMS, rig.fits) == (8, 1)
    rig.store.models.count("refits_ordered")
    assert (rig.catch_up().width - TERMS, rig.fits) == (128, 2)


def test_a_rollback_to_a_model_of_other_dimensions_is_refused_and_training_goes_on(rig):
    old = rig.store.models.manifest().checkpoint
    rig.restart(dimensions=4)
    rig.catch_up()
    rig.store.models.note(held_at=old)
    rig.send(10)
    assert rig.counted() == 330
    status = rig.store.models.status()
    assert (
        rig.store.models.commands().held_at,
        f"model {old} is damaged or has other" in status.last_refusal,
    ) == (0, True)


def test_a_gpu_that_runs_out_of_memory_hands_over_to_the_cpu(rig, monkeypatch):
    def out_of_memory(*_):
        monkeypatch.undo()
        raise torch.OutOfMemoryError

    rig.trainer._builders = replace(rig.trainer._builders, backend=Backend(torch.device("cuda")))
    monkeypatch.setattr(Learner, "step", out_of_memory)
    rig.send(10)
    assert (rig.counted(), rig.fits) == (330, 1)
    status = rig.store.models.status()
    assert (status.training_device, status.training_gpu_problem) == (
        "cpu",
        "the GPU ran out of memory",
    )


def test_a_failure_shows_in_the_status_after_the_lease_is_gone(store):
    with pytest.raises(MemoryError), Lease(store.models, "me") as lease:
        lease.acquire(threading.Event())
        raise MemoryError("no room")
    status = store.models.status()
    assert (status.training_state, status.training_error) == ("failed", "MemoryError('no room')")


@pytest.mark.parametrize("crashes", [0, 1])
@pytest.mark.parametrize("visit_is_saved", [False, True])
def test_merged_events_count_once_also_after_a_crash(rig, crashes, visit_is_saved):
    rig.restart(checkpoint_seconds=1e-9 if visit_is_saved else 1000)
    (hit,) = rig.store.items.upsert([{"item_id": "hit"}])
    at = int(START + 999) * 10**6
    rig.store.histories.record(NewEvent(f"cookie-{n}", hit, 0, at) for n in range(60))
    rig.store.histories.record(NewEvent(str(n), hit, 0, at + 1) for n in range(10))
    assert rig.counted() == 370
    rig.restart()
    for n in range(60):
        rig.store.merges.merge(f"cookie-{n}", str(n if n < 30 else f"new-{n}"))
    assert rig.counted() == 360
    for _ in range(crashes):
        rig.restart()
    assert (rig.counted(), rig.fits) == (360, 1)


def test_events_merged_after_a_checkpoint_stay_out_of_a_rollback_to_it(rig):
    (spam,) = rig.store.items.upsert([{"item_id": "spam"}])
    rig.store.histories.record(NewEvent(f"bot-{n}", spam, 0, int(START) * 10**6) for n in range(60))
    for n in range(60):
        rig.store.merges.merge(f"bot-{n}", str(n))
    assert rig.counted() == 360
    rig.store.models.note(held_at=rig.store.models.manifest().checkpoint)
    while rig.trainer.step():
        time.sleep(0.001)
    assert rig.trainer._generation.cascade.learner.buffer.size == 300


@pytest.mark.parametrize("cause", ["a purge", "the end of a hold"])
def test_a_backlog_that_is_read_from_the_histories_is_trained_on(rig, cause):
    if cause == "the end of a hold":
        rig.store.models.note(held_at=rig.store.models.manifest().checkpoint)
        rig.trainer.step()
    examples = REGISTRY.get_sample_value("tiderank_trainer_examples_total")
    rig.send(16)
    rig.store.deletions.delete_user("115")
    rig.store.models.note(held_at=0)
    assert (rig.counted(), rig.fits) == (345, 1)
    assert REGISTRY.get_sample_value("tiderank_trainer_examples_total") - examples >= 45


@pytest.mark.parametrize("call", ["read", "write"])
@pytest.mark.parametrize("is_brief", [True, False])
def test_an_outage_of_the_model_files_does_not_end_a_hold(rig, monkeypatch, call, is_brief):
    def fail(*arguments):
        attempts.append(arguments)
        if is_brief and len(attempts) > 1:
            return real(*arguments)
        raise FilesUnavailableError("no route")

    files, good = rig.store.models.files, rig.store.models.manifest().checkpoint
    real, attempts = getattr(files, call), []
    rig.store.models.note(held_at=good)
    monkeypatch.setattr(publisher, "_OUTAGE_SECONDS", 0.1)
    monkeypatch.setitem(vars(files), call, fail)
    if not is_brief:
        with pytest.raises(FilesUnavailableError):
            rig.restart()
        monkeypatch.undo()
    rig.restart()
    rig.trainer.step()
    status = rig.store.models.status()
    assert (rig.store.models.commands().held_at, status.training_state, status.last_refusal) == (
        good,
        "held",
        "",
    )
