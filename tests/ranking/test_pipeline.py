from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import START, history, random_snapshot

from tiderank.core.catalogue import Boost, Catalogue, Filter, Item
from tiderank.core.facets import Arrivals
from tiderank.core.sets import ItemSet
from tiderank.ranking.arrange import Arrangement, Diversity
from tiderank.ranking.item_table import Ranking
from tiderank.ranking.model import Model
from tiderank.ranking.pipeline import Request, Sources, recommend
from tiderank.ranking.queries import SimilarTo, Trend
from tiderank.ranking.reasons import reasons
from tiderank.ranking.retrieve import Scorer, Search
from tiderank.ranking.trend import NO_EVENTS, RATES

SIZE = 6000
NUMBERS = np.arange(SIZE)
IS_NEW = NUMBERS % 10 == 0
LEVELS = np.where(IS_NEW[:, None], NO_EVENTS, START * RATES + np.log(50))
MODEL = Model(random_snapshot(SIZE, levels=LEVELS))
QUERY = MODEL.query(HISTORY := history(1, 2))
BY_SCORE = np.argsort(-MODEL.table @ QUERY)
PLACES = np.argsort(BY_SCORE)
CATALOGUE = Catalogue()
for n in range(SIZE):  # One brand has all of the best thousand.
    CATALOGUE.put(Item(n, str(n), tags=(f"brand:{PLACES[n] // 1000}", f"colour:{n % 7}")))


class ExactIndex(Search):
    generation, items = 7, ItemSet.of(np.arange(SIZE))

    def __init__(self):
        self.searches = []

    def search(self, queries, k, eligible, of_items):
        self.searches.append((len(queries), of_items))
        orders = np.argsort(-queries @ MODEL.table.T)
        return [own.among(order)[:k] for own, order in zip(eligible, orders, strict=True)]


def request(k, eligible=NUMBERS >= 0, boosts=(), last=NUMBERS < 0, query=HISTORY, **wanted):
    excluded = {"seen": np.flatnonzero(~eligible)}
    return Request(query, Arrangement(k, **wanted), Filter(), excluded, boosts, NUMBERS[last])


def lists(requests, seed=0, index=None):
    sources, rng = Sources(CATALOGUE, MODEL, index or ExactIndex()), np.random.default_rng(seed)
    return [result.items.tolist() for result in recommend(requests, sources, START, rng)]


def listed(*arguments, seed=0, **options):
    return lists([request(*arguments, **options)], seed)[0]


def greedy(order, k, diversity):
    counts, kept = Counter(), []
    for item in order:
        tags = [tag for tag in CATALOGUE.item(item).tags if tag.startswith(diversity.tag_prefix)]
        if all(counts[tag] < diversity.max_per_tag for tag in tags):
            counts.update(tags)
            kept.append(item)
    return (kept + [item for item in order if item not in kept])[:k]


diversities = st.builds(
    Diversity, st.integers(1, 4), st.sampled_from(["", "brand:", "colour:", "x"])
)
masks = st.sampled_from([1, 2, 250, 1500]).map(lambda step: NUMBERS % step == 0) | st.just(
    NUMBERS < 0
)


@given(st.sampled_from([1, 5, 30]), masks, diversities)
def test_a_cap_is_the_greedy_choice_over_the_whole_catalogue(k, eligible, diversity):
    expected = greedy(BY_SCORE[eligible[BY_SCORE]].tolist(), k, diversity)
    assert listed(k, eligible, diversity=diversity) == expected


@given(
    st.sampled_from([1, 10, 400]),
    masks,
    st.none() | diversities,
    st.sampled_from([0, 0.3, 1]),
    masks,
)
def test_no_rule_changes_the_length_or_repeats_an_item(k, eligible, diversity, share, last):
    items = listed(k, eligible, last=last, diversity=diversity, explore_share=share)
    assert len(set(items)) == len(items) == min(k, eligible.sum())
    assert eligible[items].all()


@pytest.mark.parametrize(
    "boosts",
    [
        [Boost(100, item_id=str(BY_SCORE[-1]))],
        [Boost(-100, tag="brand:0")],
        [
            Boost(1, tag="colour:3"),
            Boost(2, tag="brand:1"),
            Boost(5, tag="none"),
            Boost(5, item_id="none"),
        ],
    ],
)
def test_boosts_are_exact_though_the_index_knows_nothing_of_them(boosts):
    added = [
        sum(b.amount for b in boosts if b.tag in i.tags or b.item_id == i.item_id)
        for i in map(CATALOGUE.item, range(SIZE))
    ]
    expected = np.argsort(-(MODEL.table @ QUERY + added))[:10].tolist()
    assert listed(10, boosts=boosts) == expected != listed(10)


def test_a_list_is_the_same_alone_and_in_a_group_with_other_rules():
    requests = [
        request(10),
        request(10, boosts=[Boost(3, tag="colour:1")]),
        request(10, query=SimilarTo(np.array([5]))),
        request(10, query=Trend(3600)),
        request(10, last=PLACES < 4),
        request(7, NUMBERS % 9 > 0, diversity=Diversity(2, "colour:")),
    ]
    assert lists(requests, index=(index := ExactIndex())) == [lists([own])[0] for own in requests]
    assert sorted(index.searches) == [(1, True), (4, False)]


def test_exploration_gives_its_share_to_new_items_that_suit_the_user_and_vary():
    eligible = ~IS_NEW | (PLACES > 100)  # No new item gets in by its score.
    drawn = [listed(10, eligible, seed=seed, explore_share=0.2) for seed in range(50)]
    for items in drawn:
        assert np.flatnonzero(IS_NEW[items]).tolist() == [4, 9]
        assert [item for item in items if not IS_NEW[item]] == listed(8, eligible)
    explored = [items[4] for items in drawn]
    assert len(set(explored)) > 20
    assert np.mean(PLACES[explored]) < SIZE / 3


def test_items_without_events_take_three_places_in_ten_unless_boosted_or_needed():
    eligible = IS_NEW | (PLACES > 2000)
    unsold, sold = (BY_SCORE[own[BY_SCORE]].tolist() for own in (IS_NEW, eligible & ~IS_NEW))
    assert listed(10, eligible) == unsold[:3] + sold[:7]
    pins = [Boost(100, item_id=str(item)) for item in unsold[20:25]]
    assert listed(10, eligible, pins) == unsold[20:25] + unsold[:3] + sold[:2]
    buried = [Boost(-100, tag=f"brand:{brand}") for brand in range(2, 6)]
    assert listed(10, eligible, buried) == unsold[:10]
    assert listed(10, IS_NEW | np.isin(NUMBERS, sold[:6])) == unsold[:10]


def test_exploration_favours_the_last_launches_over_stock_that_came_together(monkeypatch):
    launched = BY_SCORE[IS_NEW[BY_SCORE]][300:306]
    times = np.where(np.isin(NUMBERS, launched), START - 5, START - 60 - NUMBERS / 1e4)

    def arrive():
        monkeypatch.setattr(CATALOGUE, "_arrivals", arrivals := Arrivals())
        for item, time in enumerate(times):
            arrivals.change(item, time)

    arrive()
    eligible = ~IS_NEW | (PLACES > 1500)
    drawn = [listed(10, eligible, seed=seed, explore_share=0.1)[-1] for seed in range(100)]
    assert np.isin(drawn, launched).mean() > 0.9 and set(launched) <= set(drawn)
    monkeypatch.setattr("tiderank.ranking.explore._NEWEST", 6)
    assert set(launched) <= set(listed(10, eligible, explore_share=0.6))
    times -= 31 * 86_400
    arrive()
    assert listed(10, eligible, explore_share=0.5) == listed(10, eligible)


def test_exploration_neither_moves_a_pin_nor_digs_up_what_is_buried():
    eligible = ~IS_NEW | (NUMBERS <= 10)
    boosts = [Boost(100, item_id="0"), Boost(-100, item_id="10")]
    items = listed(10, eligible, boosts, explore_share=0.2)
    assert items == listed(10, eligible, boosts) and items[0] == 0


def test_a_share_under_one_item_is_met_on_average():
    eligible = ~IS_NEW | (PLACES > 100)
    counts = [
        IS_NEW[listed(5, eligible, seed=seed, explore_share=0.05)].sum() for seed in range(400)
    ]
    assert np.mean(counts) == pytest.approx(0.25, abs=0.07)


def test_an_item_is_new_with_no_events_or_with_a_few_recent_ones():
    day = 86_400
    cases = [(0, 0, True), (4, day, True), (5, day, False), (1, 30 * day, False)]
    with np.errstate(divide="ignore"):
        levels = np.array([(START - age) * RATES + np.log(users) for users, age, _ in cases])
    model = Model(random_snapshot(4, levels=levels))
    assert model.is_new.tolist() == [is_new for *_, is_new in cases]
    (found,) = reasons(
        [Scorer(model, None, QUERY)], [Ranking(np.arange(5), np.zeros(5, np.float32))]
    )
    assert [reason == "new" for reason in found] == [*model.is_new, True]
