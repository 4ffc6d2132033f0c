"""Fits on two real processes. Each runs this file as a script."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import planted
import pytest
import torch
from planted import SHELF, history, recommend, share_on, visits

from tiderank.core.catalogue import Item
from tiderank.core.event_types import EventTypes
from tiderank.core.sets import ItemSet
from tiderank.core.user_history import NumberedTypes
from tiderank.ranking.model import Model
from tiderank.training.backend import REFERENCE
from tiderank.training.cascade import Cascade
from tiderank.training.data.past import Past
from tiderank.training.deltas import NO_POSITIONS
from tiderank.training.learner import Learner
from tiderank.training.passes import UnlikeRanksError
from tiderank.training.ranks import ALONE, joined
from tiderank.training.settings import TrainingSettings

SETTINGS = TrainingSettings(dimensions=32, max_passes=4, batch_size=128, subset_size=16)
EVENTS = visits([(0, 0), (1, 1), (2, 2), (3, 3)], 600)
ITEMS = [Item(n, str(n), tags=(f"brand-{n % 7}",)) for n in range(4 * SHELF)]


def new_learner(ranks, events=EVENTS, tower="history", on_step=lambda _: None):
    learner = Learner(SETTINGS, REFERENCE, on_step, tower, ranks)
    learner.describe(ITEMS)
    learner.remember(events)
    return learner


def after_the_passes(ranks, tower):
    """The weights, and this rank's steps until then."""
    steps, found = [], []
    learner = new_learner(ranks, tower=tower, on_step=steps.append)

    def note(*_):
        found.append((learner.network.copy(), len(steps)))

    learner.fit(before_round=note)
    note()
    return found[0]


def whole_fit(ranks):
    cascade = Cascade(SETTINGS, REFERENCE, ranks=ranks)
    cascade.fit(Past(EVENTS), NumberedTypes(["view"], EventTypes({})))
    return cascade.delta_maker().snapshot(NO_POSITIONS, 0)(), cascade.ranker.log.size


def averaged_rows(ranks):
    """Each rank marks the row of its own number. Row 2 is unmarked, and so is not sent."""
    network = new_learner(ranks).network
    network.items.rows[:3], network.items.changed[ranks.index] = 2.0 * ranks.index, True
    address = network.items.rows.data_ptr()
    ranks.average(network)
    assert network.items.rows.data_ptr() == address
    assert not network.items.changed.any()
    return network.items.rows[:3, 0].tolist()


def refuses_unlike_events(ranks):
    try:
        new_learner(ranks, EVENTS[100 * ranks.index :]).fit()
    except UnlikeRanksError:
        return True
    return False


def draw(ranks):
    ranks.reseed(generator := torch.Generator().manual_seed(0))
    return torch.rand(1, generator=generator).item()


def run_rank(folder):
    """One pair of processes serves all the tests, since importing torch is most of their time."""
    with joined("cpu", timeout_seconds=120) as ranks:
        found = {
            "shared": ranks.share(f"from {ranks.index}"),
            "gathered": ranks.gather(ranks.index),
            "mean": ranks.mean([] if ranks.is_first else [torch.tensor([1.0, 2.0])]),
            "draw": draw(ranks),
            "rows": averaged_rows(ranks),
            "refused": refuses_unlike_events(ranks),
            "history": after_the_passes(ranks, "history"),
            "user": after_the_passes(ranks, "user"),
            "whole": whole_fit(ranks),
        }
        (folder / str(ranks.index)).write_bytes(pickle.dumps(found))
        ranks.gather(None)
        die = (lambda _: None) if ranks.is_first else lambda _: signal.raise_signal(signal.SIGKILL)
        new_learner(ranks, on_step=die).fit()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """With torchrun's variables, but without torchrun, which would itself end the survivor."""
    folder = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    paths = str(Path(planted.__file__).parent), os.environ.get("PYTHONPATH", "")
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }
    command, processes = [sys.executable, __file__, folder], []
    try:
        for index in range(2):
            with (folder / f"{index}.log").open("w") as log:
                own = environment | {"RANK": str(index)}
                processes.append(subprocess.Popen(command, env=own, stderr=log))
        return folder, [process.wait(180) for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def found(pair):
    paths = [pair[0] / str(index) for index in range(2)]
    assert all(map(Path.exists, paths)), [path.with_suffix(".log").read_text() for path in paths]
    first, second = (pickle.loads(path.read_bytes()) for path in paths)
    return {name: (first[name], second[name]) for name in first}


def test_without_torchrun_a_process_is_alone(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    with joined() as ranks:
        assert ranks == ALONE
        assert (ranks.share("a"), ranks.gather("a"), [*ranks.own("ab")]) == ("a", ["a"], ["a", "b"])


def test_values_reach_every_rank(found):
    assert found["shared"] == ("from 0", "from 0")
    assert found["gathered"] == ([0, 1], [0, 1])
    assert found["mean"] == (1.5, 1.5)


def test_each_rank_draws_its_own_numbers(found):
    assert found["draw"][0] == draw(ALONE) != found["draw"][1]


def test_only_changed_rows_are_averaged(found):
    assert found["rows"] == ([1, 1, 0], [1, 1, 2])


@pytest.mark.parametrize("tower", ["history", "user"])
def test_the_ranks_halve_the_steps_and_end_with_equal_weights(found, tower):
    (first, first_steps), (second, second_steps) = found[tower]
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert abs(first_steps - second_steps) <= 1
    assert first_steps + second_steps == after_the_passes(ALONE, tower)[1]


def test_the_first_rank_learns_the_planted_tastes_and_trains_the_ranker(found):
    (snapshot, first_events), (_, second_events) = found["whole"]
    assert (first_events, second_events) == (len(EVENTS), 0)
    model = Model(snapshot)
    for shelf in range(4):
        seen = shelf * SHELF, shelf * SHELF + 1
        eligible = ItemSet.where(~np.isin(np.arange(model.size), seen))
        assert share_on(shelf, recommend(model, None, history(*seen), eligible, 10).items) >= 0.9


def test_ranks_with_other_events_are_refused(found):
    assert found["refused"] == (True, True)


def test_the_death_of_a_rank_fails_the_other(pair, found):
    folder, exits = pair
    assert exits == [1, -signal.SIGKILL]
    assert "in average" in (folder / "0.log").read_text()


if __name__ == "__main__":
    run_rank(Path(sys.argv[1]))
