"""Scenarios' rules and variants, through gRPC."""

import math
from collections import Counter

import pytest
from stored import served

from tiderank.client import (
    Boost,
    Diversity,
    Event,
    Filter,
    Item,
    ListRules,
    Range,
    Seen,
    TiderankError,
    Variant,
)

COLOURS, SIZES = ("red", "green", "blue"), ("small", "large")
HALVES = [Variant("old", 0.5, list="none"), Variant("new", 0.5)]


@pytest.fixture
def client(store):
    with served(store) as client:
        client.upsert_items(
            Item(str(n), f"Tent {n}", [COLOURS[n % 3], SIZES[n % 2]], numbers={"price": n})
            for n in range(30)
        )
        yield client


def listed(reply):
    return sorted(map(int, reply.item_ids))


def user_in(client, variant, scenario="home", start=0):
    names = (f"user-{n}" for n in range(start, start + 100))
    return next(u for u in names if client.explain(u, "0", scenario=scenario).variant == variant)


def test_every_list_call_takes_a_scenarios_rules(client):
    client.put_scenario("home", ListRules(k=20, filter=Filter(all_tags=["red", "small"])))
    replies = [
        client.recommend("u", scenario="home"),
        *client.batch_recommend(["u", "v"], scenario="home"),
        client.similar_items("1", scenario="home"),
        client.bought_together("1", scenario="home"),
        client.trending(scenario="home"),
        client.rank_items("u", [*map(str, range(31))], scenario="home"),
    ]
    assert [listed(reply) for reply in replies] == [[0, 6, 12, 18, 24]] * 7
    assert {reply.variant for reply in replies} == {""}
    assert client.explain("u", "1", scenario="home").removed_by == "filter.all_tags"
    assert client.get_report("home").totals.lists == 7


@pytest.mark.parametrize(
    ("stored", "own", "expected"),
    [
        (Filter(all_tags=["red"]), Filter(all_tags=["small"]), [0, 6, 12, 18, 24]),
        (Filter(any_tags=["red", "x"]), Filter(any_tags=["large", "y"]), [3, 9, 15, 21, 27]),
        (Filter(no_tags=["red", "blue"]), Filter(no_tags=["small"]), [1, 7, 13, 19, 25]),
        (Filter(only_item_ids=["1", "2"]), Filter(only_item_ids=["2", "3"]), [2]),
        (Filter(only_item_ids=["1"]), Filter(only_item_ids=["3"]), []),
        (Filter(only_item_ids=["1", "2"]), Filter(exclude_item_ids=["2"]), [1]),
        (Filter(ranges=[Range("price", 5)]), Filter(ranges=[Range("price", 0, 6)]), [5, 6]),
        (Filter(added_within=1e-6), Filter(added_within=3600), []),
    ],
)
def test_a_requests_filter_and_a_variants_only_narrow(client, stored, own, expected):
    client.put_scenario("home", ListRules(30, stored))
    assert listed(client.recommend("u", scenario="home", filter=own)) == expected
    client.put_scenario("home", ListRules(30, stored), [Variant("all", 1, ListRules(filter=own))])
    assert listed(client.recommend("u", scenario="home")) == expected


def test_a_requests_other_fields_replace_the_scenarios(client):
    client.record_events([Event("u", "7"), Event("u", "8", "purchase")])
    pinned = [Boost(100, item_id="7"), Boost(50, item_id="8"), Boost(10, item_id="9")]
    rules = ListRules(3, boosts=pinned, include_seen=True, include_attributes=True)
    client.put_scenario("home", rules)

    def ask(**own):
        return client.recommend("u", scenario="home", **own)

    assert ask().item_ids == ["7", "8", "9"]
    assert ask().items[0].tags
    assert not ask(include_attributes=False).items[0].tags
    assert ask(k=1).item_ids == ["7"]
    assert ask(k=1, boosts=[Boost(5, item_id="20")]).item_ids == ["20"]
    assert ask(k=1, include_seen=False).item_ids == ["9"]
    assert ask(k=2, seen=[Seen("purchase")]).item_ids == ["7", "9"]
    assert ask(k=1, page_token=ask(k=1).next_page_token).item_ids == ["8"]
    client.put_scenario("home", ListRules(2, boosts=pinned, seen=[Seen("purchase")]))
    assert ask(include_seen=True).item_ids == ["7", "8"]


def test_a_change_holds_for_the_next_request_on_another_replica(client, store, new_store):
    with served(new_store(store.connection.prefix)) as other:
        for k in range(1, 8):
            client.put_scenario("home", ListRules(k, diversity=Diversity(9) if k > 5 else None))
            ask = other.recommend if k % 2 else lambda u, **o: other.batch_recommend([u], **o)[0]
            assert len(ask("u", scenario="home").items) == k
        assert other.get_report("home").totals.lists == 7, "a call that is made again counts once"
        client.delete_scenario("home")
        with pytest.raises(TiderankError, match="'home'") as failure:
            other.recommend("u", scenario="home")
        assert failure.value.code == "NOT_FOUND"


def test_variants_split_users_stably_by_their_shares(client):
    shares = {"a": 0.7, "never": 0, "b": 0.2, "c": 0.1}
    client.put_scenario("home", ListRules(1), [Variant(*entry) for entry in shares.items()])
    users = [f"user-{n}" for n in range(3000)]

    def split():
        return [reply.variant for reply in client.batch_recommend(users, scenario="home")]

    counts = Counter(first := split())
    for name, share in shares.items():
        assert abs(counts[name] - 3000 * share) <= 3 * math.sqrt(3000 * share * (1 - share))
    client.put_scenario("home", ListRules(2), [Variant(*entry) for entry in shares.items()])
    assert split() == first
    assert {own.name: own.users for own in client.get_report("home").variants} == {
        "never": 0,
        **counts,
    }


def test_what_each_kind_of_variant_serves(client):
    variants = [Variant("old", 0.5, list="none"), Variant("short", 0.5, ListRules(k=2))]
    client.put_scenario("home", ListRules(5), variants)
    old = client.recommend(user := user_in(client, "old"), scenario="home")
    assert (old.variant, old.use_old_row, old.items) == ("old", True, [])
    assert old.recommendation_id
    assert client.explain(user, "0", scenario="home").removed_by == "use_old_row"
    short = client.recommend(user_in(client, "short"), scenario="home")
    assert (short.variant, short.use_old_row, len(short.items)) == ("short", False, 2)
    assert client.similar_items("1", scenario="home").variant == "old"
    assert sum(own.users for own in client.get_report("home").variants) == 2


def test_a_merged_visitor_gets_their_users_variant(client):
    client.put_scenario("home", None, HALVES)
    visitor, user = user_in(client, "old"), user_in(client, "new")
    client.merge_user(visitor_id=visitor, user_id=user)
    replies = (
        client.recommend(visitor, scenario="home"),
        client.trending(user_id=visitor, scenario="home"),
    )
    batch = client.batch_recommend([user, visitor], scenario="home")
    assert {(reply.variant, len(reply.items)) for reply in (*replies, *batch)} == {("new", 10)}
    assert client.explain(visitor, "0", scenario="home").variant == "new"
    assert [(own.users, own.lists) for own in client.get_report("home").variants] == [
        (0, 0),
        (1, 4),
    ]


def test_a_user_keeps_the_variant_that_they_had_as_a_visitor(client):
    client.put_scenario("home", None, HALVES)
    for n in range(20):
        before = client.recommend(f"cookie-{n}", scenario="home").variant
        client.merge_user(visitor_id=f"cookie-{n}", user_id=f"user-{n}")
        after = client.batch_recommend([f"user-{n}", f"cookie-{n}"], scenario="home")
        assert {reply.variant for reply in after} == {before}
        client.recommend(f"phone-{n}", scenario="home")
        client.merge_user(visitor_id=f"phone-{n}", user_id=f"user-{n}")
        assert client.recommend(f"phone-{n}", scenario="home").variant == before
    report = client.get_report("home")
    assert sum(own.users for own in report.variants) == 20
    assert "had lists of several variants" in report.warnings[0], (
        "on their phones, before the login"
    )


def test_a_variant_without_a_share_is_served_to_nobody(client):
    client.put_scenario("home", None, [Variant("old", 0, list="none"), Variant("new", 1)])
    assert client.similar_items("1", scenario="home").variant == "new"
    assert "nothing to compare" in client.get_report("home").summary


def test_variants_that_come_to_the_same_get_a_warning(client):
    rules = ListRules(boosts=[Boost(1, "red")])
    twins = [Variant("with", 0.5, rules), Variant("without", 0.5, ListRules(boosts=[]))]
    assert "get the same lists" in client.put_scenario("home", rules, twins).warnings[0]
    assert client.put_scenario("home", None, twins).warnings == []


def test_only_other_variants_start_an_experiment(client):
    def put(*arguments, **options):
        change = client.put_scenario("home", *arguments, **options)
        return change.changed, change.ended, change.started

    respelled = [
        Variant("old", 0.5, ListRules(filter=Filter()), "none"),
        Variant("new", 0.5, list=""),
    ]
    changed = [HALVES[0], Variant("new", 0.5, ListRules(k=3))]
    assert put(None, HALVES, dry_run=True) == (True, 0, 1)
    assert client.list_scenarios() == []
    assert put(None, HALVES) == (True, 0, 1)
    assert put(ListRules(), respelled) == (False, 0, 0)
    assert put(ListRules(4), HALVES) == (True, 0, 0)
    assert put(ListRules(4), changed) == (True, 1, 2)
    assert put(ListRules(4)) == (True, 2, 0)
    assert put(None, HALVES) == (True, 0, 3)
    (stored,) = client.list_scenarios()
    assert (stored.rules, stored.variants) == (None, tuple(HALVES))
    assert [(e.number, bool(e.ended_at)) for e in stored.experiments] == [(1, 1), (2, 1), (3, 0)]


@pytest.mark.parametrize(
    ("name", "rules", "variants", "message"),
    [
        ("", None, [], "name is empty"),
        ("x" * 65, None, [], "name has 65 bytes"),
        ("home ", None, [], "name has a space"),
        ("a\nb", None, [], "cannot be seen"),
        ("home", ListRules(0), [], "rules.k is 0"),
        ("home", ListRules(explore_share=2), [], "rules.explore_share"),
        ("home", ListRules(boosts=[Boost(1)]), [], r"rules.boosts\[0\] needs"),
        ("home", ListRules(seen=[Seen()], include_seen=True), [], "rules.seen cannot go"),
        ("home", ListRules(filter=Filter(only_item_ids=["x" * 200] * 2000)), [], "the limit is"),
        ("home", None, [Variant("a", 0.5), Variant("b", 0.4)], "add up to 0.9"),
        ("home", None, [Variant("a", 50), Variant("b", 50)], r"variants\[0\].share is 50"),
        ("home", None, [Variant("a", math.nan)], "share is nan"),
        ("home", None, [Variant("a", 0.5), Variant("a", 0.5)], "like an earlier one"),
        ("home", None, [Variant("", 1)], r"variants\[0\].name is empty"),
        ("home", None, [Variant("a", 1, list="popular")], "list must be one of"),
        ("home", None, [Variant("a", 1, ListRules(k=2000))], r"variants\[0\].rules.k is 2000"),
        ("home", None, [Variant(str(n), 1 / 11) for n in range(11)], "the limit is 10"),
    ],
)
def test_a_bad_scenario_is_refused_and_the_old_one_stays(client, name, rules, variants, message):
    client.put_scenario("home", ListRules(3))
    with pytest.raises(TiderankError, match=message) as failure:
        client.put_scenario(name, rules, variants)
    assert failure.value.code == "INVALID_ARGUMENT"
    assert [(own.name, own.rules) for own in client.list_scenarios()] == [("home", ListRules(3))]


def test_scenarios_and_their_experiments_are_bounded(client):
    for n in range(100):
        client.put_scenario(f"row {n}")
    with pytest.raises(TiderankError, match="100 scenarios"):
        client.put_scenario("one more")
    for n in range(22):
        client.put_scenario("row 0", None, [Variant(f"try {n}", 1)])
    assert [own.number for own in client.list_scenarios()[0].experiments] == [*range(3, 23)]
    with pytest.raises(TiderankError, match="those that are kept"):
        client.get_report("row 0", 2)


def test_a_preview_is_what_would_be_served_and_is_not_counted(client):
    rules = ListRules(4, Filter(all_tags=["red"]))
    variants = [*HALVES[:1], Variant("new", 0.5, ListRules(boosts=[Boost(9, "large")]))]
    client.put_scenario("home", rules, variants)
    old, new = client.preview_scenario(user := user_in(client, "new"), rules, variants)
    assert (old.use_old_row, new.variant, new.recommendation_id) == (True, "new", "")
    assert client.get_report("home").totals.lists == 0
    assert new.item_ids == client.recommend(user, scenario="home").item_ids
    (similar,) = client.preview_scenario("", ListRules(30), call="similar", item_ids=["0"])
    assert listed(similar) == [*range(1, 30)]


def test_items_are_found_by_id_and_by_words(client):
    client.upsert_items([Item("a", "Große TENT, 2 doors"), Item("tent", "Lantern")])
    client.delete_item("21")
    assert [own.item_id for own in client.find_items(" GROSSE tent ")] == ["a"]
    assert [own.item_id for own in client.find_items("1 tent")] == ["1", *map(str, range(10, 20))]
    found = client.find_items("tent")
    assert (len(found), found[0].title) == (20, "Lantern")
    with pytest.raises(TiderankError, match="query is empty"):
        client.find_items(" ")
