"""What an item's own state, a filter and a user's past each keep out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiderank.core import facets
from tiderank.core.catalogue import Catalogue, Filter, Item
from tiderank.core.event_types import DEFAULT_WEIGHTS, REMOVALS, EventTypes
from tiderank.core.events import DEPTH, RECORD, WINDOW
from tiderank.core.facets import Range
from tiderank.core.user_history import NumberedTypes, Seen, UserHistory

NOW = 1000.0
TYPES = NumberedTypes([*DEFAULT_WEIGHTS, *REMOVALS, "transaction", "add_to_cart"], EventTypes({}))

values, names = st.sampled_from([-1.5, 0, 2, 19.99]), st.sampled_from("abc")
moments = st.sampled_from([0, NOW - 1, NOW, NOW + 1])
items = st.builds(
    Item,
    st.integers(0, 5),
    st.just("an id"),
    numbers=st.dictionaries(names, values),
    available_from=moments,
    available_until=moments,
)
ranges = st.builds(Range, names, values | st.just(-np.inf), values | st.just(np.inf))


@given(st.lists(st.tuples(items, st.lists(ranges, max_size=2)), max_size=12))
def test_ranges_and_windows_follow_each_change(monkeypatch, steps):
    monkeypatch.setattr(facets, "_MOST_RANGES", 2)
    catalogue, latest = Catalogue(), {}
    for item, bounds in steps:
        catalogue.put(item)
        latest[item.number] = item
        expected = {
            i.number
            for i in latest.values()
            if i.available_from <= NOW < (i.available_until or np.inf)
            and all(r.name in i.numbers and r.min <= i.numbers[r.name] <= r.max for r in bounds)
        }
        rules = Filter(ranges=bounds)
        assert set(catalogue.eligible([rules], [{}], NOW)[0].members()) == expected
        assert {n for n in latest if not catalogue.removed_by(n, rules, {}, NOW)} == expected


def test_windows_open_and_close_as_time_passes_in_either_direction():
    catalogue = Catalogue()
    for number, (opens, closes) in enumerate([(0, 0), (10, 0), (0, 20), (10, 30)]):
        catalogue.put(Item(number, str(number), available_from=opens, available_until=closes))
    for now, expected in [
        (5, "02"),
        (10, "0123"),
        (19, "0123"),
        (20, "013"),
        (30, "01"),
        (9, "02"),
    ]:
        assert "".join(map(str, catalogue.eligible([Filter()], [{}], now)[0].members())) == expected


def user_history(*events):
    records = [(0, item, TYPES.numbers[kind], at * 10**6, 0, 0) for item, kind, at in events]
    return UserHistory(np.array(records, RECORD), TYPES)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([Seen()], {0, 1, 2, 4}),
        ([], set()),
        ([Seen("purchase")], {2}),
        ([Seen("purchase"), Seen("view", 60)], {2, 4}),
        ([Seen("", 600)], {2, 4}),
        ([Seen("impression", 60), Seen("no-such-type")], {3}),
    ],
)
def test_a_request_says_which_events_make_an_item_seen_and_for_how_long(rules, expected):
    events = (
        (0, "view", 0),
        (1, "view", 100),
        (2, "purchase", 500),
        (3, "impression", 990),
        (4, "view", 995),
    )
    assert set(user_history(*events).seen(rules, NOW)) == expected


@pytest.mark.parametrize(
    ("kinds", "stands"),
    [
        (["view", "dislike"], True),
        (["purchase", "dislike", "view", "click", "impression"], True),
        (["dislike", "like"], False),
        (["dislike", "purchase", "dislike"], True),
    ],
)
def test_a_dislike_takes_its_item_out_of_the_taste_until_the_user_relents(kinds, stands):
    done = user_history((9, "view", 1), *((0, kind, 2) for kind in kinds))
    assert done.disliked.tolist() == [0] * stands
    assert set(done.positives.items) == ({9} if stands else {0, 9})


def test_the_taste_has_the_newest_positive_events_however_many_others_follow():
    views = [(n, "view", n) for n in range(DEPTH + 400)]
    done = user_history(*views, *((n, "impression", 1999) for n in range(2000, 3000)))
    assert done.positives.items.tolist() == done.positives.times.tolist() == [*range(400, 1400)]
    assert done.positives.shown.tolist() == [*range(3000 - WINDOW, 3000)][::-1]
    assert done.seen([Seen()], NOW).tolist() == [*range(DEPTH + 400)]


def test_weights_can_be_chosen_and_unknown_types_follow_the_view():
    event_types = EventTypes({"view": 0.5, "skip": -1, "hover": 0})
    found = [
        (event_types.weight(t), event_types.describe(t))
        for t in ("purchase", "skip", "hover", "other")
    ]
    assert found == [(3, "interest"), (-1, "dislike"), (0, "seen only"), (0.5, "as a view")]


@pytest.mark.parametrize(
    ("names", "weight", "treatment"),
    [
        ("view_item,Product Viewed", 1, "interest"),
        ("add_to_cart,addToCart,addtocart,ADD-TO-CART,Product Added", 2, "interest"),
        ("transaction,Order Completed,purchase", 3, "interest"),
        ("view_item_list,Product List Viewed", 0, "impression"),
        ("remove_from_cart,Product Removed,refund,return,Order Refunded", 0, "removal"),
    ],
)
def test_the_usual_names_are_known_in_any_spelling(names, weight, treatment):
    event_types = EventTypes({})
    for name in names.split(","):
        assert (event_types.weight(name), event_types.describe(name)) == (weight, treatment)


def test_a_chosen_weight_covers_a_types_other_names_unless_they_have_their_own():
    event_types = EventTypes({"purchase": 5, "buy": 4, "return": 1})
    assert [*map(event_types.weight, ["transaction", "buy", "return", "refund"])] == [5, 4, 1, 0]
    assert user_history((0, "transaction", 1)).seen([Seen("purchase")], NOW).tolist() == [0]


@pytest.mark.parametrize(
    ("kinds", "left"),
    [
        (["refund"], 0),
        (["view", "add_to_cart", "transaction", "refund"], 0),
        (["view", "add_to_cart", "remove_from_cart"], 0),
        (["add_to_cart", "transaction", "remove_from_cart"], 1),
        (["transaction", "refund", "transaction"], 1),
    ],
)
def test_a_removal_takes_back_the_interest_before_it(kinds, left):
    done = user_history((9, "view", 1), *((0, kind, 2) for kind in kinds))
    assert done.positives.items.tolist() == [9, *[0] * left]
