import os
import uuid
from pathlib import Path

import pytest
from harness import Server, redis_server
from hypothesis import HealthCheck, settings

from tiderank.core.event_types import EventTypes
from tiderank.store.connection import Connection
from tiderank.store.store import Store

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def new_store(redis_url, tmp_path):
    """Opens a store under a fresh prefix, or under the one given."""
    return lambda prefix=None: Store(
        Connection(redis_url, prefix or uuid.uuid4().hex), str(tmp_path / "models"), EventTypes({})
    )


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture(scope="module")
def untrained(redis_url, tmp_path_factory):
    """A server without a trainer, shared by a module's tests."""
    flags = "--role", "server", "--redis-url", redis_url, "--key-prefix", uuid.uuid4().hex
    with Server(tmp_path_factory.mktemp("untrained"), *flags) as server:
        yield server


@pytest.fixture
def empty(tmp_path, redis_url):
    """Another, for one test."""
    flags = "--role", "server", "--redis-url", redis_url, "--key-prefix", uuid.uuid4().hex
    with Server(tmp_path / "empty", *flags) as server:
        yield server


@pytest.fixture
def name():
    """Text that no other test uses, for ids and tags on a shared server."""
    return uuid.uuid4().hex


@pytest.fixture
def datasets():
    folder = os.environ.get("TIDERANK_DATASETS")
    if not folder:
        pytest.skip("TIDERANK_DATASETS does not name a folder of public data sets")
    return Path(folder)
