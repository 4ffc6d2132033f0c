"""What a shop sees once a model is trained."""

import math
import time

import pytest
from harness import eventually

from tiderank.client import Boost, Event, EventType, Filter, Item


def departments(reply):
    return {item_id.partition("-")[0] for item_id in reply.item_ids}


def learn(shop, events=(), items=()):
    shop.client.upsert_items(items)
    shop.client.record_events(events)
    shop.client.wait_until_learned(60)


def test_similar_items_for_one_item_a_basket_and_an_unknown_one(shop):
    one = shop.client.similar_items("coffee-1")
    assert departments(one) == {"coffee"} and "coffee-1" not in one.item_ids
    assert {item.reason for item in one.items} == {"taste"}
    basket = shop.client.similar_items(["coffee-1", "pets-1"], 60)
    for department in ("coffee", "pets"):
        assert sum(item_id.startswith(department) for item_id in basket.item_ids) >= 20
    assert not {"coffee-1", "pets-1"} & set(basket.item_ids)
    assert (
        shop.client.similar_items("unknown").item_ids == shop.client.recommend("newcomer").item_ids
    )


def test_a_batch_gives_each_user_the_list_of_their_own_call(shop):
    users = [f"shopper-{n}" for n in range(1, 1103)]
    lists = shop.client.batch_recommend(users, 5)
    assert len(lists) == len(users) == len({reply.recommendation_id for reply in lists})
    for place in (0, 99, 100, 1101):
        assert lists[place].items == shop.client.recommend(users[place], 5).items


def test_ranking_explaining_and_recommending_agree(shop):
    client, visit = shop.client, {"recent_item_ids": ["music-1", "garden-2", "garden-3"]}
    visit["boosts"] = [Boost(0.5, tag="pro")]
    best = client.recommend("newcomer", 300, **visit).items
    assert client.rank_items("newcomer", [i.item_id for i in best[::-7]], **visit).item_ids == [
        i.item_id for i in best[::-7][::-1]
    ]
    for place in (0, 10, 299):
        why = client.explain("newcomer", best[place].item_id, **visit)
        assert (why.removed_by, why.rank, why.reason) == ("", place + 1, best[place].reason)
        assert why.taste + why.trend + why.boost == pytest.approx(best[place].score, abs=1e-4)
    assert best[0].reason == "taste"
    assert client.explain("newcomer", "music-2", **visit).influences[0].item_id == "music-1"
    assert (
        client.explain("newcomer", "garden-9", **visit).influences[0].item_id.startswith("garden")
    )
    assert client.explain("newcomer", "no-such-item").removed_by == "unknown"
    assert {item.reason for item in client.recommend("newcomer").items} == {"trending"}


def test_a_dislike_never_counts_in_its_items_favour(shop):
    for user_id, dislike in (("grump", "dislike"), ("skipper", "skip")):
        shop.client.record_events([Event(user_id, "music-1"), Event(user_id, "music-1", dislike)])
        assert shop.client.explain(user_id, "music-2").influences == []
        assert "music-1" not in shop.client.recommend(user_id, 1000, include_seen=True).item_ids
    types = shop.client.status().event_types
    assert (types["skip"], types["view"].treatment) == (EventType(1, -1, "dislike"), "interest")


@pytest.mark.parametrize("call", ["recommend", "similar_items", "trending"])
def test_pages_never_repeat_while_events_arrive_and_models_change(shop, call):
    arguments = {"recommend": ["shopper-1"], "similar_items": ["pets-3"], "trending": []}[call]
    found, versions, token = [], set(), ""
    while token or not found:
        reply = getattr(shop.client, call)(*arguments, k=90, page_token=token, explore_share=0.1)
        found, token = found + reply.item_ids, reply.next_page_token
        versions.add(reply.model_version)
        learn(shop, [Event(f"{call}-{len(found)}-{n}", f"baking-{1 + n}") for n in range(20)])
    assert len(versions) == 4
    assert sorted(found) == sorted(getattr(shop.client, call)(*arguments, k=1000).item_ids)


def test_a_new_item_is_placed_by_the_words_of_its_title(shop):
    learn(shop, items=[Item("untagged", "Gooseneck kettle, matte black"), Item("strange", "Zxqv")])
    assert departments(shop.client.similar_items("untagged", 5)) == {"coffee"}
    ranks = [
        shop.client.explain("", "untagged", recent_item_ids=[i]).rank
        for i in ("coffee-1", "pets-1")
    ]
    assert ranks[0] <= 80 and ranks[1] > 160  # Of 320, in departments of 40.
    assert set(shop.client.trending(1000).item_ids[-2:]) == {"untagged", "strange"}
    explored = shop.client.recommend("shopper-2", explore_share=0.2).items
    assert [(i.item_id in ("untagged", "strange"), i.reason) for i in explored[4::5]] == [
        (True, "new")
    ] * 2


def test_a_crowd_makes_a_trend_and_one_user_or_a_backfill_does_not(shop):
    client, now = shop.client, time.time()
    spammed, wanted, old = client.trending(300, half_life=1e9).item_ids[-3:]
    learn(shop, [Event("bot", spammed, "purchase", now - n / 100) for n in range(1000)])
    learn(shop, [Event(f"crowd-{n}", wanted) for n in range(20)])
    assert client.explain("newcomer", wanted).rank < client.explain("newcomer", spammed).rank
    learn(shop, [Event(f"old-{n}", old, time=now - 400 * 86_400) for n in range(500)])
    scores = {item.item_id: item.score for item in client.trending(1000, half_life=900).items}
    assert max(scores, key=scores.get) == wanted
    assert scores[old] < 0.1 and scores[spammed] == pytest.approx(math.log(1 + 1), rel=0.2)
    assert client.trending(1, half_life=1e9).item_ids == [old]


def test_a_hidden_item_still_teaches(shop):
    learn(shop, items=[Item("withdrawn", hidden=True)])
    visits = [
        ("withdrawn", f"drawing-{1 + n % 40}", f"drawing-{1 + (n + 7) % 40}") for n in range(300)
    ]
    learn(shop, [Event(f"fan-{n}", item) for n, visit in enumerate(visits) for item in visit])
    assert departments(shop.client.recommend(recent_item_ids=["withdrawn"])) == {"drawing"}


def test_click_through_shows_in_the_metrics_and_impressions_expire(shop):
    def counts():
        quoting = [
            shop.metric("tiderank_list_events_total", list="similar", type=t) or 0
            for t in ("impression", "click")
        ]
        return [shop.metric("tiderank_lists_total", list="similar") or 0, *quoting]

    before, reply = counts(), shop.client.similar_items("pets-1", 3)
    shown = [
        Event("viewer", i, "impression", recommendation_id=reply.recommendation_id)
        for i in reply.item_ids
    ]
    click = Event("viewer", reply.item_ids[0], "click", recommendation_id=reply.recommendation_id)
    shop.client.record_events(
        [*shown, click, click, Event("other", "pets-1", recommendation_id="RID-1")]
    )
    assert [b - a for a, b in zip(before, counts(), strict=True)] == [1, 3, 1]
    these = Filter(only_item_ids=reply.item_ids)
    assert set(shop.client.recommend("viewer", filter=these).item_ids) == set(reply.item_ids[1:])
    eventually(lambda: [e.type for e in shop.client.history("viewer")] == ["click"], "they expire")
    assert "impression" not in shop.client.status().event_types


def test_an_idle_server_trains_and_publishes_nothing(shop):
    def work():
        return shop.client.wait_until_learned(60).model_version, shop.metric(
            "tiderank_trainer_examples_total"
        )

    before = work()
    time.sleep(1.5)
    assert work() == before
    assert shop.client.status().training_state == "idle"
