"""A fit on two real processes under torchrun, beside a running server."""

import contextlib
import sys

import psutil
import pytest
from harness import TIDERANK, Server, clean_environment, eventually, is_gone, tiderank
from planted import START, for_client, share_on, visits

from tiderank.client import Event

TASTES = [(0, 0), (1, 1), (2, 2)]
FITS = "tiderank_trainer_fits_total"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its own trainer learns nothing, so a good list must come from an outside fit."""
    with Server(tmp_path_factory.mktemp("outside"), "--learning-rate", 0, "--max-passes", 1) as own:
        own.client.record_events(for_client(visits(TASTES, 600)))
        own.client.wait_until_learned(120)
        yield own


@contextlib.contextmanager
def torchrun(server, *flags):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    command += ["--standalone", "--local-addr=127.0.0.1", TIDERANK, "fit", "--device", "cpu"]
    command += ["--data-dir", server.data_dir, *flags]
    process = psutil.Popen([*map(str, command)], env=clean_environment(GLOO_SOCKET_IFNAME="lo"))
    try:
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait(60)


def on_own_shelves(client):
    lists = (client.recommend(f"u{shelf}").item_ids for shelf in range(len(TASTES)))
    return min(share_on(shelf, own) for shelf, own in enumerate(lists))


def test_the_death_of_a_rank_ends_the_fit_and_harms_nothing(server):
    client, fits = server.client, server.metric(FITS)
    with torchrun(server, "--dimensions", 1024, "--batch-size", 128) as process:
        eventually(lambda: client.status().fit_stage == "training", "the ranks train", 180)
        ranks = process.children()
        next(own for own in ranks if own.environ()["RANK"] == "1").kill()
        assert process.wait(60) != 0 and len(ranks) == 2 and all(map(is_gone, ranks))
    eventually(lambda: not client.status().fit_stage, "the status shows no fit")
    client.record_events([Event("late", "0", time=START + 9000)])
    assert client.wait_until_learned(60).last_refusal == "" and server.metric(FITS) == fits
    assert not [*server.data_dir.glob("models/*/fit-*")]


def test_the_trainer_takes_over_the_model_and_the_events_since(server, capfd):
    client, fits = server.client, server.metric(FITS)
    stored = client.status().events
    assert on_own_shelves(client) < 0.9
    with torchrun(server, "--dimensions", 16, "--batch-size", 128) as process:
        eventually(lambda: client.status().fit_stage == "training", "the ranks train", 180)
        client.record_events(Event(f"fan-{n}", "hit", time=START + 9000) for n in range(300))
        assert process.wait(180) == 0
    assert f"Fitted {stored} events" in capfd.readouterr().err  # Each partition was read once.
    eventually(lambda: server.metric(FITS) == fits + 1, "it is swapped in")
    eventually(
        lambda: client.status().model_version >= client.list_models().current, "it is served"
    )
    assert client.trending(1).item_ids == ["hit"]
    client.delete_item("hit")
    assert on_own_shelves(client) >= 0.9
    assert not [*server.data_dir.glob("models/*/fit-*")]


def test_without_a_server_it_says_what_to_name(tmp_path):
    done = tiderank("fit", "--data-dir", tmp_path / "nowhere")
    assert done.returncode == 1 and "--data-dir" in done.stderr and "Traceback" not in done.stderr
