"""Through real gRPC: a shift in some users' taste moves other users' lists."""

import shutil

import pytest
from harness import Server, tiderank
from planted import SHELF, START, for_client, share_on, visits

from tiderank.client import Event

# After the shift every shelf is as popular as before, so trend cannot explain a change.
BEFORE, AFTER = [(0, 2, 2), (1, 3, 3)], [(0, 3, 3), (1, 2, 2)]


def next_shelves(client):
    """For bystanders who browsed shelves 0 and 1, the shelf that fills most of their list."""
    lists = [client.recommend(f"bystander-{shelf}").item_ids for shelf in (0, 1)]
    return [next((s for s in range(4) if share_on(s, items) >= 0.8), None) for items in lists]


@pytest.fixture(scope="module")
def fitted_folder(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("fitted"), "--max-passes", 3) as server:
        bystanders = [
            Event(f"bystander-{shelf}", str(shelf * SHELF), time=START) for shelf in (0, 1)
        ]
        server.client.record_events(bystanders + for_client(visits(BEFORE, 4000, each=1)))
        server.client.wait_until_learned(120)
    return server.data_dir


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((), [3, 2]), (("--learning-rate", 0), [2, 3])],
    ids=["they follow", "with updates off they do not"],
)
def test_other_users_lists_after_a_shift(fitted_folder, tmp_path, flags, expected):
    shutil.copytree(fitted_folder, tmp_path / "data")
    with Server(tmp_path, *flags) as server:
        client = server.client
        assert next_shelves(client) == [2, 3]
        shift = for_client(visits(AFTER, 3000, 1, first_user=4000, start=START + 12_000, each=1))
        for start in range(0, len(shift), 900):
            client.record_events(shift[start : start + 900])
            client.wait_until_learned(120)
        assert next_shelves(client) == expected
        assert server.metric("tiderank_trainer_fits_total") == 0, "the stream alone taught it"
        status = client.status()
        assert server.metric("tiderank_live_ndcg", list="tiderank") == status.live_ndcg > 0
        assert server.metric("tiderank_live_ndcg", list="trending") == status.trending_ndcg > 0


def test_real_films_get_lists_of_their_kind(datasets, tmp_path):
    with Server(tmp_path) as server:
        for kind in ("items", "events"):
            file = datasets / "movietweetings" / f"{kind}.csv"
            result = tiderank("import", kind, file, "--wait", "--server", server.address)
            assert result.returncode == 0, result.stderr
        status = server.client.status()
        assert (status.events, status.users, status.items) == (100_000, 16_554, 10_506)
        assert status.pending_events == 0
        first_two_hangovers = ["1119646", "1411697"]
        reply = server.client.recommend(recent_item_ids=first_two_hangovers)
        assert "The Hangover Part III (2013)" in [item.title for item in reply.items]
