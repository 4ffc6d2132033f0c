"""When a worker takes up what has been published."""

import time

import pytest
from planted import random_snapshot

from tiderank.index.search import Index
from tiderank.ranking.model import Model
from tiderank.server import replica as replicas
from tiderank.server.replica import Replica


@pytest.fixture
def publish(store):
    term = store.models.acquire("trainer")

    def publish(version, size, generation=None):
        """Returns what publishes its index."""
        snapshot = random_snapshot(size, version=version, generation=generation or version)
        store.models.publish_snapshot(term, snapshot)
        index = Index.flat(Model(snapshot))
        return lambda: store.models.publish_index(version, index.to_tensors())

    return publish


def served(replica):
    assert replica.refresh()
    return replica.model.version, replica.search.version if replica.search else 0


def test_a_new_fit_and_its_index_come_into_service_together(store, publish, monkeypatch):
    monkeypatch.setattr(replicas, "_INDEX_WAIT_SECONDS_PER_ITEM", 1)
    replica = Replica(store, "cpu")
    publish(1, 5000)()
    assert served(replica) == (1, 1)
    publish(2, 5000, generation=1)
    assert served(replica) == (2, 1)
    publish_index = publish(3, 5000)
    assert served(replica) == (2, 1)
    assert served(Replica(store, "cpu")) == (3, 1)  # With nothing to serve, it does not wait.
    publish_index()
    assert served(replica) == (3, 3)


def test_a_new_fit_is_served_without_an_index_if_none_comes(store, publish, monkeypatch):
    monkeypatch.setattr(replicas, "_INDEX_WAIT_SECONDS_PER_ITEM", 1e-5)
    replica = Replica(store, "cpu")
    publish(1, 5000)()
    served(replica)
    publish(2, 5000)
    assert served(replica) == (1, 1)
    time.sleep(0.06)
    assert served(replica) == (2, 1)


def test_a_small_catalogue_waits_for_no_index(store, publish):
    replica = Replica(store, "cpu")
    publish(1, 100)()
    served(replica)
    publish(2, 100)
    assert served(replica) == (2, 1)
