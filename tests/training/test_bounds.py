"""The trainer holds a bounded number of events, and no rows for items that are long gone."""

import shutil
import time

import numpy as np
import pytest
import torch
from devices import DEVICE
from hypothesis import given
from hypothesis import strategies as st
from planted import SHELF, START
from rig import Rig
from stored import traces

from tiderank.core.events import UNDATED, Events
from tiderank.ranking.trend import log_counts
from tiderank.store.deletions import Selection
from tiderank.store.histories import NewEvent
from tiderank.store.walks import Walks
from tiderank.training.data.past import Past, Window
from tiderank.training.data.replay_buffer import ReplayBuffer
from tiderank.training.memory import BYTES_PER_EVENT, OVERFLOW

ROOM = 200
SMALL = {"event_memory_mb": (ROOM + 0.5) * BYTES_PER_EVENT / 2**20}
DAY = 86_400

times = st.just(UNDATED) | st.floats(START, START + 1e5)
rows = st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3), times), min_size=1, max_size=40)


def as_events(rows):
    return Events(*map(np.array, zip(*rows, strict=True))) if rows else Events.none()


def filled(past):
    (buffer := ReplayBuffer(DEVICE)).reserve_items(4)
    buffer.add_earlier(past.earlier)
    buffer.add(past.events[np.argsort(past.events.times, kind="stable")])
    return buffer


def trend_now(buffer, clock):
    return log_counts(buffer.levels[:4].cpu().numpy(), clock)


@given(rows, st.integers(1, 10))
def test_a_window_keeps_the_newest_events_and_the_whole_trend(log, capacity):
    window, whole = Window(capacity), filled(Past(as_events(log)))
    for user in range(-2, 3):  # As a scan brings them.
        window.add(Past(as_events([row for row in log if row[0] == user])))
        assert window.size <= 1.5 * capacity
    part = filled(past := window.take())
    assert sorted(past.events.times) == sorted(time for *_, time in log)[-capacity:]
    assert (past.positives, part.active_count) == (len(log), whole.active_count)
    expected = trend_now(whole, whole.clock)
    np.testing.assert_allclose(trend_now(part, part.clock), expected, atol=1e-4)
    replayed = part.trend.at(
        torch.arange(part.size + 1, device=DEVICE), torch.arange(4, device=DEVICE)
    )
    np.testing.assert_allclose(replayed[-1].cpu(), expected, atol=1e-4)
    assert replayed.isfinite().all()


@given(rows, rows, st.sets(st.integers(-3, 2)))
def test_forgotten_users_leave_the_trend_and_others_keep_their_histories(before, after, gone):
    forgetting, expected = ReplayBuffer(DEVICE), ReplayBuffer(DEVICE)
    kept = [row for row in before if row[0] not in gone]
    for buffer, log in ((forgetting, before), (expected, kept)):
        buffer.reserve_items(4)
        buffer.add(as_events(log))
        buffer.forget_users([*gone])
        buffer.add(as_events(after))

    def contents(buffer):
        real = (buffer.weights[: buffer.size] > 0).nonzero()[:, 0]
        histories = buffer.histories(buffer.users[real], buffer.depths[real])
        return buffer.items[histories.newest(100)[2]], trend_now(buffer, START + 1e5)

    torch.testing.assert_close(contents(forgetting), contents(expected), atol=1e-4, rtol=0)


def forbid_scans(monkeypatch):
    monkeypatch.setattr(Walks, "scan", lambda *_: pytest.fail("it read the histories"))


@pytest.fixture
def full(store):
    (rig := Rig(store)).restart(**SMALL)
    rig.send(400)
    assert (rig.counted(), rig.fits) == (1200, 1)
    return rig


def total(model):
    return round(float(np.expm1(model.rows(np.arange(2 * SHELF))[:, -1]).sum()))


def test_past_its_memory_it_drops_events_and_keeps_their_trend_also_over_a_restart(
    full, monkeypatch
):
    forbid_scans(monkeypatch)
    generation = full.served().generation
    for turn in range(1, 5):
        full.send(25)
        assert total(full.catch_up()) == 1200 + 75 * turn
        assert full.trainer._generation.cascade.learner.buffer.size <= OVERFLOW * ROOM
    assert (full.served().generation, full.fits) == (generation, 1)
    full.send(5)
    full.restart(**SMALL)
    assert total(full.catch_up()) == 1515


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_without_its_replay_file_it_reads_the_histories(full, fault):
    (path,) = full.folder.rglob("replay-*")
    path.unlink() if fault == "missing" else path.write_bytes(b"torn")
    full.restart(**SMALL)
    assert (full.counted(), full.fits) == (1200, 1)


def test_a_replay_file_that_cannot_be_written_stops_nothing(full):
    shutil.rmtree(full.folder)
    full.folder.touch()
    full.send(25)
    assert full.counted() == 1275
    full.restart(**SMALL)
    assert full.counted() == 1275


def test_another_machines_replay_file_brings_no_deleted_user_back(full):
    elsewhere = shutil.copytree(full.folder, full.folder.with_name("elsewhere"))
    full.store.models.note(held_at=full.store.models.manifest().checkpoint)
    full.store.deletions.delete_user("399")
    full.step_until(lambda: not full.store.deletions.deleted_tokens())
    full.store.models.note(held_at=0)
    shutil.copytree(elsewhere, full.folder, dirs_exist_ok=True)
    full.restart(**SMALL)
    assert total(full.catch_up()) == 1197


def test_a_deleted_users_own_pairs_go_even_if_their_events_have_gone_before(full):
    def pairs():
        saved = full.replay.read(full.store.models.manifest().checkpoint).pairs
        return np.isin(saved["near.columns"], secrets).sum()

    secrets = full.store.items.upsert([{"item_id": f"secret-{n}"} for n in range(3)])
    full.store.histories.record(NewEvent("ann", n, 0, int(START + 1200) * 10**6) for n in secrets)
    for _ in range(4):
        full.send(25)
        full.catch_up()
    assert pairs() and secrets[0] not in full.trainer._generation.cascade.past().events.items
    full.store.deletions.delete_user("ann")
    full.catch_up()
    assert not pairs()


def test_a_retry_finishes_a_deletion_that_died_before_it_told_the_trainer(rig, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(rig.store.models, "count", lambda _: None)
        rig.store.deletions.delete_user("0")
    rig.store.deletions.delete_user("0")
    assert total(rig.catch_up()) == 297


def test_while_all_events_fit_it_writes_no_replay_file(rig):
    assert not [*rig.folder.rglob("replay-*")]


@pytest.mark.parametrize("how", ["user", "events", "held"])
def test_deleted_events_leave_the_replay_file(full, how):
    def files_with_secret():
        return [p for p in full.folder.rglob("replay-*") if b"town:ely" in p.read_bytes()]

    full.restart(**SMALL, checkpoint_seconds=1e-9)
    details, at = {"context": ["town:ely"]}, int(START + 9999) * 10**6
    full.store.histories.record([NewEvent("ann", 0, 0, at, details=details)])
    full.catch_up()
    full.restart(**SMALL)
    assert files_with_secret()
    assert ("town:ely",) in [*full.trainer._generation.cascade.past().events.contexts]
    if how == "held":
        full.store.models.note(held_at=full.store.models.manifest().checkpoint)
    if how == "events":
        full.store.deletions.delete_of_user("ann", Selection())
    else:
        full.store.deletions.delete_user("ann")
    while full.trainer.step():
        time.sleep(0.001)
    assert not files_with_secret() and not traces(full.store, "town:ely")
    assert total(full.served()) == 1200 and not full.store.deletions.deleted_tokens()


@pytest.mark.parametrize("crashes", [0, 1])
def test_deleting_a_user_reads_no_histories_and_covers_their_visitors(rig, monkeypatch, crashes):
    rig.store.histories.record([NewEvent("cookie", 49, 0, int(START + 999) * 10**6)])
    rig.store.merges.merge("cookie", "0")
    rig.store.deletions.delete_user("0")
    for _ in range(crashes):
        rig.restart()
    forbid_scans(monkeypatch)
    assert (total(rig.catch_up()), rig.fits) == (297, 1)
    assert len(rig.trainer._generation.cascade.past().events) == 297


def test_deleting_an_unknown_user_leaves_nothing_to_do(rig):
    commands = rig.store.models.commands()
    rig.store.deletions.delete_user("nobody")
    assert rig.store.models.commands() == commands and not rig.trainer.step()


@pytest.mark.parametrize("then", ["nothing", "a refit", "a restart"])
def test_items_that_are_long_gone_give_back_their_rows_and_can_return(store, tmp_path, then):
    def rows():
        rig.catch_up()
        manifest, files = store.models.manifest(), store.models.files
        held = files.read("snapshot", manifest.snapshot)["moved"]
        assert len(files.read("checkpoint", manifest.checkpoint)["items.rows"]) <= 1.25 * len(held)
        return set(held.tolist())

    def users(item):
        return np.expm1(rig.catch_up().rows(np.array([item]))[0, -1])

    rig, now = Rig(store), time.time()
    old = store.items.upsert([{"item_id": f"old-{n}", "tags": ["news"]} for n in range(400)])
    _, just_expired, hidden, back, clicked, *_, read_lately = old
    rig.send(100)
    store.histories.record(NewEvent(f"reader-{n % 40}", n, 0, int(START) * 10**6) for n in old)
    yesterday = int(now - DAY) * 10**6
    store.histories.record(NewEvent(f"reader-{n}", read_lately, 0, yesterday) for n in range(9))
    assert len(rows()) == 450
    before = rig.served().rows(np.array([0, read_lately]))[:, :8]

    changes = [{"deleted": True}, {"available_until": now - 90 * DAY}] * 200
    changes[1:3] = {"available_until": now - DAY}, {"hidden": True}
    store.items.upsert([{"item_id": f"old-{n}", **own} for n, own in enumerate(changes)])
    rig.step_until(lambda: len(rig.trainer._generation.cascade.rows.numbers) < 450)
    np.testing.assert_allclose(rig.served().rows(np.array([0, read_lately]))[:, :8], before, 1e-5)
    if then == "a refit":
        store.models.count("refits_ordered")
    elif then == "a restart":
        rig.restart()
    assert rows() == {*range(2 * SHELF), read_lately, just_expired, hidden}

    store.items.upsert([{"item_id": "old-3", "available_until": 0}])
    (new,) = store.items.upsert([{"item_id": "new"}])
    fans = (NewEvent(f"fan-{n}", i, 0, int(now) * 10**6) for n in range(9) for i in (clicked, new))
    store.histories.record(fans)
    assert users(clicked) == users(new) == pytest.approx(9, abs=0.01)
    assert back in rig.trainer._generation.cascade.rows.numbers
