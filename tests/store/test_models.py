import time

import numpy as np
import pytest
from harness import eventually
from planted import random_snapshot

from tiderank.store.files import UnreadableFileError
from tiderank.store.models import LeaseHeldError


def test_a_follower_reaches_the_head_from_anywhere_and_old_files_go(store, tmp_path):
    models, term = store.models, store.models.acquire("trainer")
    assert models.caught_up(None) is None
    models.publish_snapshot(term, random_snapshot(5, version=1))
    early = models.caught_up(None)
    for version in range(2, 9):
        publish = models.publish_snapshot if version % 3 == 1 else models.publish_delta
        publish(term, latest := random_snapshot(5 + version, seed=version, version=version))
    for model in (models.caught_up(None), models.caught_up(early)):
        assert model.version == 8
        assert (model.table[:, :8] == latest.embeddings).all()
    assert sorted(int(path.stem[-3:]) for path in tmp_path.rglob("*.safetensors")) == [
        4,
        5,
        6,
        7,
        8,
    ]


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:2000] + b"oops" + b[2004:]]
)
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_damaged_file_is_refused_until_it_is_mended(store, tmp_path, damage, is_shared):
    store.models.files.shared_folder = tmp_path if is_shared else None
    store.models.publish_snapshot(store.models.acquire("trainer"), random_snapshot(50))
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(damage(content := path.read_bytes()))
    with pytest.raises(UnreadableFileError):
        store.models.caught_up(None)
    path.write_bytes(content)
    assert store.models.caught_up(None).size == 50


def test_a_deposed_trainer_can_change_nothing_even_once_its_successor_is_gone(store):
    models = store.models
    assert models.status().training_state == "stopped"
    models.publish_snapshot(first := models.acquire("first"), random_snapshot(5))
    with pytest.raises(LeaseHeldError):
        models.acquire("second")
    models.release(first)
    eventually(lambda: not models.lease_holder(), "the lease has lapsed")
    second = models.acquire("second")
    models.publish_snapshot(
        second, latest := random_snapshot(6, version=models.manifest().skipped + 1)
    )
    models.release(second)
    time.sleep(0.01)
    for publish in (models.publish_snapshot, models.publish_delta):
        with pytest.raises(LeaseHeldError):
            publish(first, random_snapshot(5, seed=1, version=2))
    assert (models.caught_up(None).table[:, :8] == latest.embeddings).all()


def test_a_few_checkpoints_are_kept_and_reach_back_hours(store, tmp_path, monkeypatch):
    term, period = store.models.acquire("trainer"), 600
    for version in range(1, 300):
        monkeypatch.setattr(time, "time", lambda now=version * period: now)
        store.models.publish_checkpoint(term, version, {"positions": np.array([version])})
        kept = [entry.version for entry in store.models.checkpoints()]
        assert sorted(int(path.stem[-3:]) for path in tmp_path.rglob("checkpoint-*")) == kept
        assert len(kept) <= 6 and kept[-2:] == [version - 1, version][version == 1 :]
        assert version < 30 or version - kept[0] > 3600 / period
        assert version < 200 or version - kept[0] >= 86_400 / period


def test_the_last_good_checkpoint_outlasts_a_flood_and_a_rollback_drops_the_bad(store, monkeypatch):
    def publish(version, now):
        monkeypatch.setattr(time, "time", lambda: now)
        store.models.publish_checkpoint(term, version, {"positions": np.array([version])})
        return [entry.version for entry in store.models.checkpoints()]

    term = store.models.acquire("trainer")
    publish(1, 0)
    for version in range(2, 7):
        kept = publish(version, 10**6 + version)
    assert kept == [1, 2, 5, 6]
    store.models.update(term, checkpoint=5)
    assert publish(7, 10**6 + 7) == [1, 2, 5, 7]
