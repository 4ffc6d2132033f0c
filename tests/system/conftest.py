import time

import pytest
from harness import Server, eventually

from tiderank.cli.shop import generate_shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A server that has learned the demo's shop, where an item's id starts with its department."""
    flags = (
        "--dimensions",
        32,
        "--max-passes",
        5,
        "--impression-days",
        1e-5,
        "--event-weights",
        "skip=-1",
    )
    with Server(tmp_path_factory.mktemp("shop"), *flags) as server:
        generated = generate_shop(time.time())
        server.client.upsert_items(generated.items)
        server.client.record_events(generated.events)
        server.client.wait_until_learned(120)
        eventually(lambda: server.client.status().index_version, "there is an index")
        yield server
