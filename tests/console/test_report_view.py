"""Reading what a scenario has earned."""

import json
import re
import shlex
import time
from urllib.parse import quote

import pytest
from harness import eventually
from playwright.sync_api import expect

from tiderank.client import Event

DAY = 86_400
NAME = "<img src=x> it's home"
VARIANTS = [{"name": "old", "share": 0.5, "list": "none"}, {"name": "<i>new</i>", "share": 0.5}]


@pytest.fixture(scope="module")
def server(browser, untrained):
    """For ten days, each user of the second variant has spent half as much again."""
    start = int(time.time()) - 10 * DAY
    experiment = {"number": 1, "started_at": start, "variants": VARIANTS}
    participants, purchases = [], []
    for n in range(1000):
        arrival, variant = start + 1 + n * 800, VARIANTS[n % 2]["name"]
        own = {"user_id": f"u{n}", "variant": variant, "first_list_at": arrival, "lists": 1}
        participants.append({"scenario": NAME, "experiment": 1, **own})
        value = (10 + n % 7) * (1.5 if n % 2 else 1)
        purchases.append(Event(f"u{n}", "tent", "purchase", arrival + 60, value=value))
    untrained.client.record_events(purchases)
    scenario = {"name": NAME, "variants": VARIANTS, "experiments": [experiment]}
    restored = untrained.http(
        "/v1/restore", {"scenarios": [scenario], "participants": participants}
    )
    assert restored[0] == 200
    eventually(lambda: not untrained.client.get_report(NAME).warnings, "every user is counted")
    return untrained


def open_report(server, page, name):
    page.goto(f"{server.url}/#scenarios?name={quote(name)}")


def test_a_report_has_the_sentence_the_table_and_a_chart_that_fits_its_end(server, phone):
    report = server.client.get_report(NAME)
    open_report(server, phone, NAME)
    expect(phone.locator(".summary")).to_have_text(report.summary)
    first, second = phone.locator("#report tbody tr").all()
    expect(first).to_have_text(re.compile(r"old50% of users500500 lists12\.99[^%]*$"))
    expect(second.locator(".good")).to_contain_text(f"{report.variants[1].uplift:+.1%} (")
    assert phone.locator("img, i").count() == 0

    def heights(selector):  # From 0 at the top of the axis to 1 at its bottom.
        points = phone.locator(selector).get_attribute("points").split()
        return [float(point.split(",")[1]) for point in points]

    line, band = heights(".uplift .line"), heights(".uplift .band")
    high, low = band[len(line) - 1], band[len(line)]
    zero = float(phone.locator(".uplift .zero").get_attribute("y1").rstrip("%")) / 100
    assert 0 < high < line[-1] < low < zero < 1
    assert band[0] < 0  # The first interval is cut off, and does not flatten the rest.


def test_the_call_that_is_shown_works_and_a_refresh_counts_it(server, page):
    name = "cart's row"
    server.http("/v1/scenarios", {"name": name})
    open_report(server, page, name)
    expect(page.locator(".summary")).to_contain_text("lists 0")
    _, url, _, body = shlex.split(page.locator("#report pre").inner_text())
    _, reply = server.http(url.removeprefix(server.url), json.loads(body))
    quoted = {"recommendation_id": reply["recommendation_id"], "value": 12.5}
    server.client.record_events([Event("42", "tent", "purchase", **quoted)])
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator("#report dd")).to_have_text(["1", "0", "1", "0", "12.50"])


def test_a_past_experiment_can_be_chosen_and_warnings_show(server, page, name):
    for second in ("earlier", "later"):
        variants = [VARIANTS[0], {"name": second, "share": 0.5}]
        server.http("/v1/scenarios", {"name": name, "variants": variants})
    open_report(server, page, name)
    expect(page.locator(".summary")).to_contain_text("later")
    expect(page.locator("#report .banner")).to_contain_text("No list has been asked for")
    expect(page.locator("#report")).not_to_contain_text("NaN")
    page.get_by_label("Experiment", exact=True).select_option("1")
    expect(page.locator(".summary")).to_contain_text("earlier")
    page.reload()
    expect(page.locator(".summary")).to_contain_text("earlier")
