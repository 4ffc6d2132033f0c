"""What a report counts, through gRPC."""

import random
import time
from dataclasses import replace

import pytest
from stored import served, traces

from tiderank.client import Event, Experiment, Item, Participant, Scenario, Totals, Variant
from tiderank.server.handlers.reports import finalise_due

DAY = 86_400
HALVES = [Variant("old", 0.5, list="none"), Variant("new", 0.5)]


@pytest.fixture
def client(store):
    with served(store) as client:
        client.upsert_items([Item("tent"), Item("stove")])
        client.put_scenario("home", None, HALVES)
        yield client


def summed(client, *fields, experiment=0):
    variants = client.get_report("home", experiment).variants
    return tuple(sum(getattr(own, field) for own in variants) for field in fields)


def show(client, *users):
    return {reply.variant for reply in client.batch_recommend(users, scenario="home")}


def test_everything_from_the_first_list_on_counts_once(client):
    client.record_events([Event("ann", "tent", "purchase", value=1000)])
    show(client, "ann", "ann", "bob")
    events = [
        Event("ann", "tent", "click"),
        Event("ann", "tent", "Order Completed", value=0.1),
        Event("ann", "stove", "purchase", value=0.2),
        Event("ann", "stove", "purchase", time=time.time() - 60, value=1000),
        Event("bob", "tent", "purchase", value=80),
        Event("bob", "tent", "view", value=1000),
        Event("no list", "tent", "purchase", value=1000),
    ]
    client.record_events(events * 2)
    assert summed(client, "users", "lists", "clicks", "purchases", "revenue") == (2, 3, 1, 3, 80.3)
    client.record_events(events)
    assert summed(client, "purchases", "revenue") == (3, 80.3)


@pytest.mark.parametrize(("value", "left"), [(30, 50), (-30, 50), (None, 0)])
def test_a_refund_takes_money_back(client, value, left):
    show(client, "ann")
    client.record_events([Event("ann", "tent", "purchase", value=80)])
    assert summed(client, "revenue") == (80,)
    client.record_events([Event("ann", "tent", "refund", value=value)])
    assert summed(client, "purchases", "refunds", "revenue") == (1, 1, left)


def test_a_refund_after_the_end_still_takes_back_what_was_bought_in_it(client):
    show(client, "ann")
    client.record_events([Event("ann", "tent", "purchase", value=80)])
    client.put_scenario("home")
    refunds = ("tent", 30), ("stove", 9), ("tent", None), ("tent", 1000)
    client.record_events(Event("ann", item, "refund", value=value) for item, value in refunds)
    assert summed(client, "refunds", "revenue") == (2, 0)


def test_a_time_in_whole_seconds_may_be_after_the_first_list(client):
    show(client, "ann")
    second = int(next(client.list_participants("home")).first_list_at)
    client.record_events(Event("ann", "tent", "click", time=t) for t in (second - 1, second))
    assert summed(client, "clicks") == (1,)


def test_a_few_purchases_with_a_value_do_not_make_revenue_the_measure(client):
    show(client, "ann")
    client.record_events(Event("ann", "tent", "purchase", value=v) for v in (None, None, 5))
    report = client.get_report("home")
    assert (report.measure, "(2 of 3)" in report.warnings[0]) == ("purchases", True)


def test_a_merged_visitor_counts_once_where_they_first_were(client):
    (first,) = show(client, "cookie")
    client.record_events([Event("cookie", "tent", "purchase", value=5)])
    user = next(
        u for u in map(str, range(99)) if client.explain(u, "x", scenario="home").variant != first
    )
    client.record_events([Event(user, "tent", "purchase", value=7)])
    show(client, user)
    assert summed(client, "users", "revenue") == (2, 5)
    client.merge_user(visitor_id="cookie", user_id=user)
    rows = {own.name: (own.users, own.revenue) for own in client.get_report("home").variants}
    assert rows == {"old": (0, 0), "new": (0, 0), first: (1, 12)}


def test_a_user_whose_only_list_was_a_visitors_is_followed(client):
    show(client, "cookie")
    client.merge_user(visitor_id="cookie", user_id="ann")
    assert summed(client, "users") == (1,)
    client.record_events([Event("ann", "tent", "purchase", value=7)])
    assert summed(client, "users", "revenue") == (1, 7)


@pytest.mark.parametrize("deleted", ["ann-1234", "cookie-1234"])
def test_a_deleted_user_leaves_no_trace(client, store, deleted):
    show(client, "ann-1234", "cookie-1234", "only-lists-1234", "bob")
    client.merge_user(visitor_id="cookie-1234", user_id="ann-1234")
    client.record_events(
        Event(u, "tent", "purchase", value=v) for u, v in [(deleted, 1e300), ("bob", 0.1)]
    )
    assert summed(client, "users") == (3,)
    client.delete_user(deleted)
    client.delete_user("only-lists-1234")
    assert traces(store, "-1234'") == []
    assert summed(client, "users", "lists", "revenue") == (1, 1, 0.1)
    show(client, "ann-1234")
    assert summed(client, "users", "lists") == (2, 2), "they may come back, as a new user"


def test_a_list_that_another_worker_has_yet_to_write_does_not_bring_them_back(
    client, store, new_store
):
    with served(new_store(store.connection.prefix)) as other:
        show(other, "ann")
        client.delete_user("ann")
    assert summed(client, "users") == (0,)


def test_deleted_events_leave_it(client):
    show(client, "ann")
    client.record_events(
        Event("ann", i, "purchase", value=v) for i, v in [("tent", 5), ("stove", 7)]
    )
    assert summed(client, "revenue") == (12,)
    client.delete_events(item_id="stove")
    assert summed(client, "purchases", "revenue") == (1, 5)


def test_a_long_history_is_counted_whole(client):
    show(client, "ann")
    client.record_events(Event("ann", "tent", t, value=2) for t in ("view", "purchase") * 4000)
    assert summed(client, "purchases", "revenue") == (4000, 8000)


def test_new_variants_keep_the_old_report(client):
    show(client, "ann", "bob")
    late = Event("bob", "tent", "purchase", time.time(), value=1)
    client.record_events([Event("ann", "tent", "purchase", value=5)])
    client.put_scenario("home", None, [Variant("old", 0.1, list="none"), Variant("new", 0.9)])
    show(client, "ann")
    client.record_events([Event("ann", "tent", "purchase", value=7), late])
    assert summed(client, "users", "revenue") == (1, 7)
    assert summed(client, "users", "revenue", experiment=1) == (2, 6)
    assert client.get_report("home", 1).summary == '"new" versus "old": no clear difference.'


def test_an_old_report_becomes_final_and_drops_its_users(client, store):
    show(client, "ann-1234")
    client.record_events([Event("ann-1234", "tent", "purchase", value=5)])
    client.put_scenario("home")
    finalise_due(store)
    assert not (before := client.get_report("home")).final

    def aged(known):
        (experiment,) = known["home"].experiments
        return replace(known["home"], experiments=(replace(experiment, open_until_us=1),))

    store.scenarios.change("home", aged)
    (experiment,) = store.scenarios.open_experiments()
    finalise_due(store)
    store.participants.sweep()
    store.scenarios.finalise(experiment, "{}")  # As a slower worker would.
    assert [key for key in traces(store, "") if b"rows:" in key or b"sums:" in key] == []
    client.delete_events(user_id="ann-1234")
    assert client.get_report("home") == replace(before, final=True)


def test_a_deleted_scenario_starts_from_nothing(client, store):
    show(client, "ann-1234")
    client.delete_scenario("home")
    [*store.tallies.settling()], store.participants.sweep()
    assert traces(store, "-1234") == traces(store, "home") == []
    client.put_scenario("home", None, HALVES)
    assert client.get_report("home").totals.lists == 0


def test_totals_count_the_events_that_quote_each_scenario(client):
    client.put_scenario("cart")
    home, cart = (client.recommend("ann", scenario=s).recommendation_id for s in ("home", "cart"))
    events = [
        Event("ann", "tent", "click", recommendation_id=cart),
        Event("ann", "tent", "purchase", recommendation_id=cart, value=80.1),
        Event("ann", "tent", "refund", recommendation_id=cart, value=30),
        Event("ann", "stove", "purchase", recommendation_id=home, value=9),
        Event("ann", "stove", "purchase", recommendation_id="other-system", value=1),
    ]
    client.record_events(events * 2)
    report = client.get_report("cart")
    assert report.totals == Totals(lists=1, clicks=1, purchases=1, refunds=1, revenue=50.1)
    assert [(own.name, own.lists, own.revenue) for own in report.variants] == [("", 1, 50.1)]
    assert client.get_report("home").totals == Totals(1, 0, 1, 0, 9)


def two_weeks(client, chances, users=(2000, 2000), kind="purchase", value=40):
    start, rng = time.time() - 13.5 * DAY, random.Random(0)
    firsts = [
        Participant("home", 1, f"{own.name}-{n}", own.name, start + rng.uniform(0, 13 * DAY), 1)
        for own, count in zip(HALVES, users, strict=True)
        for n in range(count)
    ]
    buyers = [own for own in firsts if rng.random() < chances[own.variant == "new"]]
    client.delete_scenario("home")
    client.restore(
        events=[Event(b.user_id, "tent", kind, b.first_list_at + 60, value=value) for b in buyers],
        scenarios=[Scenario("home", None, HALVES, [Experiment(1, HALVES, start)])],
        participants=firsts,
    )
    return client.get_report("home")


def test_a_winner_is_said_in_one_sentence_with_its_history(client):
    report = two_weeks(client, (0.2, 0.3))
    old, new = report.variants
    assert new.uplift == pytest.approx(new.revenue / old.revenue - 1)
    assert 0 < new.uplift_low < 0.5 < new.uplift_high < 1
    said = f"{new.uplift:.1%} more revenue per user ({new.uplift_low:.1%} to {new.uplift_high:.1%})"
    assert (report.summary, report.warnings) == (f'"new" versus "old": {said}.', [])
    assert new.purchases_uplift.uplift == pytest.approx(new.uplift)
    assert new.clicks_uplift is None
    assert len(new.looks) == 48 + 12
    assert [own.users for own in new.looks] == sorted(own.users for own in new.looks)
    assert vars(new.looks[-1].comparison) == {
        "uplift": new.uplift,
        "low": new.uplift_low,
        "high": new.uplift_high,
    }
    assert new.looks[47].comparison.low < 0


@pytest.mark.parametrize(
    ("chances", "options", "said"),
    [
        ((0.2, 0.2), {}, "too early to tell (from "),
        ((0.2, 0.3), {"users": (20, 20)}, "too early to tell."),
        ((0, 0), {}, "too early to tell."),
        ((0, 0.2), {}, "more revenue per user, where the other has none"),
        ((0.2, 0), {}, "100.0% less revenue per user"),
        ((0.3, 0.2), {"value": None}, "fewer purchases per user"),
        ((0.2, 0.3), {"kind": "click"}, "more clicks per user"),
    ],
)
def test_what_else_a_report_may_say(client, chances, options, said):
    assert said in two_weeks(client, chances, **options).summary


def test_groups_that_do_not_fit_their_shares_get_a_warning(client):
    (warning,) = two_weeks(client, (0.2, 0.2), users=(2000, 1600)).warnings
    assert "(55.6% / 44.4%) do not fit their shares (50.0% / 50.0%)" in warning
