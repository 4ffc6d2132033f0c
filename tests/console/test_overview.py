"""The figures and the banners. The test reports to Redis in the trainer's place."""

import re

import pytest
from harness import Server, eventually
from playwright.sync_api import expect

from tiderank.store.models import FitProgress, TrainingStatus

PREFIX = "overview"


@pytest.fixture(scope="module")
def server(browser, redis_url, tmp_path_factory):
    flags = "--role", "server", "--redis-url", redis_url, "--key-prefix", PREFIX
    with Server(tmp_path_factory.mktemp(PREFIX), *flags) as server:
        yield server


@pytest.fixture
def models(server, new_store):
    return new_store(PREFIX).models


@pytest.fixture
def report(models, monkeypatch):
    """Holds the trainer's lease, and sets the fields of its status."""
    monkeypatch.setattr("tiderank.store.models.LEASE_SECONDS", 600)
    eventually(lambda: not models.lease_holder(), "the last test's lease has lapsed")
    term = models.acquire("a test")
    yield lambda **fields: models.update(term, **fields)
    models.update(term, **TrainingStatus()._asdict())
    models.release(term)


def chart(page, title):
    return page.locator("figure", has=page.get_by_role("heading", name=title))


def test_an_empty_server_says_what_to_do_next(server, page):
    page.goto(f"{server.url}/#explore")
    page.get_by_role("link", name="Send items or events").click()
    expect(page.locator("#first-steps")).to_contain_text("tiderank import events")
    expect(page.locator("#first-event")).to_contain_text(f"curl {server.url}/v1/events -d")
    body = page.locator("#first-event").inner_text().split("'")[1]
    assert server.http("/v1/events", body.encode())[1]["accepted"] == 1
    expect(page.locator("#first-steps")).to_be_hidden()


def test_failures_show_and_the_consoles_own_look_ups_do_not(server, page):
    def poll():
        with page.expect_response("**/metrics"):
            pass

    page.goto(server.url)
    expect(chart(page, "Traffic")).to_contain_text("0 lists/s")
    page.goto(f"{server.url}/#explore?user=somebody&find=nothing")
    expect(page.locator("#item")).to_contain_text("No item has this id")
    page.get_by_label("User id").fill("x" * 300)
    page.keyboard.press("Enter")
    expect(page.locator("#list .problem")).to_contain_text("user_id")
    page.get_by_role("link", name="Overview").click()
    for _ in range(3):  # The third begins once the second, which saw it all, has been drawn.
        poll()
    peaks = chart(page, "Traffic").or_(chart(page, "Failures")).get_by_text("peak")
    expect(peaks).to_have_text(["peak 0", "peak 0"])
    expect(page.locator("#failures")).to_contain_text("No call has failed")

    server.http("/v1/recommend", {"user_id": "u", "k": 0})
    server.http("/v1/events", {"events": [{"user_id": "u"}, {"item_id": "tent"}]})
    expect(page.locator("#failures td")).to_have_text(["Recommend", "INVALID_ARGUMENT", "1"])
    expect(page.locator("#failures")).to_contain_text("2 events rejected")

    def are_charted():
        server.client.recommend("u")
        server.http("/v1/recommend", {})
        return "peak 0" not in peaks.all_inner_texts()

    eventually(are_charted, "both charts show a peak")


def test_a_stopped_or_held_trainer_does_not_look_idle(server, page, report):
    page.goto(f"{server.url}/#explore")
    expect(page.locator("#banners")).to_contain_text(re.compile("is stopped.*nothing is learned"))
    report(training_state="idle")
    expect(page.locator("#state.good")).to_have_text("Trainer idle")
    expect(page.locator("#banners")).to_be_empty()
    report(training_state="held")
    expect(page.locator("#state.warning")).to_have_text("Trainer held")
    expect(page.locator("#banners")).to_contain_text("tiderank models resume")


def test_a_failed_trainer_a_refused_model_and_a_gpu_problem_each_have_a_banner(
    server, page, report
):
    report(
        training_state="failed",
        training_error="<b>out of memory</b>",
        last_refusal="the loss is not finite",
        training_gpu_problem="the kernels disagree",
    )
    page.goto(server.url)
    expect(page.locator("#banners .banner")).to_have_text(
        [
            re.compile("The trainer has failed.*<b>out of memory</b>"),
            re.compile("A model was refused.*the loss is not finite"),
            re.compile("The GPU failed its check for the trainer.*the kernels disagree"),
        ]
    )


def test_a_fit_shows_its_progress(server, page, report, models):
    report(training_state="fitting")
    models.report_fit(False, FitProgress("reading", 0.1))
    page.goto(server.url)
    expect(page.locator("#trainer label")).to_have_text("Fit: reading, 10%")
    models.report_fit(False, FitProgress("training", 0.4, 180))
    expect(page.locator("#trainer label")).to_have_text("Fit: training, 40%, about 3 min left")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.4")
    report(training_state="idle")
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_ndcg_comes_with_its_sample_size(server, page, report):
    report(live_scored=2, live_ndcg=0.5, trending_ndcg=0.25)
    page.goto(server.url)
    quality = chart(page, "Live NDCG@10")
    expect(quality).to_contain_text("0.500 Tiderank")
    expect(quality.locator("figcaption small")).to_have_text("on 2 events, too few to judge")
    report(live_scored=5000)
    expect(quality.locator("figcaption small")).to_have_text("on 5,000 events")
