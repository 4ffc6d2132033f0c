"""Embeddings and long texts place an item. Item n is planted on shelf n // SHELF, as elsewhere."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from devices import FASTEST
from planted import SHELF, START, history, recommend, share_on, visits

from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.core.sets import ItemSet
from tiderank.ranking.model import Model
from tiderank.ranking.queries import similarity
from tiderank.store.files import ModelFiles
from tiderank.training.data.attributes import Attributes
from tiderank.training.data.keywords import MOST_KEYWORDS
from tiderank.training.deltas import DeltaMaker
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings

TASTES = [(0, 0), (1, 1), (2, 2), (3, 3)]
SIZE = 4 * SHELF
NO_POSITIONS = np.zeros(16, np.int64)
LOG = visits(TASTES, 400)


def embedded(number, shelf=None, length=48):
    """Neither centred nor normalised: all share a large offset, and their lengths differ."""
    rng, shelf = np.random.default_rng(number), number // SHELF if shelf is None else shelf
    centre = np.random.default_rng([shelf, length]).normal(size=length)
    vector = (10 + centre + rng.normal(0, 0.7, length)) * rng.uniform(0.1, 100)
    return Item(number, str(number), embedding=vector.astype("<f4").tobytes())


def sentence(topic, length=12):
    return " ".join(f"{topic}w{place}" for place in range(length)) + ". "


def described(number, shelf=None):
    """The shop's boilerplate, a seller's, words of its own, and only then the shelf's."""
    rng, shelf = np.random.default_rng(number), number // SHELF if shelf is None else shelf
    shop = "".join(sentence(f"shop{n}") for n in range(20))
    seller = "".join(sentence(f"seller{number % 7}x{n}") for n in range(5))
    telling = " ".join(f"shelf{shelf}w{word}" for word in rng.choice(8, 4, replace=False))
    text = f"{shop}{seller}{sentence(f'own{number}', 30)}<p>The {telling} for item{number}</p>"
    return Item(number, str(number), description=text)


def titled(number, shelf=None):
    shelf = number // SHELF if shelf is None else shelf
    return Item(number, str(number), f"{sentence('shop', 20)} shelf{shelf} item{number}")


def new_learner(seed=0):
    return Learner(TrainingSettings(dimensions=32, max_passes=6, seed=seed), FASTEST)


def fitted(items, events=LOG, seed=0, at_once=SIZE):
    learner = new_learner(seed)
    describe(learner, items, at_once)
    learner.remember(events)
    learner.fit()
    return learner


def describe(learner, items, at_once):
    return sum(learner.describe(items[n : n + at_once]) for n in range(0, len(items), at_once))


def names(attributes, item):
    known, items = list(attributes.numbers), attributes.by_item.starts.new_tensor([item])
    return [known[number].lstrip("\0") for number in attributes.by_item.whole(items)[1].tolist()]


def all_names(learner):
    return [names(learner._attributes, item) for item in range(learner.buffer.item_count)]


def attributes_of(items):
    attributes = Attributes(torch.device("cpu"))
    attributes.by_item.reserve(len(items))
    attributes.describe(items)
    attributes.cluster()
    return attributes


def after_one_delta(learner, items):
    delta_maker = DeltaMaker(learner)
    model = Model(delta_maker.snapshot(NO_POSITIONS, 0)())
    learner.describe(items)
    return Model(delta_maker.delta(NO_POSITIONS, 0)(), model)


def similar(model, item, among, k):
    return np.argsort(-model.scores(similarity(model, np.array([item]))[0], np.arange(among)))[:k]


def assert_places_new_items(learner, make):
    model = after_one_delta(learner, [make(SIZE + shelf, shelf) for shelf in range(4)])
    for shelf in range(4):
        assert share_on(shelf, similar(model, SIZE + shelf, SIZE, k=10)) == 1
        seen = shelf * SHELF, shelf * SHELF + 1
        unseen = ItemSet.where(~np.isin(np.arange(model.size), seen))
        listed = recommend(model, None, history(*seen), unseen, SHELF).items
        assert listed[listed >= SIZE][:1].tolist() == [SIZE + shelf]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [embedded, described, titled])
def test_a_new_item_stands_beside_its_like_in_the_next_delta(make, seed):
    assert_places_new_items(fitted([make(n) for n in range(SIZE)], seed=seed), make)


@pytest.mark.parametrize("length", [16, 300, 4096])
def test_embeddings_of_any_length(length):
    learner = fitted([embedded(n, length=length) for n in range(SIZE)])
    assert_places_new_items(learner, lambda n, shelf: embedded(n, shelf, length))


@pytest.mark.parametrize("seed", range(5))
def test_a_catalogue_of_twenty_items(seed):
    users, rng = np.arange(200).repeat(3), np.random.default_rng(seed)
    items = users % 4 * 5 + np.concatenate([rng.permutation(5)[:3] for _ in range(200)])
    log = Events(users, items, START + np.arange(600.0))
    learner = fitted([embedded(n, n // 5) for n in range(20)], log, seed)
    model = after_one_delta(learner, [embedded(20 + shelf, shelf) for shelf in range(4)])
    for shelf in range(4):
        assert set(similar(model, 20 + shelf, 20, k=3) // 5) == {shelf}


@pytest.mark.parametrize("at_once", [1, 7])
def test_before_the_first_events_batches_make_no_difference(at_once):
    items = [embedded(n) for n in range(SIZE)]
    assert all_names(fitted(items, LOG[:1], at_once=at_once)) == all_names(fitted(items, LOG[:1]))


@pytest.mark.parametrize("at_once", [1, 7, SIZE])
def test_embeddings_that_come_after_the_fit_ask_for_a_refit_and_are_learned_without_one(at_once):
    learner, order = fitted([]), np.random.default_rng(0).permutation(SIZE).tolist()
    assert describe(learner, [embedded(n) for n in order], at_once) >= len(LOG)
    assert all(all_names(learner))
    learner.learn(visits(TASTES, 400, seed=1, first_user=1000, start=START + 1e4))
    assert_places_new_items(learner, embedded)


def test_a_growing_catalogue_gets_finer_clusters_and_keeps_the_trained_ones():
    learner = fitted([embedded(n) for n in range(SIZE)])
    before = all_names(learner)
    assert describe(learner, [embedded(n) for n in range(SIZE, SIZE + 90)], 1) == 0
    assert describe(learner, [embedded(n) for n in range(SIZE + 90, 2 * SIZE)], 1) == len(LOG)
    assert [own[:-1] for own in all_names(learner)[:SIZE]] == before


def test_an_embedding_of_a_new_length_inherits_nothing():
    learner = fitted([embedded(n) for n in range(SIZE)])
    before = set().union(*all_names(learner))
    learner.describe([Item(n, str(n)) for n in range(SIZE)])
    assert not any(all_names(learner))
    assert learner.describe([embedded(n, length=20) for n in range(SIZE)]) == len(LOG)
    assert before.isdisjoint(set().union(*all_names(learner)))


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_an_embedding_without_a_direction_counts_as_none(value):
    odd = Item(SIZE, "", embedding=np.full(48, value, "<f4").tobytes())
    attributes = attributes_of([*map(embedded, range(SIZE)), odd])
    assert names(attributes, 0) and not names(attributes, SIZE)


def test_equal_embeddings_get_equal_attributes():
    attributes = attributes_of([replace(embedded(0), number=n) for n in range(30)])
    assert len({tuple(names(attributes, n)) for n in range(30)}) == 1


def whole(number):
    return replace(described(number), embedding=embedded(number, length=300).embedding)


@pytest.mark.parametrize("at_once", [1, 1000])
def test_a_restart_gives_the_same_attributes(at_once, tmp_path):
    items, files = [whole(n) for n in range(2 * SIZE + 20)], ModelFiles(str(tmp_path))
    learner = fitted(items[:SIZE])
    describe(learner, items[SIZE:], 9)
    files.write("checkpoint", 1, state := learner.state()())
    restarted = new_learner()
    restarted.load_state(files.read("checkpoint", 1))
    describe(restarted, items[::-1], at_once)
    restarted.remember(LOG)
    assert all_names(restarted) == all_names(learner)
    np.testing.assert_equal(restarted.state()(), state)
    assert restarted.describe(items) == 0


def test_a_checkpoint_from_before_there_were_any_still_loads():
    state = fitted([Item(n, str(n), "a short title", ("tag",)) for n in range(SIZE)]).state()()
    assert not [name for name in state if name.startswith(("clusters", "keywords"))]
    (restarted := new_learner()).load_state(state)
    restarted.describe([whole(n) for n in range(SIZE)])
    restarted.remember(LOG)
    assert {name[:5] for name in all_names(restarted)[0]} >= {"shelf", "clust"}


def test_a_seed_decides_the_attributes():
    first, second = (fitted([whole(n) for n in range(SIZE)], LOG[:1]) for _ in range(2))
    assert all_names(first) == all_names(second)


def test_keywords_are_few_and_the_telling_ones_come_first():
    attributes = attributes_of([described(n) for n in range(SIZE)])
    for item in range(SIZE):
        own = names(attributes, item)
        assert len(own) <= MOST_KEYWORDS
        assert all(word.startswith(f"shelf{item // SHELF}") for word in own[:4])


def test_edits_to_one_sentence_leave_the_telling_words():
    attributes = attributes_of([described(n) for n in range(SIZE)])
    item, telling = described(0), set(names(attributes, 0)[:4])
    for edit in range(5):
        attributes.describe([replace(item, description=item.description + sentence(f"e{edit}"))])
        assert telling <= set(names(attributes, 0))
    attributes.describe([Item(0, "0")])
    assert not names(attributes, 0)


@pytest.mark.parametrize("seed", range(3))
def test_descriptions_that_say_nothing_do_not_drown_a_tag(seed):
    def make(number, shelf=None):
        words = np.random.default_rng([seed, number]).integers(2000, size=200)
        tag = str(number // SHELF if shelf is None else shelf)
        return Item(number, "", tags=(tag,), description=" ".join(f"w{word}" for word in words))

    assert_places_new_items(fitted([make(n) for n in range(SIZE)], seed=seed), make)


def test_a_lone_long_title_keeps_its_first_words():
    assert names(attributes_of([titled(0)]), 0) == [f"shopw{place}" for place in range(16)]
