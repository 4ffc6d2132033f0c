"""Boosts, and the groups that a diversity rule makes, against plain dicts."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tiderank.core.catalogue import Boost, Catalogue, Item

NUMBERS = [0, 1, 63, 64, 200]
TAGS = st.sampled_from(["a:1", "a:2", "a:3", "b:1"])
CHANGES = st.lists(st.tuples(st.sampled_from(NUMBERS), st.sets(TAGS)), min_size=5)
AMOUNTS = st.integers(-2, 2)
BOOSTS = st.builds(Boost, AMOUNTS, TAGS) | st.builds(
    Boost, AMOUNTS, st.just(""), st.sampled_from(["0", "64", "7"])
)


@given(CHANGES, st.lists(BOOSTS, max_size=5))
def test_boosts_add_up(changes, given_boosts):
    catalogue, tags = Catalogue(), dict(changes)
    for number, own in tags.items():
        catalogue.put(Item(number, str(number), tags=tuple(own)))
    boosts = catalogue.boosts(given_boosts)
    sums = {
        number: sum(b.amount for b in given_boosts if b.tag in own or b.item_id == str(number))
        for number, own in tags.items()
    }
    assert boosts.of(np.array([*sums, 999])).tolist() == [*sums.values(), 0]
    assert {*boosts.raised().members()} == {number for number in sums if sums[number] > 0}
    assert {*boosts.lowered().members()} == {number for number in sums if sums[number] < 0}


@given(CHANGES, st.integers(0, 5))
def test_items_share_a_group_if_they_share_their_capped_tags(changes, first_asked):
    catalogue = Catalogue()
    for step, (number, own) in enumerate(changes):
        if step == first_asked:
            catalogue.tag_groups("a:")
        catalogue.put(Item(number, str(number), tags=tuple(own)))
    groups = np.pad(catalogue.tag_groups("a:"), (0, 999))
    pairs = {(groups[n], frozenset(own - {"b:1"})) for n, own in dict(changes).items()}
    pairs.add((0, frozenset()))
    assert len(pairs) == len(dict(pairs)) == len({own for _, own in pairs})
