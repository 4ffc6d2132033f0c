import numpy as np
import pytest
from grocer import households
from planted import START, recommend, visits

from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.core.sets import ItemSet
from tiderank.evaluation import splits
from tiderank.evaluation.baselines import Popular
from tiderank.evaluation.evaluate import baselines, evaluate
from tiderank.evaluation.log import EvaluationError, Row, build_log
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.splits import Timelines
from tiderank.evaluation.summary import summarise
from tiderank.ranking.features import NAMES
from tiderank.ranking.shortlists import shortlist
from tiderank.training.settings import TrainingSettings

QUICK = TrainingSettings(dimensions=16, max_passes=4)
TASTES = [(shelf, shelf) for shelf in range(4)]


def rows_of(events):
    columns = events.users.tolist(), events.items.tolist(), events.times.tolist()
    return [Row(str(u), str(i), "view", t) for u, i, t in zip(*columns, strict=True)]


def typed(text):
    """Rows from words such as "ann:tent" and "ann:tent:purchase", one second apart."""
    words = [[*word.split(":"), "view"][:3] for word in text.split()]
    return [Row(*word, START + second) for second, word in enumerate(words)]


def crowd(text):
    """The same story for twenty users."""
    return typed(" ".join(f"{user}:{word}" for user in range(20) for word in text.split()))


def named(log, items):
    return "".join(log.item_ids[item] for item in items)


def first_case(split):
    round_ = split.rounds[0]
    case = Timelines(split.log).case(round_.positions[0], round_.targets[0])
    return [named(split.log, items) for items in (case.history.items, case.excluded, case.targets)]


def test_a_log_is_sorted_stably_and_keeps_first_positive_events():
    rows = [
        Row("u", item, "view", time) for item, time in zip("abcba", [9, 5, 5, 7, 1], strict=True)
    ]
    rows += [Row("u", "d", "impression", 2), rows[1]]
    log = build_log(rows)
    assert (named(log, log.events.items), log.events.items.tolist()) == ("abc", [0, 1, 2])
    log = build_log(rows, repeats=True)
    assert named(log, log.events.items) == "abcba"


def test_last_item_never_trains_on_the_validation_item():
    split = splits.last_item(build_log(crowd("a b c d") + typed("brief:x brief:y")))
    assert sorted(set(named(split.log, split.fit.items))) == ["a", "b", "x", "y"]
    assert (split.case_count, first_case(split)) == (20, ["abc", "abc", "d"])


def test_a_purchase_is_predicted_though_the_item_was_viewed():
    rows = crowd("a:purchase b c c:purchase d")
    split = splits.last_item(build_log(rows, predict="purchase"))
    assert first_case(split) == ["abc", "a", "c"]
    with pytest.raises(EvaluationError, match="The log has: purchase, view"):
        build_log(rows, predict="buy")


def test_where_purchases_are_predicted_the_model_knows_of_carts_and_dislikes_but_no_later_one():
    log = build_log(crowd("a b a:cart x x:dislike a:purchase b:dislike"), predict="purchase")
    served = Timelines(log).case(int(log.wanted.argmax()), log.events.items[:1]).served
    assert (named(log, served.items), served.stages.tolist()) == ("aba", [0, 0, 1])
    assert named(log, served.disliked) == "x"


def test_repeats_are_neither_dropped_nor_excluded_when_they_count():
    assert first_case(splits.last_item(build_log(crowd("a b a"), repeats=True))) == ["ab", "", "a"]


def test_a_given_split_asks_once_for_all_of_a_users_new_items():
    split = splits.given(build_log(crowd("a b"), test_rows=crowd("c a d")))
    assert (len(split.fit), split.case_count, first_case(split)) == (40, 20, ["ab", "ab", "cd"])


def test_a_replay_has_a_hundred_equal_windows_or_windows_of_time():
    log = build_log(rows_of(visits(TASTES, 200)))
    split = splits.replay(log)
    assert (len(split.fit), [len(r.then_learn) for r in split.rounds]) == (600, [6] * 100)
    assert [len(r.then_learn) for r in splits.replay(log, 250).rounds] == [250, 250, 100]


def test_an_item_without_an_earlier_event_is_a_miss_unless_the_catalogue_has_it():
    rows = typed(" ".join(f"{user}:{'old' if user < 100 else 'new'}" for user in range(200)))
    unlisted, listed = (
        score(Popular(), splits.replay(build_log(rows, catalogue)), 10)
        for catalogue in ([], [Item(0, "new")])
    )
    assert (unlisted.places[:2].tolist(), unlisted.new_item[:2].tolist()) == (
        [11, 2],
        [True, False],
    )
    assert listed.places[0] == 2


@pytest.mark.parametrize(
    ("make", "needs"),
    [
        (splits.replay, "at least 200 events, and this log has 40"),
        (splits.last_item, "at least 20 users with three events or more, and has 0"),
        (splits.given, "at least 20 users with a test event"),
    ],
)
def test_a_log_too_small_to_split_is_told_how_much_it_needs(make, needs):
    with pytest.raises(EvaluationError, match=needs):
        make(build_log(crowd("a b")))
    with pytest.raises(EvaluationError, match="at least"):
        make(build_log([]))


def test_no_future_event_leaks():
    rows = rows_of(visits([*TASTES, (4, 5)], 300))
    later = [str(item) for item in np.random.default_rng(0).integers(0, 400, 450)]
    shuffled = rows[:-450] + [
        r._replace(item_id=i) for r, i in zip(rows[-450:], later, strict=True)
    ]
    honest, altered = (
        evaluate(splits.replay(build_log(log, repeats=True), 90), QUICK) for log in (rows, shuffled)
    )
    for method in honest:
        before, after = honest[method].places, altered[method].places
        assert before[:450].tolist() == after[:450].tolist(), method
        assert before[450:].tolist() != after[450:].tolist(), method


def test_no_future_event_leaks_through_any_of_the_rankers_features(monkeypatch):
    """Later events get other items, types and contexts. Every earlier list must stay as it was."""
    rng, rows = np.random.default_rng(0), households(60, 16)
    rows = [r._replace(type="cart") if n % 9 == 0 else r for n, r in enumerate(rows)]
    rows += [r._replace(type="dislike", item_id="food-1", time=r.time + 1) for r in rows[::97]]
    rows += [r._replace(time=r.time + 30, type="view") for r in rows[::11]]
    rows += [r._replace(item_id=f"rare-{r.time}") for r in rows[::50]]
    rows.sort(key=lambda row: row.time)
    item_ids = sorted({row.item_id for row in rows} | {f"food-unsold-{n}" for n in range(30)})
    catalogue = [Item(0, i, tags=(i[:4],) * (i[:4] != "rare")) for i in item_ids]
    changed = next(n for n in range(len(rows) * 3 // 4, 10**9) if rows[n].time > rows[n - 1].time)
    altered, names = rows.copy(), rng.permutation([item.item_id for item in catalogue])
    renamed = dict(zip((item.item_id for item in catalogue), names.tolist(), strict=True))
    for n in range(changed, len(rows)):
        kind = {"cart": "purchase", "purchase": "cart"}.get(rows[n].type, rows[n].type)
        altered[n] = rows[n]._replace(item_id=renamed[rows[n].item_id], type=kind, context=("x",))

    def listed(rows):
        def spy(model, histories, *rest):
            found = shortlist(model, histories, *rest)
            own = np.split(found.features.copy(), found.ends[:-1], axis=1)
            made.extend((h.now, features) for h, features in zip(histories, own, strict=True))
            return found

        made = []
        monkeypatch.setattr("tiderank.ranking.rank.shortlist", spy)
        split = splits.replay(build_log(rows, catalogue, repeats=True), 5 * 86_400)
        score(Tiderank(QUICK, split.log), split, 10)
        is_early = [now < rows[changed].time for now, _ in made]
        return (
            np.hstack([f for (_, f), e in zip(made, is_early, strict=True) if e == early])
            for early in (True, False)
        )

    (before, after), (altered_before, altered_after) = listed(rows), listed(altered)
    assert np.array_equal(before, altered_before) and not np.array_equal(after, altered_after)
    # Impressions are no input of an evaluation.
    assert {name for name, own in zip(NAMES, before, strict=True) if not own.any()} == {"ignored"}


def test_the_next_visit_asks_once_before_each_return_for_all_of_that_visit():
    visit = [("a", 0), ("b", 1500), ("c", 3000), ("a", 5000), ("d", 5000), ("a", 5001)]
    rows = [Row(str(u), i, "view", START + 1e4 * u + t) for u in range(60) for i, t in visit]
    for repeats, expected in ((True, ["abc", "", "ad"]), (False, ["abc", "abc", "d"])):
        split = splits.next_visit(build_log(rows, repeats=repeats), 1e9)
        assert (split.case_count, first_case(split)) == (30, expected)
    with pytest.raises(EvaluationError, match="every event needs one"):
        splits.next_visit(build_log([row._replace(time=0) for row in rows]))


def test_own_items_are_baselines_wherever_seen_items_may_be_listed():
    log = build_log(crowd("a b b a c c d x") + typed("1:y 2:y"), repeats=True)
    split = splits.last_item(log)
    case = Timelines(split.log).case(split.rounds[0].positions[-1], log.events.items[:1])
    for name, expected in (("most_used", "cabd"), ("recently_used", "dcab")):
        (method := baselines(split)[name]).fit(split.fit, len(log.item_ids))
        assert named(log, np.argsort(-method.scores([case])[0])[:4]) == expected
    rows = crowd("a b c c:purchase")
    assert "most_used" not in baselines(splits.last_item(build_log(rows)))
    assert "recently_used" in baselines(splits.last_item(build_log(rows, predict="purchase")))


def test_the_lists_that_are_scored_are_those_that_a_server_would_give():
    split = splits.last_item(build_log(rows_of(visits(TASTES, 100))))
    outcome = score(method := Tiderank(QUICK, split.log), split, 10)
    (round_,) = split.rounds
    cases = map(Timelines(split.log).case, round_.positions, round_.targets)
    for case, scored, place in zip(cases, outcome.lists, outcome.places, strict=True):
        eligible = ~np.isin(np.arange(method.model.size), case.excluded)
        served = recommend(
            method.model, None, case.served, ItemSet.where(eligible), 10
        ).items.tolist()
        assert set(served) == set(scored)
        assert place == [*served, case.targets[0]].index(case.targets[0]) + 1


@pytest.mark.parametrize("tower", ["history", "user"])
def test_on_planted_taste_the_personal_methods_beat_the_others(tower):
    split = splits.last_item(build_log(rows_of(visits(TASTES, 400, each=6))))
    narrow = TrainingSettings(dimensions=4)  # Room for the four tastes, and none to memorise.
    results = summarise(evaluate(split, narrow, 20, tower)).overall.by_method
    recall = {method: figures["recall"].value for method, figures in results.items()}
    assert recall["tiderank"] > 0.95 and recall["item_knn"] > 0.95
    assert recall["popular"] < 0.4 and recall["trending"] < 0.4


def test_trending_and_the_model_follow_news_that_lives_for_two_days():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 40, 8000))
    stories = (4 * (days - rng.uniform(0, 2, 8000)) + 8).astype(int)
    events = Events(rng.integers(0, 3000, 8000), stories, START + 86_400 * days)
    results = summarise(
        evaluate(splits.replay(build_log(rows_of(events))), QUICK)
    ).overall.by_method
    ndcg = {method: figures["ndcg"].value for method, figures in results.items()}
    assert ndcg["trending"] > 3 * ndcg["popular"]
    assert ndcg["tiderank"] > 0.97 * ndcg["trending"]


def test_a_small_log_without_taste_is_not_memorised():
    rng = np.random.default_rng(0)
    items, times = rng.zipf(1.3, 3000) % 1000, START + 60.0 * np.arange(3000)
    events = Events(rng.integers(0, 700, 3000), items, times)
    split = splits.replay(build_log(rows_of(events)), 6 * 3600)
    results = summarise(evaluate(split, TrainingSettings(dimensions=32))).overall.by_method
    assert results["tiderank"]["ndcg"].value > 0.95 * results["popular"]["ndcg"].value
