"""Making, previewing, changing and deleting scenarios."""

import json

import pytest
from playwright.sync_api import expect

from tiderank.client import Event, Item

PRICES = {"tent": 189, "stove": 45, "lamp": 25, "mug": 10}
VARIANTS = [{"name": "old", "share": 0.5, "list": "none"}, {"name": "new", "share": 0.5}]


@pytest.fixture(scope="module")
def server(browser, untrained):
    untrained.client.upsert_items(
        Item(name, name.title(), ["camping", name], numbers={"price": price})
        for name, price in PRICES.items()
    )
    untrained.client.record_events([Event("ann", "mug")])
    return untrained


def stored(server, name):
    scenarios = server.http("/v1/scenarios/list", {})[1]["scenarios"]
    return next((scenario for scenario in scenarios if scenario["name"] == name), None)


def edit(server, page, name, **fields):
    assert server.http("/v1/scenarios", {"name": name, **fields})[0] == 200
    page.goto(f"{server.url}/#scenarios?name={name}&tab=edit")


def press(page, text):
    page.get_by_role("button", name=text).first.click()


def field(page, label):
    """The scenario's own, since its variants have the same."""
    return page.get_by_label(label).first


def save(page):
    expect(page.locator("#editor [role=status]")).to_have_text("Not saved")
    press(page, "Save")
    expect(page.locator("#editor [role=status]")).to_have_text("Saved")


def test_a_new_scenario_is_previewed_for_a_user_and_then_saved(server, page, name):
    page.goto(f"{server.url}/#scenarios?tab=new")
    page.get_by_label("Name", exact=True).fill(name)
    typed = {
        "Items in the list": "3",
        "Kept for new items": "7",
        "all of these tags": "camping",
        "none of these tags": "stove, sold-out",
        "Most items per tag": "5",
        "Number": "price",
        "At most": "50",
        "Boost the tag": "lamp",
        "By": "2",
        "For days": "30",
        "For the user": "ann",
    }
    for noun in ("range", "boost", "rule"):
        press(page, f"Add a {noun}")
    for label, text in typed.items():
        field(page, label).fill(text)
    press(page, "Preview")
    expect(page.locator("#preview h2")).to_have_text("Preview for ann")
    expect(page.locator("#preview li")).to_have_text(["Lamp"])
    assert stored(server, name) is None

    save(page)
    rules = stored(server, name)["rules"]
    assert (rules["k"], rules["explore_share"], rules["diversity"]["max_per_tag"]) == (3, 0.07, 5)
    assert rules["filter"]["no_tags"] == ["stove", "sold-out"]
    assert rules["filter"]["ranges"] == [{"name": "price", "max": 50}]
    assert (rules["boosts"][0]["amount"], rules["seen"][0]["within"]) == (2, "2592000s")


def test_what_the_form_cannot_show_is_kept_and_the_experiment_goes_on(server, page, name):
    rules = {
        "half_life": "3600s",
        "context": ["country:de"],
        "seen": [{}, {"type": "view", "within": "1000s"}],
        "filter": {"exclude_item_ids": ["mug"], "no_tags": ["red, dark"]},
    }
    variants = [
        {"name": "a", "share": 1 / 3, "list": "tiderank", "rules": {}},
        {"name": "b", "share": 1 / 3, "rules": {"include_seen": False, "explore_share": 0}},
        {"name": "c", "share": 1 / 3, "rules": {"only_seen": [{"type": "purchase"}]}},
    ]
    edit(server, page, name, rules=rules, variants=variants)
    before = stored(server, name)
    expect(page.locator("#editor")).to_contain_text("kept: exclude_item_ids, half_life, context")
    expect(field(page, "none of these tags")).not_to_be_editable()
    field(page, "Items in the list").fill("4")
    save(page)
    assert stored(server, name) == before | {"rules": before["rules"] | {"k": 4}}


def test_the_json_and_the_form_edit_the_same_draft(server, page, name):
    edit(server, page, name)
    field(page, "Items in the list").fill("4")
    press(page, "Edit as JSON")
    text = page.get_by_label("Scenario as JSON")
    assert json.loads(text.input_value()) == {"rules": {"k": 4}}
    for broken, complaint in (("{", "not JSON"), ('{"variants": 2}', "form cannot show")):
        text.fill(broken)
        press(page, "Edit in the form")
        expect(page.locator("#editor .problem")).to_contain_text(complaint)
    text.fill('{"rules": {"k": 2, "allow_degraded": true}}')
    press(page, "Edit in the form")
    for view in ("Explore", "Scenarios"):  # A draft outlasts a look at something else.
        page.get_by_role("link", name=view).click()
    expect(page.locator("#scenarios")).to_have_attribute("aria-busy", "false")
    expect(field(page, "Items in the list")).to_have_value("2")
    save(page)
    assert stored(server, name)["rules"]["allow_degraded"]


def test_two_variants_that_come_to_the_same_are_asked_about(server, page, name):
    edit(server, page, name, variants=[{"name": own, "share": 0.5} for own in "ab"])
    field(page, "Items in the list").fill("4")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("get the same lists")
    press(page, "Save it anyway")
    expect(page.locator("#editor [role=status]")).to_have_text("Saved")


def test_an_experiment_starts_once_its_shares_add_up(server, page, name):
    edit(server, page, name)
    press(page, "Add a variant")
    expect(page.locator("#preview h3")).to_have_text(["control", "tiderank"])
    expect(page.locator("#preview")).to_contain_text("shows its old row")
    shares = page.get_by_label("Share of users")
    shares.first.fill("10")
    press(page, "Save")
    expect(page.locator("#editor .problem")).to_contain_text("share")
    shares.last.fill("90")
    press(page, "Save")
    expect(page.get_by_label("Experiment", exact=True)).to_contain_text("Experiment 1, since")
    assert [variant["share"] for variant in stored(server, name)["variants"]] == [0.1, 0.9]


def test_ending_an_experiment_needs_a_yes(server, page, name):
    edit(server, page, name, variants=VARIANTS)
    page.get_by_role("group", name="variant 1").get_by_role("combobox").first.select_option(
        "Trending"
    )
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("End experiment 1?")
    press(page, "Cancel")
    expect(page.locator("#editor")).to_have_attribute("aria-busy", "false")
    assert len(stored(server, name)["experiments"]) == 1
    press(page, "Save")
    press(page, "End it and save")
    expect(page.get_by_label("Experiment", exact=True)).to_have_value("2")


def test_a_new_scenario_does_not_replace_one_of_its_name(server, page, name):
    edit(server, page, name, rules={"k": 3})
    page.get_by_role("link", name="New scenario").click()
    page.get_by_label("Name", exact=True).fill(name)
    press(page, "Save")
    expect(page.locator("#editor .problem")).to_contain_text("already")
    assert stored(server, name)["rules"]["k"] == 3


def test_a_change_made_meanwhile_is_not_overwritten_unasked(server, page, name):
    edit(server, page, name)
    field(page, "Items in the list").fill("4")
    server.http("/v1/scenarios", {"name": name, "rules": {"k": 3}})
    press(page, "Save")
    press(page, "Overwrite it")
    expect(page.locator("#editor [role=status]")).to_have_text("Saved")
    assert stored(server, name)["rules"]["k"] == 4


def test_deleting_needs_a_yes(server, phone, name):
    edit(server, phone, name, variants=VARIANTS)
    press(phone, "Delete…")
    expect(phone.get_by_role("dialog")).to_contain_text(f"Delete “{name}”?")
    phone.keyboard.press("Escape")
    expect(phone.locator("#editor")).to_have_attribute("aria-busy", "false")
    assert stored(server, name)
    press(phone, "Delete…")
    press(phone, "Delete it")
    expect(phone.get_by_role("link", name=name)).to_have_count(0)
    assert stored(server, name) is None
