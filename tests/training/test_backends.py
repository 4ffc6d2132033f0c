"""Choosing a backend, and what is particular to a GPU."""

import threading

import numpy as np
import pytest
import torch
from devices import FUSED, needs_gpu
from planted import SHELF, START, visits

from tiderank.core.catalogue import Item
from tiderank.training import checks
from tiderank.training.backend import CPU, REFERENCE, Backend
from tiderank.training.deltas import DeltaMaker
from tiderank.training.kernels.plain import PlainKernels
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings

SETTINGS = TrainingSettings(dimensions=32, max_passes=3)
TASTES = [(0, 0), (1, 1)]


def test_sizes_follow_the_device_unless_they_are_set():
    gpu = Backend(torch.device("cuda"))
    assert gpu.sizes(SETTINGS).subset > CPU.sizes(SETTINGS).subset
    chosen = TrainingSettings(batch_size=128, subset_size=0)
    assert gpu.sizes(chosen) == CPU.sizes(chosen) == (128, 0, 0)


def test_a_gpu_that_is_not_there_is_reported_and_the_cpu_trains(caplog):
    backend, problems = checks.choose_backend(TrainingSettings(device="cuda:99"))
    assert backend == CPU
    assert problems["fused"] and problems["plain"]
    assert "failed their check" in caplog.text


@pytest.mark.parametrize("broken", ["trend", "pools", "negatives", "not finite"])
def test_the_check_finds_a_kernel_that_is_wrong(broken, monkeypatch):
    class Wrong(PlainKernels):
        def read(self, *arguments):
            reading = super().read(*arguments)
            if broken == "not finite":
                return reading._replace(negatives=reading.negatives * torch.nan)
            return reading._replace(**{broken: getattr(reading, broken).roll(1, 0)})

    def learner(settings, backend, tower):
        made = Learner(settings, REFERENCE, tower=tower)
        if backend.fused:
            made._kernels = Wrong(made._attributes, made.network, settings, made._generator)
        return made

    monkeypatch.setattr(checks, "Learner", learner)
    assert checks.disagreement(REFERENCE, SETTINGS) == 0
    assert not checks.disagreement(Backend(CPU.device, fused=True), SETTINGS) <= checks.TOLERANCE


@needs_gpu
@pytest.mark.parametrize(
    "settings",
    [{}, {"estimator": "sigmoid", "loss": "exponential"}, {"dimensions": 4}, {"dimensions": 256}],
    ids=str,
)
def test_the_fused_kernels_pass_their_check(settings):
    assert checks.choose_backend(TrainingSettings(**settings)) == (FUSED, {"fused": ""})


@needs_gpu
@pytest.mark.parametrize("settings", [{"objective": "warp"}, {"dimensions": 300}], ids=str)
def test_a_model_without_fused_kernels_runs_the_plain_ones(settings):
    assert checks.choose_backend(TrainingSettings(**settings)) == (
        Backend(FUSED.device),
        {"plain": ""},
    )


@needs_gpu
def test_fused_kernels_that_fail_give_way_to_the_plain_ones(monkeypatch):
    from tiderank.training.kernels import fused

    right = fused.fused_ranks
    monkeypatch.setattr(fused, "fused_ranks", lambda s, c, _: right(s, c, "sigmoid"))
    backend, problems = checks.choose_backend(SETTINGS)
    assert backend == Backend(FUSED.device)
    assert "differ from the CPU's" in problems["fused"]


@needs_gpu
def test_a_graph_is_kept_until_a_table_grows_and_then_learns_the_new_rows():
    settings = TrainingSettings(dimensions=32, batch_size=128, dropout=0, history_dropout=0)
    graphed, eager = Learner(settings, FUSED), Learner(settings, FUSED)
    eager._run_step = eager._train
    for round_ in range(40):
        shelf = round_ // 10
        events = visits(
            [(shelf, 0)] if shelf else [(0, 0)], 10, round_, 10 * round_, START + 1e3 * round_
        )
        for learner in (graphed, eager):
            learner.describe(
                [Item(n, "", tags=(str(shelf),)) for n in range(shelf * SHELF, (shelf + 1) * SHELF)]
            )
        eager.network.load(before := graphed.network.copy())
        graphed.learn(events)
        eager.learn(events)
        found, expected = (e.network.items.rows - before["items.rows"] for e in (graphed, eager))
        assert (found - expected).norm() < checks.TOLERANCE * expected.norm()
    assert 4 <= graphed._run_step.captures < 30


@needs_gpu
def test_drafts_are_fetched_on_another_thread_while_steps_are_captured():
    learner = Learner(SETTINGS, FUSED)
    learner.learn(visits(TASTES, 50))
    draft = DeltaMaker(learner).snapshot(np.zeros(0, np.int64), 0)
    stop = threading.Event()
    fetched = []
    expected = learner.embeddings(torch.arange(2 * SHELF, device="cuda")).cpu().numpy()

    def fetch():
        while not stop.is_set():
            fetched.append(np.array_equal(draft().embeddings, expected))

    (thread := threading.Thread(target=fetch)).start()
    for round_ in range(1, 6):
        learner.learn(
            visits(TASTES, 50 * 2**round_, first_user=10**round_, start=START + 1e5 * round_)
        )
    assert thread.is_alive()
    stop.set()
    thread.join()
    assert fetched and all(fetched)


@pytest.mark.parametrize("to_gpu", [True, False])
@needs_gpu
def test_a_checkpoint_moves_between_devices(to_gpu):
    first, second = (Learner(SETTINGS, backend) for backend in (CPU, FUSED)[:: 1 if to_gpu else -1])
    first.learn(visits(TASTES, 200))
    second.load_state(state := first.state()())
    np.testing.assert_equal(second.state()(), state)
    second.learn(visits(TASTES, 200, seed=1))
    assert (second.state()()["items.rows"][:SHELF] != state["items.rows"][:SHELF]).any(axis=1).all()
