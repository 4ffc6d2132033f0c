from dataclasses import replace

import numpy as np
import pytest
import torch
from devices import FASTEST
from planted import SHELF, START, history, recommend, share_on, visits

from tiderank.core.catalogue import Item
from tiderank.core.events import UNDATED, Events, History
from tiderank.core.sets import ItemSet
from tiderank.ranking.model import Model, UnsoundModelError
from tiderank.training import deltas as publishing
from tiderank.training.backend import REFERENCE
from tiderank.training.data.batches import Examples
from tiderank.training.data.keywords import title_words
from tiderank.training.deltas import DeltaMaker
from tiderank.training.learner import IncompatibleCheckpointError, Learner
from tiderank.training.model.towers import Blend
from tiderank.training.settings import TrainingSettings

TASTES = [(0, 0), (1, 1), (2, 2), (3, 3)]
NO_POSITIONS = np.zeros(16, np.int64)


def new_learner(backend=FASTEST, on_step=lambda _: None, **settings):
    settings = TrainingSettings(**{"dimensions": 32, "max_passes": 8} | settings)
    return Learner(settings, replace(backend, fused=backend.fused and settings.can_fuse), on_step)


def shelves(first, last):
    numbers = range(first * SHELF, (last + 1) * SHELF)
    return [Item(n, str(n), tags=(f"shelf-{n // SHELF}",)) for n in numbers]


def fitted(events, items=(), **settings):
    learner = new_learner(**settings)
    if items:
        learner.describe(items)
    learner.remember(events)
    learner.fit()
    return learner


def served(learner):
    return Model(DeltaMaker(learner).snapshot(NO_POSITIONS, 0)())


def top(learner, *items, k=10):
    model = served(learner)
    eligible = ItemSet.where(~np.isin(np.arange(model.size), items))
    return recommend(model, None, history(*items), eligible, k).items


@pytest.mark.parametrize(
    ("settings", "dated"),
    [
        ({}, False),
        ({"subset_size": 0}, True),
        *(({"objective": name}, True) for name in ("softmax", "batch-bpr", "bpr", "warp")),
        *(
            ({"estimator": estimator, "loss": loss}, True)
            for estimator in ("margin", "suppressed-margin", "sigmoid")
            for loss in ("log", "polynomial", "exponential")
        ),
    ],
    ids=str,
)
def test_each_taste_gets_its_own_list(settings, dated):
    events = visits(TASTES, 600)
    events = Events(events.users, events.items, events.times * dated)
    learner = fitted(events, **{"subset_size": 32} | settings)
    for shelf in range(4):
        assert share_on(shelf, top(learner, shelf * SHELF, shelf * SHELF + 1)) == 1


@pytest.mark.parametrize("length", [0, 1, 2, 7, 260])
@pytest.mark.parametrize(("dated", "idle"), [(True, 0), (True, 7200), (False, 0)])
def test_a_worker_serves_the_scores_that_pytorch_trains(length, dated, idle):
    learner = fitted(visits(TASTES, 200), shelves(0, 3), backend=REFERENCE)
    rng = np.random.default_rng(length)
    times = START + 1e4 + np.cumsum(rng.exponential(500, length)) if dated else [UNDATED] * length
    past = History(rng.integers(0, 4 * SHELF, length), np.array(times, float))
    learner.buffer.add(Events(np.full(length, -1), past.items, past.times))
    if idle and length:
        past = past._replace(now=past.times[-1] + idle + 0.01)
        learner.buffer.add(Events(np.array([-2]), np.array([0]), np.array([past.now])))
    model, moment = served(learner), learner.buffer.size
    learner.buffer.add(Events(np.array([-1]), np.array([0]), np.array([START + 1e6])))

    plan = Examples(*map(np.array, ([moment], [1], [moment], [True])), moment).plan()
    batch = learner._batcher.batch(plan, torch.Generator())
    scores = learner._scores(batch, learner._plain.read(batch))
    expected = scores.matrix()[0].detach()
    negatives = batch.subset.items[batch.subset.sampling_weights > 0].numpy()
    assert len(negatives) == 4 * SHELF
    np.testing.assert_allclose(model.scores(model.query(past), negatives), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_new_item_stands_among_its_neighbours_and_stays_there_while_it_waits_for_events(seed):
    learner, new = fitted(visits(TASTES, 600), shelves(0, 3), seed=seed), 4 * SHELF
    learner.describe([Item(new, "new", tags=("shelf-2", "a-new-tag"))])
    learner.learn(visits(TASTES, 300, seed=1, first_user=1000, start=START + 1e4))
    assert new in top(learner, 2 * SHELF, 2 * SHELF + 1, k=SHELF)
    assert new not in top(learner, 0, 1, k=SHELF - 2)  # The rest of that shelf.


@pytest.mark.parametrize("seed", range(4))
def test_items_of_which_nothing_is_known_do_not_crowd_out_a_taste(seed):
    blanks = [Item(n, str(n)) for n in range(200)]
    model = served(fitted(visits(TASTES[:2], 400), blanks, seed=seed))
    unmet_too = np.arange(300) > 1
    assert (
        share_on(0, recommend(model, None, history(0, 1), ItemSet.where(unmet_too), 15).items) == 1
    )


def test_it_grows_is_saved_restarts_and_learns_again_and_again():
    log = [visits(TASTES[:2], 300)]
    learner = fitted(log[0], shelves(0, 1))
    for shelf in (2, 3, 4):
        state, before = learner.state()(), served(learner).table
        learner = new_learner()
        learner.load_state(state)
        learner.describe(shelves(0, shelf - 1))
        for events in log:
            learner.remember(events)
        np.testing.assert_array_equal(served(learner).table, before)
        np.testing.assert_equal(learner.state()(), state)

        routes = [(s, s) for s in range(shelf + 1)]
        log.append(visits(routes, 500, shelf, first_user=1000 * shelf, start=START + 1e4 * shelf))
        learner.describe(shelves(shelf, shelf))
        learner.learn(log[-1])
        for taste in range(shelf + 1):
            assert share_on(taste, top(learner, taste * SHELF, taste * SHELF + 1)) == 1


def test_a_checkpoint_of_another_width_is_refused():
    with pytest.raises(IncompatibleCheckpointError):
        new_learner(dimensions=16).load_state(new_learner().state()())


@pytest.mark.parametrize("items", [0, 1, 10])
def test_tiny_catalogues_stay_finite(items):
    events = Events(np.arange(items * 3) % 2, np.arange(items * 3) // 3, np.full(items * 3, START))
    learner = fitted(events)
    learner.learn(events[:1])
    assert len(top(learner, k=20)) == items


def test_a_fit_on_noise_stops_long_before_its_limit():
    rng, examples = np.random.default_rng(0), []
    learner = new_learner(
        on_step=lambda s: examples.append(s.examples), dimensions=16, max_passes=1000
    )
    learner.remember(Events(*rng.integers(0, 200, (2, 10_000)), START + np.arange(10_000)))
    learner.fit()
    assert sum(examples) < 50 * 10_000


def test_replay_is_bounded_by_the_new_events():
    examples = []
    learner = new_learner(on_step=lambda step: examples.append(step.examples), dimensions=16)
    learner.remember(visits(TASTES, 100))
    trickle = visits(TASTES, 25, first_user=500)
    for place in range(len(trickle)):
        learner.learn(trickle[place : place + 1])
    assert len(trickle) < sum(examples) <= 2 * len(trickle)


def test_replay_of_a_long_log_does_not_outvote_a_shift():
    def next_shelves():
        return [set(top(learner, shelf * SHELF) // SHELF) for shelf in (0, 1)]

    log = visits([(0, 2, 2), (1, 3, 3)], 40_000, each=1)
    learner = fitted(log, max_passes=1)
    assert next_shelves() == [{2}, {3}]
    shift = visits([(0, 3, 3), (1, 2, 2)], 24_000, 1, 40_000, START + len(log), each=1)
    for start in range(0, len(shift), 900):
        learner.learn(shift[start : start + 900])
    assert next_shelves() == [{3}, {2}]


def test_without_replay_a_step_holds_only_new_events():
    examples = []
    learner = new_learner(on_step=lambda step: examples.append(step.examples), batch_size=256)
    learner.remember(visits(TASTES, 100))
    learner.learn(visits(TASTES, 100, first_user=500), with_replay=False)
    assert examples == [256, 256, 88]


def test_a_delta_is_bounded_and_holds_the_new_items_and_the_rows_that_moved_most(monkeypatch):
    monkeypatch.setattr(publishing, "MAX_MOVED_ROWS", 10)
    learner, old = fitted(visits(TASTES, 200)), np.arange(4 * SHELF)
    delta_maker = DeltaMaker(learner)
    model = Model(delta_maker.snapshot(NO_POSITIONS, 0)())
    learner.learn(visits([(0, 4)], 50, first_user=500, start=START + 1e4))
    distances = np.linalg.norm(
        learner.embeddings(torch.tensor(old, device=learner.device)).cpu().numpy()
        - model.table[:, :32],
        axis=1,
    )
    delta = delta_maker.delta(NO_POSITIONS, 0)()
    assert set(delta.moved) == {*np.argsort(-distances)[:10], *range(len(old), delta.size)}
    patched, whole = Model(delta, model), served(learner)
    np.testing.assert_allclose(patched.table[delta.moved], whole.table[delta.moved], atol=1e-6)
    np.testing.assert_array_equal(patched.table[:, 32:], whole.table[:, 32:])


def test_the_trend_outlasts_a_silence_until_new_events_replace_it():
    learner, year_later = fitted(visits([(0,)], 100)), START + 365 * 86_400
    delta_maker = DeltaMaker(learner)
    model = Model(delta_maker.snapshot(NO_POSITIONS, 0)())
    counts = np.expm1(model.counts)
    for new_events, share in [(1, 0.5**0.1), (9, 0.5), (200, 0)]:
        users = np.arange(new_events)
        learner.learn(Events(users, np.full(new_events, SHELF), np.full(new_events, year_later)))
        model = Model(delta_maker.delta(NO_POSITIONS, 0)(), model)
        served_counts = np.expm1(model.counts[:SHELF])
        np.testing.assert_allclose(served_counts[:, :-2], share * counts[:, :-2], atol=1e-3)
        np.testing.assert_allclose(served_counts[:, -1], counts[:, -1], atol=1e-3)


def test_merged_visitors_count_once_and_still_do_after_a_checkpoint():
    steps, log, hit = [], visits(TASTES, 100), 4 * SHELF
    learner = fitted(log, on_step=steps.append)
    visitors, users = np.arange(1000, 1060), np.arange(2000, 2060)
    late = Events(np.append(visitors, users), np.full(120, hit), START + 600 + np.arange(120.0))
    learner.learn(late)
    delta_maker = DeltaMaker(learner)
    model = Model(delta_maker.snapshot(NO_POSITIONS, 0)())
    assert np.expm1(model.counts[hit, -1]) == pytest.approx(120, abs=0.01)

    steps.clear()
    for _ in range(2):
        learner.merge_users([*zip(visitors.tolist(), users.tolist(), strict=True), (-1, -2)])
        model = Model(delta_maker.delta(NO_POSITIONS, 0)(), model)
        assert np.expm1(model.counts[hit, -1]) == pytest.approx(60, abs=0.01)
    assert not steps

    restarted = new_learner()
    restarted.load_state(learner.state()())
    restarted.remember(log)
    restarted.remember(replace(late, users=np.tile(users, 2)))
    np.testing.assert_allclose(served(restarted).table, model.table, atol=1e-5)


def test_a_diverged_model_is_never_published():
    learner = fitted(visits(TASTES, 50))
    delta_maker = DeltaMaker(learner)
    model = Model(delta_maker.snapshot(NO_POSITIONS, 0)())
    learner.network.items.rows[3] = torch.nan
    learner.learn(visits(TASTES, 10, first_user=500))
    with pytest.raises(UnsoundModelError):
        Model(delta_maker.delta(NO_POSITIONS, 0)(), model)


@pytest.mark.parametrize("seed", range(3))
def test_attributes_that_say_nothing_do_not_spoil_known_items(seed):
    rng = np.random.default_rng(seed)
    noise = [
        Item(n, "", f"word{rng.integers(9)} thing", (str(rng.integers(5)),))
        for n in range(4 * SHELF)
    ]
    learner = fitted(visits(TASTES, 600), noise, seed=seed)
    for shelf in range(4):
        assert share_on(shelf, top(learner, shelf * SHELF, shelf * SHELF + 1)) == 1


@pytest.mark.parametrize("seed", [2, 3])
def test_in_a_small_log_items_with_one_event_do_not_lead_for_having_so_few(seed):
    rare = Events(np.full(20, -1), 2 * SHELF + np.arange(20), START + 1e8 + np.arange(20) / 50)
    learner = new_learner(dimensions=192, max_passes=20, seed=seed)
    learner.remember(visits(TASTES[:2], 300))
    learner.remember(rare)
    learner.fit()
    model, just_now = served(learner), History(np.array([SHELF, SHELF + 1]), rare.times[-2:])
    assert model.query(just_now)[-8:].sum() > -1e-6
    assert (
        share_on(1, recommend(model, None, just_now, ItemSet.of(np.arange(model.size)), 10).items)
        == 1
    )


def test_a_weightier_event_teaches_more():
    events = visits([(0, 1), (0, 2)], 600, each=1)
    leads = []
    for weight in (1 / 3, 1, 3):
        weights = np.where(events.items // SHELF == 1, weight, 1).astype(np.float32)
        model = served(fitted(Events(events.users, events.items, events.times, weights)))
        scores = (model.table @ model.query(history(0))).reshape(-1, SHELF).mean(axis=1)
        leads.append(scores[1] - scores[2])
    assert leads[0] + 0.1 < leads[1] < leads[2] - 0.1


@pytest.mark.parametrize(
    ("title", "words"),
    [
        ("The Tent, the 2-person TENT (2024)", ["the", "tent", "person", "2024"]),
        ("Straße किताब", ["strasse", "किताब"]),
        ("新型帐篷 pro", ["新型", "型帐", "帐篷", "pro"]),
    ],
)
def test_the_words_of_a_title(title, words):
    assert [word[1:] for word in title_words(title)] == words


def test_the_trend_weights_stop_at_a_sum_of_zero_and_recover_from_there():
    blend, context = Blend(torch.Generator(), learns_scale=True), torch.ones(1, 7)

    def sum_after_pushing(direction, steps):
        for _ in range(steps):
            total = blend(context, torch.tensor([True]))[1].sum()
            (-direction * total).backward()
            blend.update(0.1, torch.tensor(1.0))
        return total.item()

    assert sum_after_pushing(-1, 200) == pytest.approx(0, abs=1e-6)
    assert sum_after_pushing(1, 10) > 1
