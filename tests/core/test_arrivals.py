"""The filter for new arrivals."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tiderank.core import facets
from tiderank.core.catalogue import Catalogue, Filter, Item
from tiderank.core.sets import ItemSet

TIMES = st.integers(0, 12).map(float)
CHANGES = st.tuples(st.sampled_from([0, 1, 2, 63, 64, 200]), TIMES, TIMES)


def listed(catalogue, within, now):
    return {*catalogue.eligible([Filter(added_within=within)], [{}], now)[0].members().tolist()}


@given(st.lists(CHANGES | st.tuples(st.sampled_from([1.0, 4.0, 99.0]), TIMES), min_size=20))
def test_it_follows_changes_and_a_clock_that_moves_either_way(steps):
    catalogue, arrivals = Catalogue(), {}
    for step in steps:
        if len(step) == 3:
            number, added_at, opens = step
            catalogue.put(
                item := Item(number, f"i{number}", available_from=opens, added_at=added_at)
            )
            assert catalogue.item(number) == item
            arrivals[number] = max(added_at, opens)
            continue
        within, now = step
        expected = {n for n, time in arrivals.items() if time and now - within <= time <= now}
        assert listed(catalogue, within, now) == expected
    assert catalogue.arrivals(np.arange(999)).tolist() == [arrivals.get(n, 0) for n in range(999)]


def test_a_moving_clock_costs_no_scan_until_an_item_leaves_the_span(monkeypatch):
    catalogue = Catalogue()
    for number in range(3):
        catalogue.put(Item(number, str(number), added_at=100.0 * number))
    assert listed(catalogue, 500, 200) == {1, 2}
    with monkeypatch.context() as patch:
        patch.delattr(facets, "_mark_up_to")
        assert all(listed(catalogue, 500, now) == {1, 2} for now in range(200, 601))
    assert catalogue.removed_by(1, Filter(added_within=500), {}, 601) == "filter.added_within"


def test_bare_numbers_have_no_arrival():
    catalogue = Catalogue.listing(ItemSet.of(items := np.array([0, 5, 70])))
    assert (catalogue.arrivals(items).tolist(), listed(catalogue, 99, 5)) == ([0, 0, 0], set())


@given(st.lists(TIMES, max_size=300), st.integers(1, 80), st.integers(1, 3))
def test_the_newest_are_found_in_whatever_order_they_arrived(times, count, step):
    arrivals, among = facets.Arrivals(), np.arange(0, len(times) + 5, step)
    for item, time in enumerate(times):
        arrivals.change(item, 99)
        arrivals.change(item, time)
    found = arrivals.newest(ItemSet.of(among), count)
    assert len({*found} & {*among}) == len(found)
    assert sorted(arrivals.of(found)) == sorted(arrivals.of(among))[-count:]
