import json

import pytest
from harness import tiderank
from planted import visits

QUICK = "--dimensions", 16, "--max-passes", 3


@pytest.fixture
def log(tmp_path):
    events = visits([(0, 0), (1, 1), (2, 2)], 200)
    rows = map("{},{},{}\n".format, events.users, events.items, events.times)
    (path := tmp_path / "<b>.csv").write_text("user_id,item_id,time\n" + "".join(rows) + "u,,1\n")
    return path


def test_json_and_a_report(log, tmp_path):
    result = tiderank("evaluate", log, *QUICK, "--json", "--report", tmp_path / "report.html")
    assert "line 1202: item_id is empty" in result.stderr
    printed = json.loads(result.stdout)
    assert (printed["scored"], printed["segments"]["new_users"]["scored"]) == (600, 100)
    assert list(printed["results"]) == ["tiderank", "trending", "popular", "item_knn"]
    ours = printed["results"]["tiderank"]
    assert ours["ndcg"] - ours["ndcg_margin"] > printed["results"]["popular"]["ndcg"]
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 2
    assert f"{ours['ndcg']:.4f}" in page
    assert "&lt;b&gt;.csv" in page and "<b>" not in page


def test_tables_for_people(log):
    printed = tiderank("evaluate", log, *QUICK, "--split", "last-item", "-k", 5).stdout
    assert printed.startswith("All: 200 lists\n")
    assert "coverage@5" in printed
    assert "the best baseline" in printed.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--window", "5"], "needs a length and a unit"),
        (["--window", "1h", "--split", "last-item"], "only applies to a replay"),
        (["--predict", "purchase"], "No event has the type"),
        (["--report", "{log}"], "would overwrite"),
        (["--report", "{log}.d/report.html"], "Cannot write"),
        (["--test", "{log}"], "needs at least 20 users"),
    ],
)
def test_what_cannot_be_done_is_explained(log, options, message):
    result = tiderank("evaluate", log, *(option.format(log=log) for option in options))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and "Traceback" not in result.stderr
