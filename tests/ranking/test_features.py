import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import START, random_snapshot

from tiderank.core.arrays import NO_ITEMS
from tiderank.core.events import BOUGHT, UNDATED, VIEWED, WANTED, History
from tiderank.ranking.features import NAMES
from tiderank.ranking.histories import pack
from tiderank.ranking.model import Model
from tiderank.ranking.ranker import HEADS, Ranker
from tiderank.ranking.shortlists import shortlist
from tiderank.training.ranker.network import RankerNetwork

DAY = 86_400
MODEL = Model(random_snapshot(50))
ITEMS = np.arange(52)  # The last two are newer than the model.


def history(*events, now=START, **fields):
    """From (item, days ago, stage)."""
    items, days, stages = np.array(events).reshape(-1, 3).T
    columns = items.astype(np.int64), START - days * DAY, stages.astype(np.int8)
    return History(*columns, now=now, **fields)


def candidates(*histories):
    return shortlist(MODEL, histories, MODEL.queries(histories), [ITEMS] * len(histories))


def features(own, item):
    return dict(zip(NAMES, candidates(own).features[:, item].tolist(), strict=True))


def log1p(value):
    return pytest.approx(np.log1p(value), abs=0.06)


def test_the_lines_of_a_finished_order_share_their_ages():
    order = [(1, 3, VIEWED), (2, 3 - 1e-3, BOUGHT), (3, 3 - 2e-3, BOUGHT), (4, 1, VIEWED)]
    packed = pack([history(*order), history((1, 0, VIEWED), (2, 0, VIEWED), now=START + 60)], START)
    assert packed.ages.tolist() == [[3, 4], [1, 3], [1, 3], [0, 1], [1, 2], [0, 1]]
    assert (packed.visits.tolist(), packed.idle.tolist()) == ([2, 2, 2, 1, 0, 0], [DAY, 0])


def test_undated_events_are_one_sequence_with_no_pause():
    packed = pack([History(np.arange(3), np.full(3, UNDATED), now=START)], START)
    assert (packed.ages[:, 0].tolist(), packed.visits.any(), packed.idle.any()) == ([2, 1, 0], 0, 0)


def test_repeats_and_their_rhythm():
    milk = [(7, days, BOUGHT) for days in (38, 24, 24, 10)]
    own = history(*milk, (8, 1, WANTED))
    found = features(own, 7)
    expected = {"events": 4, "purchases": 4, "visits with it": 3, "usual days": 14}
    expected |= {"days since": 10, "visits since": 2, "idle days": 1, "in this visit": 0}
    assert {name: found[name] for name in expected} == {n: log1p(v) for n, v in expected.items()}
    assert features(own, 8)["wanted since bought"] > 0 == found["wanted since bought"]
    assert features(own, 9)["events"] == features(own, 9)["visits with it"] == 0


def test_after_an_old_log_the_pause_runs_from_its_end():
    years_later = history((7, 5, BOUGHT), now=START + 3000 * DAY)
    assert features(years_later, 7)["idle days"] == log1p(5)


def test_only_an_item_that_was_never_chosen_counts_as_ignored():
    own = history((1, 1, VIEWED), shown=np.array([1] * 5 + [2] * 5 + [3]))
    assert [features(own, item)["ignored"] for item in (1, 2, 3, 4)] == [0, 1, 0, 0]
    found = candidates(own)
    assert MODEL.ranker.lifts(found.features, found.ends, found.heads).nonzero()[0].tolist() == [2]


events = st.tuples(st.integers(0, 51), st.sampled_from([0, 0.001, 1, 40]), st.integers(0, 2))
histories = st.builds(
    lambda own, shown: history(*sorted(own, key=lambda e: -e[1]), shown=shown, disliked=shown[:1]),
    st.lists(events, max_size=30),
    st.sampled_from([NO_ITEMS, np.array([3, 3, 3, 51])]),
)


@given(st.lists(histories, min_size=1, max_size=4))
def test_features_are_finite_and_the_same_alone_as_in_a_batch(batch):
    together = candidates(*batch).features
    assert np.isfinite(together).all()
    assert np.array_equal(together, np.hstack([candidates(own).features for own in batch]))


@given(histories, st.permutations(range(10, 16)))
def test_the_sequence_of_an_orders_lines_changes_nothing(before, lines):
    def after(items):
        order = history(*((item, -0.1, BOUGHT) for item in items))
        columns = (np.append(old, new) for old, new in zip(before[:3], order[:3], strict=True))
        return candidates(History(*columns, now=START + DAY))

    shuffled, plain = after(lines), after(sorted(lines))
    assert np.allclose(shuffled.features, plain.features, atol=1e-4)
    assert np.allclose(shuffled.scores, plain.scores, atol=1e-4)


def test_the_served_network_is_the_one_that_is_trained_within_its_limits_and_gates():
    network = RankerNetwork(generator := torch.Generator().manual_seed(0))
    found = candidates(history((1, 0, VIEWED)), history((2, 9, BOUGHT), (3, 2, WANTED)), history())
    inputs = torch.from_numpy(found.features).T.unflatten(0, (3, -1))
    assert found.heads.tolist() == [*HEADS] and not network(inputs, 0).any()

    for weights in network.requires_grad_(False).parameters():
        weights.normal_(0, 0.2, generator=generator)
    expected = np.array([network(inputs[head].clamp(-0.5, 1.5), head).numpy() for head in HEADS])
    limits = np.tile(np.float32([[-0.5], [1.5]]), (3, 1, len(NAMES)))
    is_open = np.array([[True, False], [False, True], [True, True]])
    expected[0, 1] = expected[1, ~np.isin(ITEMS, [2, 3])] = 0
    tensors = network.served(limits, is_open)
    lifts = Ranker.of(tensors).lifts(found.features, found.ends, found.heads)
    assert np.allclose(lifts, expected.ravel(), atol=1e-4)
    assert not Ranker.of(tensors | {"fingerprint": np.array(1)}).is_trained
