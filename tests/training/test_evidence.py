"""One user never makes a hit, many do, and evidence outweighs the lack of it."""

from functools import cache

import numpy as np
import pytest
from devices import FASTEST
from planted import START, clustered_model, history, random_snapshot

from tiderank.core.catalogue import Item
from tiderank.core.events import UNDATED, Events, History
from tiderank.ranking.model import Model
from tiderank.ranking.queries import similarity, trend
from tiderank.ranking.trend import NO_EVENTS
from tiderank.training.deltas import DeltaMaker
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
ARTICLES, READERS = 300, 2000
BLANK, STRANGER = ARTICLES, READERS  # An item and a user that the log lacks.
NO_POSITIONS = np.zeros(16, np.int64)
SEEDS = range(3)


@cache
def news():
    """Four days of readers, who mostly click on the newest articles and on a few of those most."""
    rng = np.random.default_rng(0)
    appeal, rows = rng.lognormal(0, 1.2, ARTICLES), []
    for reader in range(READERS):
        ages = 20 + (ARTICLES - 20) * reader / READERS - np.arange(ARTICLES)
        chances = appeal * (ages > 0) * 0.5 ** (np.abs(ages) / 10)
        clicked = rng.choice(ARTICLES, rng.integers(1, 4), replace=False, p=chances / chances.sum())
        rows += [(reader, article) for article in clicked]
    users, items = np.array(rows).T
    return Events(users, items, START + np.linspace(0, 4 * DAY, len(rows)))


def purchases(users, item, delays):
    times = news().times[-1] + np.array(delays, float)
    users, items = np.resize(users, len(times)), np.resize(item, len(times))
    return Events(users, items, times, np.full(len(times), 3, np.float32))


def new_learner(seed, *logs, state=None):
    """Fitted, unless it starts from a checkpoint."""
    learner = Learner(TrainingSettings(dimensions=32, max_passes=4, seed=seed), FASTEST)
    if state:
        learner.load_state(state)
    learner.reserve_items(BLANK + 1)
    for events in logs:
        learner.remember(events)
    if not state:
        learner.fit()
    return learner


@cache
def checkpoint(seed):
    return new_learner(seed, news()).state()()


def served(learner):
    return Model(DeltaMaker(learner).snapshot(NO_POSITIONS, 0)())


def streamed(seed, events):
    """The learner after these events, and the model that its deltas add up to."""
    learner = new_learner(seed, news(), state=checkpoint(seed))
    delta_maker = DeltaMaker(learner)
    model = Model(delta_maker.snapshot(NO_POSITIONS, 0)())
    for start in range(0, len(events), 50):
        learner.learn(events[start : start + 50])
        model = Model(delta_maker.delta(NO_POSITIONS, 0)(), model)
    return learner, model


def top_tens(model):
    """Of a newcomer, of recent readers, and of Trending at three half-lives."""
    log = news()
    pasts = [log[log.users == reader] for reader in range(READERS - 20, READERS)]
    queries = model.queries(
        [history(), *(History(past.items, past.times, now=log.times[-1]) for past in pasts)]
    )
    trends = [trend(model, half_life) for half_life in (900, HOUR, 16 * HOUR)]
    return [model.best(query, np.arange(model.size), 10).items for query in (*queries, *trends)]


def lists_with(item, model):
    return sum(item in items for items in top_tens(model))


ONE_USER = {
    "once": [1],
    "once, hours later": [6 * HOUR],
    "once, days later": [2 * DAY],
    "once, a year later": [YEAR],
    "after two silences": [YEAR, 2 * YEAR],
    "in a burst": 1 + np.arange(300),
    "in a burst, a year later": YEAR + np.arange(300),
    "every hour": HOUR * (1 + np.arange(200)),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("when", ONE_USER)
def test_one_user_lifts_a_blank_item_into_no_top_ten_even_after_a_restart(when, seed):
    events = purchases(STRANGER, BLANK, ONE_USER[when])
    learner, model = streamed(seed, events)
    assert not lists_with(BLANK, model)
    restarted = new_learner(seed, news(), events, state=learner.state()())
    assert not lists_with(BLANK, served(restarted))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("when", ["once", "in a burst, a year later"])
def test_nor_after_a_refit(when, seed):
    events = purchases(STRANGER, BLANK, ONE_USER[when])
    assert not lists_with(BLANK, served(new_learner(seed, news(), events)))


@pytest.mark.parametrize("when", [when for when in ONE_USER if ONE_USER[when][-1] > DAY])
def test_one_user_who_moves_the_clock_does_not_revive_an_old_item(when):
    old = np.bincount(news().items)[:100].argmax()
    assert not lists_with(old, streamed(0, purchases(STRANGER, old, ONE_USER[when]))[1])


def test_one_user_who_goes_through_the_catalogue_for_days_leaves_the_trend_standing():
    _, before = streamed(0, Events.none())
    _, after = streamed(0, purchases(STRANGER, np.arange(200), HOUR * (1 + np.arange(200))))
    assert len({*top_tens(before)[-1]} & {*top_tens(after)[-1]}) >= 9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("delay", [1, YEAR])
def test_a_hundred_users_make_a_hit_within_seconds(delay, seed):
    crowd = purchases(STRANGER + np.arange(100), BLANK, delay + np.arange(100) / 20)
    newcomer, *_, fastest, faster, default = top_tens(streamed(seed, crowd)[1])
    assert newcomer[0] == fastest[0] == faster[0] == default[0] == BLANK


@pytest.mark.parametrize("seed", SEEDS)
def test_one_user_cannot_do_it_through_the_tags_of_their_item(seed):
    learner = new_learner(seed, news(), state=checkpoint(seed))
    learner.describe([Item(n, str(n), tags=("unheard-of",)) for n in (BLANK, BLANK + 1)])
    learner.learn(purchases(STRANGER, BLANK, ONE_USER["in a burst"]))
    model = served(learner)
    assert lists_with(BLANK, model) == lists_with(BLANK + 1, model) == 0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("time", [UNDATED, START])
@pytest.mark.parametrize("viewers", [1, 3])
def test_the_one_item_that_went_with_another_beats_untouched_ones(viewers, time, seed):
    pen, ink, others = 3, 4, np.array([0, 1, 2, 4])
    learner = Learner(TrainingSettings(seed=seed), FASTEST)
    learner.describe([Item(n, str(n)) for n in range(5)])
    items = np.array([pen, ink] * viewers + [pen])
    learner.remember(Events(np.arange(len(items)) // 2, items, np.full(len(items), time)))
    learner.fit()
    model, just_pen = served(learner), History(np.array([pen]), np.array([time]))
    for query in (model.query(just_pen), similarity(model, just_pen.items)[0]):
        assert model.best(query, others, 4).items[0] == ink


def test_a_delta_tells_of_a_blank_items_first_user():
    learner, model = streamed(0, purchases(STRANGER, BLANK, [1]))
    query, one = model.query(history()), np.array([BLANK])
    assert model.scores(query, one) == pytest.approx(served(learner).scores(query, one), abs=1e-5)


@pytest.mark.parametrize("users", [1, 20, 400])
def test_deltas_add_up_to_a_snapshots_trend_during_a_silence_and_after(users):
    events = purchases(STRANGER + np.arange(users), BLANK, YEAR + np.arange(users))
    learner, model = streamed(0, events)
    np.testing.assert_array_equal(model.counts, served(learner).counts)


@pytest.mark.parametrize("stored", [0, 1e-7])  # Older snapshots marked a first user with this.
def test_blank_items_come_last_in_every_way_of_scoring(stored):
    embeddings = clustered_model(9000, 8).table[:, :8].copy()
    embeddings[:2000], embeddings[2000:4000] = 0, stored
    levels = np.zeros((9000, 8))  # So that counts make next to no difference.
    levels[:2000] = NO_EVENTS
    model = Model(random_snapshot(9000, embeddings=embeddings, levels=levels))
    query, items = model.query(history(5000)), np.arange(9100)
    scores, best = model.scores(query, items), model.best(query, items, len(items))
    np.testing.assert_allclose(best.scores, scores[best.items], atol=1e-5)
    assert best.items[:4000].min() >= 4000
    assert scores[2000:9000].min() > max(scores[:2000].max(), scores[9000:].max())
    np.testing.assert_allclose(model.rows(items) @ query, scores, atol=1e-5)  # As an index does.
    assert model.best(similarity(model, np.array([5000]))[0], items, 4000).items.min() >= 4000
    explored = model.scores(model.blanks_as_average(query), items)
    assert explored[:2000] == pytest.approx(scores[4000:9000].mean(), abs=0.1)
