"""What real trackers send: placeholders, other names for types, wrong clocks and mistakes."""

import time

import pytest
from harness import tiderank

from tiderank.client import Event, Filter, Item, Seen, TiderankError
from tiderank.client.replies import Alias

PLACEHOLDERS = ["undefined", "null", "NaN", "NA", "None", "[object Object]"]


@pytest.fixture
def client(untrained):
    return untrained.client


def history(client, user_id):
    return [(event.item_id, event.type) for event in client.history(user_id)]


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_a_placeholder_is_a_missing_id(client, name, placeholder):
    written = client.record_events(
        [Event(placeholder, name), Event(name, placeholder), Event(name, name)]
    )
    assert [(r.index, r.reason.split()[0]) for r in written.rejected] == [
        (0, "user_id"),
        (1, "item_id"),
    ]
    assert (history(client, placeholder), history(client, name)) == ([], [(name, "view")])
    for visitor_id, user_id in [(placeholder, name), (name, placeholder)]:
        with pytest.raises(TiderankError, match="stands for a missing id"):
            client.merge_user(visitor_id=visitor_id, user_id=user_id)


def test_a_placeholder_for_an_event_id_makes_no_duplicates(untrained, name):
    event = {"user_id": name, "item_id": "a", "event_id": "undefined"}
    events = [event | {"time": f"2024-01-0{day}T00:00:00Z"} for day in (1, 2)]
    assert untrained.http("/v1/events", {"events": events})[1]["accepted"] == 2


def test_a_placeholder_stays_whole_if_it_was_upserted_or_restored(empty):
    client = empty.client
    client.upsert_items([Item("NA")])
    assert client.record_events([Event("ann", "NA")]).accepted == 1
    client.restore(events=[Event("null", "undefined")], aliases=[Alias("None", "null")])
    assert history(client, "None") == [("undefined", "view")]
    assert client.record_events([Event("ann", "undefined")]).rejected
    client.delete_user("null")
    assert client.status().events == 1


def test_after_a_feed_an_id_that_only_events_name_is_not_listed(empty, tmp_path):
    def listed():
        client = empty.client
        lists = client.recommend("new"), client.trending(), client.similar_items("nothing")
        (only,) = {frozenset(reply.item_ids) for reply in lists}
        return only

    client = empty.client
    client.record_events([Event("ann", "typo"), Event("ann", "tent")])
    assert listed() == {"typo", "tent"}
    (feed := tmp_path / "feed.csv").write_text("item_id\ntent\nstove\n")
    flags = "--hide-missing", "--max-missing", 1
    done = tiderank("import", "items", feed, *flags, "--server", empty.address)
    assert done.returncode == 0, done.stderr
    client.record_events([Event("ann", "later")])
    assert listed() == {"tent", "stove"}
    assert client.explain("new", "later").removed_by == "events_only"
    client.upsert_items([Item("later")])
    assert listed() == {"tent", "stove", "later"}

    client.record_events([Event("ann", "last")])
    empty.stop()
    empty.start("--events-only-items", "listed")
    assert "last" in listed()


def test_a_setting_hides_them_without_a_feed(empty):
    empty.stop()
    client = empty.start("--events-only-items", "hidden").client
    client.upsert_items([Item("tent")])
    client.record_events([Event("ann", "typo")])
    assert client.recommend("new").item_ids == ["tent"]


def test_a_seen_rule_covers_the_other_names_of_its_type(client, name):
    kinds = ["transaction", "Order Completed", "addToCart", "view_item_list"]
    client.record_events(Event(name, name + kind, kind) for kind in kinds)
    these = Filter(only_item_ids=[name + kind for kind in kinds])

    def listed(**options):
        return {
            i.removeprefix(name) for i in client.recommend(name, filter=these, **options).item_ids
        }

    assert listed() == {"view_item_list"}
    assert listed(seen=[Seen("purchase")]) == {"addToCart", "view_item_list"}


def test_an_event_stamped_ahead_counts_from_its_arrival_and_only_once(client, name):
    ahead = Event(name, "early", time=time.time() + 59 * 60)
    client.record_events([ahead])
    client.record_events([Event(name, "later", "purchase")])
    assert client.record_events([ahead]).duplicates == 1
    assert history(client, name) == [("later", "purchase"), ("early", "view")]


def test_one_users_event_is_withdrawn(client, name):
    lamp, other = f"lamp-{name}", f"other-{name}"
    client.record_events(
        [Event(name, lamp, "dislike"), Event(name, lamp), Event(name, "rug", "dislike")]
    )
    client.record_events([Event(other, lamp, "dislike")])

    def is_listed():
        return bool(
            client.recommend(name, include_seen=True, filter=Filter(only_item_ids=[lamp])).items
        )

    mistake = {"user_id": name, "item_id": lamp, "type": "Dislike"}
    assert (client.delete_events(**mistake, dry_run=True), is_listed()) == (1, False)
    assert (client.delete_events(**mistake), is_listed()) == (1, True)
    assert sorted(history(client, name)) == [(lamp, "view"), ("rug", "dislike")]
    assert client.delete_events(item_id="never heard of") == client.delete_events(type=name) == 0
    assert client.delete_events(item_id=lamp) == 2


@pytest.mark.parametrize("conditions", [{}, {"start": 5}, {"user_id": "", "type": "view"}])
def test_a_deletion_with_a_condition_missing_deletes_nothing(client, name, conditions):
    client.record_events([Event(name, "a")])
    with pytest.raises(TiderankError) as refusal:
        client.delete_events(**conditions)
    assert (refusal.value.code, len(history(client, name))) == ("INVALID_ARGUMENT", 1)


def test_junk_types_block_no_usual_name_and_none_once_they_are_deleted(empty):
    client = empty.client
    assert client.record_events(Event("bot", "a", f"junk-{n}") for n in range(300)).accepted == 256
    written = client.record_events([Event("ann", "a", "share"), Event("ann", "a", "add_to_cart")])
    assert [rejection.index for rejection in written.rejected] == [0]
    client.delete_events(user_id="bot")
    assert client.record_events([Event("ann", "a", "share")]).accepted == 1


def test_an_event_keeps_its_recommendation_id_through_a_merge(client, name):
    client.record_events([Event(name, "a"), Event(f"cookie-{name}", "b", recommendation_id="r-1")])
    client.merge_user(visitor_id=f"cookie-{name}", user_id=name)
    assert [event.recommendation_id for event in client.history(name)] == ["r-1", ""]
