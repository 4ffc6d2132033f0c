import numpy as np
import pytest
from planted import START

from tiderank.core.event_types import EventTypes
from tiderank.core.events import Events
from tiderank.core.user_history import NumberedTypes
from tiderank.ranking.cooccurrence import TAG_BUCKETS, Cooccurrence, tag_buckets
from tiderank.training.ranker.counting import Counting
from tiderank.training.ranker.log import EventLog

TYPES = NumberedTypes(["view", "purchase", "impression", "dislike", "refund"], EventTypes({}))
VIEW, PURCHASE, IMPRESSION, DISLIKE, REFUND = range(5)


def events(rows, contexts=None):
    """From (user, item, type, minute)."""
    users, items, types, minutes = np.array(rows).T
    column = np.fromiter(contexts or [None], object)
    times = START + 60.0 * minutes
    return Events(users, items, times, TYPES.weights[types], types.astype(np.uint32), column)


class Counted:
    def __init__(self):
        self.log = EventLog()
        self.counting = Counting(self.log)
        self.served = Cooccurrence.empty()

    def add(self, rows, contexts=None):
        self.counting.add(self.log.add(events(rows, contexts), TYPES))
        self.served = self.served.patched(self.counting.changes(whole=False))
        return self

    def row(self, table, row):
        _, columns, weights = getattr(self.served, table).entries(np.array([row]))
        return dict(zip(columns.tolist(), weights.tolist(), strict=True))


def test_a_pair_is_published_only_once_two_users_have_it_and_each_counts_once():
    loop = [(1, item, PURCHASE, minute) for minute in range(50) for item in (0, 1)]
    counted = Counted().add(loop)
    assert counted.row("near", 0) == counted.row("together", 0) == {}
    counted.add([(2, 0, PURCHASE, 60), (2, 9, VIEW, 61), (2, 1, PURCHASE, 62)])
    assert (counted.row("near", 0), counted.row("near", 1)) == ({1: [1.5, 0]}, {0: [0, 1.5]})
    assert (counted.row("together", 0), counted.row("together", 1)) == ({1: [2, 0]}, {0: [2, 0]})


def test_only_purchases_of_one_visit_are_together():
    story = [(0, PURCHASE, 0), (1, VIEW, 100), (5, IMPRESSION, 100), (6, DISLIKE, 100)]
    story += [(2, PURCHASE, 101), (1, PURCHASE, 125)]
    counted = Counted().add([(user, *event) for user in (1, 2) for event in story])
    assert [[*counted.row("together", item)] for item in range(3)] == [[], [2], [1]]
    assert sorted(counted.row("near", 0)) == [1, 2]


@pytest.mark.parametrize("lines", [(1, 2), (2, 1), (1, 2, 1), (2, 1, 1, 2)])
def test_a_repeat_pairs_once_with_a_new_line_in_any_sequence(lines):
    story = [(1, PURCHASE, 0), *((item, PURCHASE, at) for at in (100, 200) for item in lines)]
    counted = Counted().add([(user, *event) for user in (1, 2) for event in story])
    assert (counted.row("together", 1), counted.row("together", 2)) == ({2: [2, 0]}, {1: [2, 0]})


def test_a_visits_first_list_has_no_tag_that_describes_its_target():
    rows = [(user, n, VIEW, 100 * n) for user in range(5) for n in range(3)]
    contexts = [(f"country:{user}", f"page:{n}") for user, n, *_ in rows]
    positions = (log := EventLog()).add(events(rows, contexts), TYPES)
    assert [log.history(own).context for own in positions[:2]] == [
        ("country:0",),
        ("country:0", "page:0"),
    ]


def test_frequent_pairs_that_come_late_displace_any_number_of_others_in_bounded_room():
    rng, counted = np.random.default_rng(0), Counted()
    partners = rng.integers(10, 3000, 30_000)
    partners[-8000::40] = 1 + np.arange(200) % 5
    counted.add([(u, item, VIEW, u) for u, other in enumerate(partners) for item in (0, other)])
    row = counted.row("near", 0)
    assert len(row) <= 32 and set(sorted(row, key=row.get)[-5:]) == {1, 2, 3, 4, 5}
    assert counted.counting._counters["near"].spans[0, 1] == 1024


def test_tags_that_never_repeat_take_bounded_room_and_hide_no_real_one(monkeypatch):
    monkeypatch.setattr("tiderank.training.ranker.contexts._MOST_DISTINCT", 1000)
    counted = Counted()
    for first in (0, 20_000):
        users = range(first, first + 20_000)
        contexts = [(f"request:{user}", f"country:{user % 2}") for user in users]
        counted.add([(user, user % 10, VIEW, user) for user in users], contexts)
    (even,) = tag_buckets(["country:0"])
    assert len(counted.served.tag_items.spans) <= TAG_BUCKETS + 1
    assert even in counted.row("item_tags", 4)
    assert even not in counted.row("item_tags", 5)
    assert sorted(counted.row("tag_items", even)) == [0, 2, 4, 6, 8]
    assert np.count_nonzero(counted.log.contexts.by_position) == 21_000


def test_deltas_keep_up_with_a_snapshot():
    rng, counted = np.random.default_rng(0), Counted()
    for minute in range(40):
        counted.add([(*rng.integers(0, (300, 12)), PURCHASE, minute) for _ in range(30)])
    patched = [counted.row("near", item) for item in range(12)]
    counted.served = Cooccurrence.empty().patched(counted.counting.changes(whole=True))
    for item, row in enumerate(patched):
        whole = counted.row("near", item)
        assert row.keys() == whole.keys()
        assert 0.85 < np.sum([*row.values()]) / np.sum([*whole.values()]) <= 1


def test_a_past_history_is_what_a_server_would_have_read():
    log = EventLog()
    rows = [(1, 0, PURCHASE, 0), (2, 1, VIEW, 1), (1, 2, VIEW, 2), (1, 2, DISLIKE, 3)]
    rows += [(1, 3, PURCHASE, 4), (1, 3, REFUND, 5), (1, 4, IMPRESSION, 6)]
    log.add(events(rows, [("old",)] * len(rows)), TYPES)
    log.merge_users([(2, 1)])
    later = [(2, 5, VIEW, 7), (1, 6, VIEW, 100), (1, 7, VIEW, 101)]
    positions = log.add(events(later, [("old",), ("old", "b:1"), ("old", "c:1")]), TYPES)
    first, start, within = map(log.history, positions)
    assert (first.items.tolist(), first.disliked.tolist()) == ([0, 1], [2])
    assert (start.items.tolist(), start.now) == ([0, 1, 5], START + 6000)
    assert (start.context, within.context) == (("old",), ("old", "b:1"))


def test_users_who_are_taken_back_leave_the_counts_as_if_they_had_never_come():
    rng = np.random.default_rng(0)
    rows = [(*rng.integers(0, [8, 6, 2]), 9 * minute) for minute in range(60)]
    contexts = [(f"country:{user % 2}",) for user, *_ in rows]
    counted, gone = Counted().add(rows, contexts), [1, 2, 5]
    counted.counting.add(counted.log.positions_of(gone), sign=-1)
    counted.served = counted.served.patched(counted.counting.changes(whole=True))
    kept = [place for place, row in enumerate(rows) if row[0] not in gone]
    expected = Counted().add([rows[n] for n in kept], [contexts[n] for n in kept])
    for table in ("near", "together", "item_tags"):
        found, wanted = (getattr(own.served, table).totals[:6] for own in (counted, expected))
        np.testing.assert_array_equal(found, wanted)
        for item in range(6):
            found, wanted = counted.row(table, item), expected.row(table, item)
            assert found == {other: pytest.approx(own, abs=1e-5) for other, own in wanted.items()}
    assert expected.row("near", 0) and expected.row("item_tags", 0)
