import numpy as np
import pytest
from grocer import households
from planted import START

from tiderank.core.events import History
from tiderank.evaluation import splits
from tiderank.evaluation.evaluate import evaluate
from tiderank.evaluation.log import Row, build_log
from tiderank.evaluation.model import Retrieval, Tiderank
from tiderank.evaluation.scoring import score_all
from tiderank.evaluation.summary import figures, summarise
from tiderank.ranking.pipeline import recommend_offline
from tiderank.ranking.ranker import RETURN_VISIT
from tiderank.training.ranker import learner as ranker_learner
from tiderank.training.ranker.learner import RankerLearner
from tiderank.training.settings import TrainingSettings

QUICK = TrainingSettings(dimensions=16, max_passes=3)
WEEK = 7 * 86_400


@pytest.fixture(scope="module")
def fitted():
    log = build_log(households(), repeats=True)
    (method := Tiderank(QUICK, log)).fit(log.events, len(log.item_ids))
    return method, log


def test_straight_after_a_fit_it_beats_retrieval_and_what_was_bought_most():
    split = splits.next_visit(build_log(households(), repeats=True), 100 * WEEK)
    summary = summarise(evaluate(split, QUICK))
    assert len(split.rounds) == 1 and summary.best_baseline == "most_used"
    assert summary.ranker_gain.value > 5 * summary.ranker_gain.margin
    assert summary.lead.value > summary.lead.margin


def test_a_context_places_what_others_in_it_chose():
    rng = np.random.default_rng(0)
    rows = [
        Row(str(n), f"{n % 8}-{rng.integers(10)}", "view", START + n, (f"shop:{n % 8}",))
        for n in range(5000)
    ]
    log = build_log(rows)
    (method := Tiderank(QUICK, log)).fit(log.events, len(log.item_ids))
    for shop in range(8):
        newcomer = History(np.zeros(0, np.int64), np.zeros(0), context=[f"shop:{shop}", "unknown"])
        (listed,) = recommend_offline(method.model, [newcomer], [newcomer.items], 10)
        assert {log.item_ids[item][0] for item in listed.items} == {str(shop)}


def test_where_there_is_nothing_to_learn_it_does_no_harm():
    rng = np.random.default_rng(0)
    users, items = rng.integers(0, 3000, 6000), rng.zipf(1.3, 6000) % 500
    rows = [Row(str(users[n]), str(items[n]), "view", START + 60 * n) for n in range(6000)]
    split = splits.replay(build_log(rows, repeats=True), 3 * 3600)
    both = Tiderank(QUICK, split.log)
    outcomes = score_all({"both": both, "first": Retrieval(both)}, split, 10)
    ndcg = {name: figures(outcome)["ndcg"].value for name, outcome in outcomes.items()}
    assert ndcg["both"] >= 0.995 * ndcg["first"]


def test_a_ranker_that_has_turned_bad_is_no_longer_published():
    log = build_log(households(), repeats=True)
    method, later = Tiderank(QUICK, log), log.events[-5000:]
    method.fit(log.events[:-5000], len(log.item_ids))
    assert method.model.ranker.is_open[RETURN_VISIT, 1]
    method.ranker._train = lambda: None
    method.ranker._average.output.neg_()
    for start in range(0, len(later), 1000):
        method.learn(later[start : start + 1000], len(log.item_ids))
    assert not method.model.ranker.is_open[RETURN_VISIT, 1]


def test_a_checkpoint_brings_the_same_ranker_back_and_one_without_it_loads(fitted):
    method, _ = fitted
    restored, delta = RankerLearner(QUICK), method._delta_maker.snapshot(np.zeros(0), 0)()
    restored.load_state({})
    assert restored.added_to(delta, True).ranker == {}
    restored.load_state(method.ranker.state())
    assert np.array_equal(
        restored.added_to(delta, True).ranker["hidden"], method.model.ranker.hidden
    )


def test_no_training_list_comes_from_a_model_or_a_history_that_knew_its_target(monkeypatch):
    def spy(histories, model):
        first = min(own.now for own in histories)
        earlier = log.events[log.events.times <= first]
        pairs = np.unique(np.stack([earlier.users, earlier.items]), axis=1).shape[1]
        counted = np.expm1(model.counts[model.with_events.members(), -1]).sum()
        checked.append(counted <= pairs + 0.5 and model.clock <= first + 1e-6)
        return candidates(histories, model)

    candidates, checked = ranker_learner._candidates, []
    monkeypatch.setattr(ranker_learner, "_candidates", spy)
    log = build_log(households(60), repeats=True)
    (method := Tiderank(QUICK, log)).fit(log.events[:-500], len(log.item_ids))
    method.learn(log.events[-500:], len(log.item_ids))
    assert len(checked) > 4 and all(checked)
    checked.clear()
    method.learn(log.events[:500], len(log.item_ids))  # A backfill.
    assert not checked
