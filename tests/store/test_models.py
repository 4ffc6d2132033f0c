import pytest
from planted import random_snapshot

from tiderank.store.files import UnreadableFileError
from tiderank.store.models import LeaseHeldError


def follow(models, model=None):
    head = models.head()
    while newer := models.advance(model, head):
        model = newer
    return model


def test_a_follower_reaches_the_head_from_anywhere_and_old_files_go(store, tmp_path):
    models = store.models
    assert follow(models) is None
    models.publish_snapshot("trainer", random_snapshot(5, version=1))
    early = follow(models)
    for version in range(2, 9):
        publish = models.publish_snapshot if version % 3 == 1 else models.publish_delta
        publish("trainer", latest := random_snapshot(5 + version, seed=version, version=version))
    for model in (follow(models), follow(models, early)):
        assert model.version == 8
        assert (model.vectors == latest.vectors).all()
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
def test_a_damaged_file_is_refused(store, tmp_path, damage):
    store.models.publish_snapshot("trainer", random_snapshot(50))
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UnreadableFileError):
        follow(store.models)


def test_only_the_holder_of_the_lease_moves_the_head(store):
    assert store.models.head().training_state == "stopped"
    store.models.update_head("first", training_state="idle")
    with pytest.raises(LeaseHeldError):
        store.models.publish_snapshot("second", random_snapshot(5))
    assert (store.models.head().version, store.models.head().training_state) == (0, "idle")
