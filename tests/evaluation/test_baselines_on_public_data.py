"""The baselines must stay near what an independent implementation scored."""

import pytest

from tiderank.cli.logs import read_log
from tiderank.evaluation import splits
from tiderank.evaluation.evaluate import baselines
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("movietweetings/events.csv", {"popular": 0.054, "trending": 0.144, "item_knn": 0.080}),
        ("online-retail/events.csv.gz", {"popular": 0.010, "trending": 0.021, "item_knn": 0.171}),
    ],
)
def test_the_baselines_are_honest(datasets, events, expected):
    split = splits.replay(read_log(datasets / events))
    for name, method in baselines(split).items():
        assert figures(score(method, split, 10))["ndcg"].value >= 0.95 * expected[name], name
