"""The rows that a shop shows, from a server whose ranker has been trained."""

import time

import pytest
from grocer import DAY, households
from harness import Server, eventually

from tiderank.client import Boost, Diversity, Event, Filter, Item, Seen, TiderankError

NOW = time.time()
BOUGHT = [Seen("purchase")]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    rows = households(start=NOW - 141 * DAY)
    with Server(tmp_path_factory.mktemp("grocer"), "--erasure-seconds", "1") as server:
        names = {row.item_id for row in rows}
        server.client.upsert_items(Item(n, n.title(), [n.partition("-")[0]]) for n in sorted(names))
        server.client.upsert_items(Item(f"unsold-{n}", tags=["food"]) for n in range(300))
        server.client.record_events(Event(*row[:4], context=row.context) for row in rows)
        server.client.wait_until_learned(120)
        yield server.client


def record(client, events):
    client.record_events(events)
    client.wait_until_learned(60)


def order(user_id, item_ids, days_ago):
    return [Event(user_id, item_id, "purchase", NOW - days_ago * DAY) for item_id in item_ids]


def test_habits_lead_the_next_visit_and_explain_says_so(client):
    for week in range(1, 9):
        lines = ["food-1", f"food-{20 + week}", *["food-2"][: week % 2 == 0]]
        client.record_events(order("regular", lines, 7 * week))
    client.wait_until_learned(60)
    row = client.recommend("regular", 2, include_seen=True)
    assert set(row.item_ids) == {"food-1", "food-2"}
    for place, item in enumerate(row.items, 1):
        why = client.explain("regular", item.item_id, include_seen=True)
        assert (why.rank, why.score) == (place, pytest.approx(item.score, abs=1e-4))
        assert why.taste + why.trend + why.boost == pytest.approx(why.score, abs=1e-4)
    assert "bought every 2 weeks" in client.explain("regular", "food-2").because
    assert "bought every week" in client.explain("regular", "food-1").because
    ranked = client.rank_items("regular", ["food-77", "food-21", "food-1"])
    assert ranked.item_ids[0] == "food-1"


def test_only_seen_gives_buy_it_again_and_recently_viewed(client):
    viewed = [Event("browser", "phone-1", time=NOW - 9 * DAY), Event("browser", "phone-2")]
    record(client, [*order("browser", ["food-3"], 20), *order("browser", ["food-4"], 1), *viewed])
    assert set(client.recommend("browser", only_seen=BOUGHT).item_ids) == {"food-3", "food-4"}
    assert client.recommend("browser", only_seen=[Seen("view", DAY)]).item_ids == ["phone-2"]
    not_just_now = client.recommend("browser", only_seen=BOUGHT, seen=[Seen("purchase", 2 * DAY)])
    assert (not_just_now.item_ids, not_just_now.next_page_token) == (["food-3"], "")
    assert client.recommend("newcomer", only_seen=[Seen()]).items == []
    assert client.explain("browser", "food-5", only_seen=BOUGHT).removed_by == "only_seen"


def test_bought_together_gives_the_case_and_not_the_phones_viewed_beside_it(client):
    row = client.bought_together("phone-3", 20)
    assert (row.items[0].item_id, row.items[0].reason, len(row.items)) == ("case-3", "together", 20)
    assert not any(i.item_id.startswith("phone") for i in row.items if i.reason == "together")
    assert set(client.bought_together(["phone-1", "phone-2"], 2).item_ids) == {"case-1", "case-2"}
    assert (
        "case-3" not in client.bought_together("phone-3", filter=Filter(no_tags=["case"])).item_ids
    )
    assert client.bought_together("unknown").item_ids == client.similar_items("unknown").item_ids

    client.upsert_items([Item("phone-new", "Phone-New", ["phone"])])
    client.wait_until_learned(60)
    assert client.bought_together("phone-new").item_ids[0].startswith("case")


def test_a_pair_takes_two_users_and_goes_with_one_of_them(client):
    def is_paired():
        return "together" in {
            i.reason for i in client.bought_together("rare", 500).items if i.item_id == "secret"
        }

    record(client, [e for days in (3, 2, 1) for e in order("first", ["rare", "secret"], days)])
    assert not is_paired()
    record(client, order("second", ["rare", "secret"], 1))
    assert is_paired()
    client.delete_user("second")
    eventually(lambda: not is_paired(), "the pair is forgotten", 60)


def test_the_sequence_of_an_orders_lines_does_not_change_the_next_list(client):
    lines = ["food-5", "phone-1", "food-9", "local-de-1"]
    record(client, [*order("forwards", lines, 2), *order("backwards", lines[::-1], 2)])
    forwards, backwards = client.batch_recommend(["forwards", "backwards"], 20, include_seen=True)
    assert forwards.item_ids == backwards.item_ids


def test_a_request_without_a_context_takes_that_of_the_last_event(client):
    record(client, [Event("traveller", "food-1", time=NOW - DAY, context=["country:fr"])])
    stored, given, other = (
        client.explain("traveller", "local-fr-1", context=context)
        for context in ([], ["country:fr"], ["country:de"])
    )
    assert stored.score == given.score > other.score
    assert "popular with country:fr" in stored.because and not other.because
    with pytest.raises(TiderankError, match="context has 21 tags"):
        client.recommend("traveller", context=[*map(str, range(21))])


def test_an_item_shown_five_times_and_never_chosen_sinks_for_that_user_alone(client):
    first, *_ = client.recommend("bored").item_ids
    record(client, [Event("bored", first, "impression") for _ in range(5)])
    assert first not in client.recommend("bored").item_ids
    assert client.recommend("newcomer").item_ids[0] == first
    assert client.explain("bored", first).because == ["shown 5 times, and never chosen"]


def test_boosts_and_pages_hold_with_the_ranker(client):
    asked = {"user_id": "home-1", "include_seen": True}
    whole, pages, token = client.recommend(k=40, **asked), [], ""
    while len(pages) < 200:
        page = client.recommend(k=20, page_token=token, **asked)
        pages, token = pages + page.item_ids, page.next_page_token
    assert pages[:40] == whole.item_ids and len(set(pages)) == 200
    assert [i.score for i in whole.items] == sorted((i.score for i in whole.items), reverse=True)

    boosts = [Boost(100, item_id="unsold-7"), Boost(-100, item_id=whole.item_ids[0])]
    boosted = client.recommend(boosts=boosts, diversity=Diversity(9), **asked)
    assert boosted.item_ids[0] == "unsold-7" and whole.item_ids[0] not in boosted.item_ids
    plain = client.explain(item_id="unsold-7", **asked).score
    assert boosted.items[0].score == pytest.approx(plain + 100, abs=1e-3)


def test_rank_items_takes_a_filter(client):
    given = ["phone-1", "unknown", "food-1", "case-1"]
    for own, expected in [
        (Filter(any_tags=["food", "case"]), {"food-1", "case-1"}),
        (Filter(no_tags=["food"], exclude_item_ids=["case-1"]), {"phone-1", "unknown"}),
        (Filter(only_item_ids=["food-1", "food-2"]), {"food-1"}),
        (Filter(only_item_ids=["food-2"]), set()),
    ]:
        assert set(client.rank_items("home-1", given, filter=own).item_ids) == expected


def test_launches_are_explored_and_unsold_stock_fills_no_list(client):
    client.upsert_items(Item(f"launch-{n}", tags=["food"]) for n in range(6))
    client.upsert_items([Item("launch-long-ago", tags=["food"], added_at=NOW - 90 * DAY)])
    client.wait_until_learned(60)
    users = [f"home-{n}" for n in range(100)]
    # Other tests here add new items too, and the draw is random, so it takes many lists.
    rows = client.batch_recommend(users * 10, explore_share=0.1, filter=Filter(["food"]))
    explored = [row.item_ids[-1] for row in rows]
    assert sum(item_id.startswith("launch") for item_id in explored) > 900
    assert "launch-long-ago" not in explored
    for row in client.batch_recommend(users):
        assert sum(item_id.startswith("unsold") for item_id in row.item_ids) <= 3
