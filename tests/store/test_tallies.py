"""Experiments' sums against an independent model, through crashes and races."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import before_each_round_trip, crashing_after

from tiderank.experiments.experiment import HOUR_US, Experiment, Variant
from tiderank.experiments.tally import MILLIONTHS, Exposure
from tiderank.store.deletions import Selection
from tiderank.store.histories import NewEvent
from tiderank.store.merges import MergeRefusedError
from tiderank.store.scenarios import Scenario

EXPERIMENT = Experiment("home", 1, (Variant("a", 0.5, "none"), Variant("b", 0.5, "tiderank")), 1)
IDS = st.sampled_from(["ann", "bob", "cookie-1", "cookie-2"])
HOURS = st.integers(1, 100)
ACTIONS = st.one_of(
    st.tuples(st.just("show"), IDS, HOURS),
    st.tuples(st.just("buy"), IDS, HOURS, st.integers(-3, 3).filter(bool)),
    st.tuples(st.just("merge"), IDS, IDS),
    st.tuples(st.just("delete"), IDS),
    st.tuples(st.just("withdraw"), IDS),
    st.tuples(st.just("settle"), st.integers(0, 30)),
)


class Audit:
    """Does each action to a store, and to plain dicts."""

    def __init__(self, store):
        self.store, self.shown, self.bought, self.aliases = store, [], set(), {}
        store.scenarios.change("home", lambda _: Scenario("home", {}, (EXPERIMENT,)))

    def user(self, any_id):
        return self.aliases.get(any_id, any_id)

    def show(self, any_id, hours):
        user = self.user(any_id)
        lists = 1 + sum(own == user for own, *_ in self.shown)
        exposure = Exposure(hours * HOUR_US, EXPERIMENT.variant_of(user), lists)
        self.store.participants.enrol("", {EXPERIMENT.key: {user: exposure}})
        self.shown.append((user, *exposure[:2]))

    def buy(self, any_id, hours, value):
        kind = self.store.types.known.numbers["purchase"]
        event = NewEvent(any_id, abs(value + 3), kind, hours * HOUR_US, details={"value": value})
        self.store.histories.record([event])
        self.bought.add((any_id, hours * HOUR_US, value))

    def merge(self, visitor, user):
        try:
            self.store.merges.merge(visitor, user)
        except MergeRefusedError:
            return
        if self.user(user) != visitor:
            self.aliases[visitor] = self.user(user)

    def withdraw(self, any_id):
        self.store.deletions.delete_of_user(any_id, Selection())
        self.bought = {own for own in self.bought if self.user(own[0]) != self.user(any_id)}

    def delete(self, any_id):
        self.store.deletions.delete_user(any_id)
        user = self.user(any_id)
        self.bought = {own for own in self.bought if self.user(own[0]) != user}
        self.shown = [own for own in self.shown if self.user(own[0]) != user]
        self.aliases = {visitor: own for visitor, own in self.aliases.items() if own != user}

    def settle(self, round_trips=10**6):
        with crashing_after(self.store, round_trips):
            [*self.store.tallies.settling()]

    def check(self):
        self.settle()
        expected = {}
        for user in {self.user(own) for own, *_ in self.shown}:
            shown = [own[1:] for own in self.shown if self.user(own[0]) == user]
            first, variant = min(shown)
            orders = {own[1:] for own in self.bought if self.user(own[0]) == user}
            revenue = MILLIONTHS * sum(value for time, value in orders if time >= first)
            expected.setdefault(variant, []).append((1, 0, revenue, revenue**2))
        for *_, variant in self.shown:
            expected.setdefault(variant, []).append((0, 1, 0, 0))
        found = self.store.tallies.sums(EXPERIMENT)
        for variant in (0, 1):
            own = [sums for (place, _), sums in found.items() if place == variant]
            rows = [(s.users, s.lists, s.revenue, s.revenue_squared) for s in own]
            assert totals(rows) == totals(expected.get(variant, []))
        assert not any(self.store.tallies.stale_counts())


def totals(rows):
    return [sum(column) for column in zip((0, 0, 0, 0), *rows, strict=True)]


@given(st.lists(ACTIONS, min_size=8, max_size=30))
def test_the_sums_follow_any_sequence_of_writes(new_store, actions):
    audit = Audit(new_store())
    for name, *arguments in actions:
        getattr(audit, name)(*arguments)
    audit.check()


@pytest.mark.parametrize(
    "action",
    [
        ("buy", "ann", 9, 2),
        ("show", "ann", 1),
        ("merge", "cookie-2", "ann"),
        ("delete", "ann"),
        ("withdraw", "ann"),
        ("settle",),
    ],
    ids=lambda action: action[0],
)
def test_a_write_at_any_point_of_a_settling_is_counted(new_store, action):
    for moment in itertools.count():
        audit, seen = Audit(new_store()), []
        audit.show("cookie-1", 5), audit.show("cookie-2", 2), audit.buy("ann", 3, 1)
        audit.merge("cookie-1", "ann"), audit.buy("ann", 6, 3)

        def act(number, audit=audit, moment=moment, seen=seen):
            if number == moment:
                seen.append(getattr(audit, action[0])(*action[1:]))

        with before_each_round_trip(audit.store, act):
            [*audit.store.tallies.settling()]
        audit.check()
        if not seen:
            break
    assert moment > 20


def test_a_batch_that_is_sent_twice_counts_once(store):
    Audit(store)
    for batch in ("first", "second", "first"):
        store.participants.enrol(batch, {EXPERIMENT.key: {"ann": Exposure(5, 0, lists=3)}})
    for batch in ("first", "first", "second"):
        store.scenarios.add_totals(batch, {("home", "lists"): 3})
    [*store.tallies.settling()]
    assert sum(own.lists for own in store.tallies.sums(EXPERIMENT).values()) == 6
    assert store.scenarios.totals("home")["lists"] == 6
