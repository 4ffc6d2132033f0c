"""Looking up users and items, on a server that has learned the demo's shop."""

import time

import pytest
from harness import Server, eventually
from playwright.sync_api import expect

from tiderank.cli.shop import generate_shop
from tiderank.client import Event, Item

MAY_DAY = 1_714_555_800  # 2024-05-01 09:30 UTC


@pytest.fixture(scope="module")
def shop(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("shop"), "--dimensions", 32, "--max-passes", 5) as server:
        generated = generate_shop(time.time())
        server.client.upsert_items(generated.items)
        server.client.record_events(generated.events)
        server.client.wait_until_learned(180)
        eventually(lambda: server.client.status().index_version, "there is an index")
        yield server


def look_up(page, kind, text):
    page.get_by_label(f"{kind} id").fill(text)
    page.keyboard.press("Enter")


def test_it_follows_clicks_and_explains_and_stores_nothing(shop, page):
    before = shop.client.status().events
    page.goto(shop.url)
    expect(page.locator("#stored")).to_contain_text(f"{before:,}")
    expect(page.locator("#trainer")).to_contain_text("idle")
    expect(page.locator("#banners")).to_be_empty()
    expect(page.locator("#first-steps")).to_be_hidden()
    expect(page.locator("figure", has_text="index").locator("path[d*=L]")).to_have_count(2)

    page.get_by_role("link", name="Explore").click()
    expect(page.locator("#list .trending, #list .new")).to_have_count(12)
    look_up(page, "Item", "cycling-1")
    page.locator(".similar .name").first.click()
    expect(page.locator(".listed .name[title^=cycling]")).to_have_count(12)
    page.locator("#list").get_by_text("why?").first.click()
    expect(page.locator(".verdict")).to_contain_text("In the list: number 1 of")
    expect(page.locator("#item h3").first).to_have_text("Because of")
    expect(page.locator(".influences .name")).to_have_text(page.locator(".clicked").inner_text())
    page.locator(".clicked .name").click()
    expect(page.locator(".verdict")).to_contain_text("this visitor has seen it")

    look_up(page, "User", "shopper-7")
    newest, best = shop.client.history("shopper-7")[0], shop.client.recommend("shopper-7").items[0]
    expect(page.locator("#history .name").first).to_have_attribute("title", newest.item_id)
    expect(page.locator("#list .name").first).to_have_attribute("title", best.item_id)
    assert shop.client.status().events == before


def test_an_item_is_found_by_its_title(shop, page):
    page.goto(f"{shop.url}/#explore")
    look_up(page, "Item", "Tent")
    expect(page.locator(".matches .name").nth(1)).to_contain_text("Tent")
    page.locator(".matches").get_by_text("Deluxe Tent").click()
    expect(page.locator("#item .title")).to_have_text("Deluxe Tent")
    look_up(page, "Item", "tent classic")  # The only match is shown at once.
    expect(page.locator("#item .title")).to_have_text("Classic Tent")
    look_up(page, "Item", "deluxe")
    expect(page.locator("#item")).to_contain_text("The first 20 matches")
    look_up(page, "Item", "zeppelin")
    expect(page.locator("#item")).to_contain_text("No item has this id, or these words")


def test_a_low_place_does_not_read_as_a_recommendation(shop, page):
    page.goto(f"{shop.url}/#explore?clicked=music-1")
    low = shop.client.recommend(recent_item_ids=["music-1"], k=30).item_ids[-1]
    look_up(page, "Item", low)
    expect(page.locator(".verdict")).to_contain_text("Not in the list: number")
    expect(page.locator("#item h3").first).to_have_text("In its favour, but not enough")
    expect(page.locator("#item")).not_to_contain_text("Because of")


def test_a_look_up_is_in_the_url(shop, page):
    page.goto(f"{shop.url}/#explore")
    look_up(page, "User", "shopper-7")
    expect(page.locator("#list h2")).to_have_text("List for shopper-7")
    page.locator(".listed .name").first.click()
    look_up(page, "Item", "pets-1")
    expect(page.locator("#item h2")).to_have_text("“pets-1” for shopper-7")
    page.reload()
    expect(page.get_by_label("User id")).to_have_value("shopper-7")
    expect(page.locator(".clicked li")).to_have_count(1)
    expect(page.locator("#item .title")).to_have_text(shop.client.get_item("pets-1").title)
    page.go_back()
    expect(page.locator("#item h2")).to_have_text("Why, or why not?")


def test_a_double_click_adds_one_item(shop, page):
    page.goto(f"{shop.url}/#explore")
    page.locator(".listed .name").first.hover()
    for count in (1, 2):  # The list has changed by the time of the second click.
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator(".clicked li")).to_have_count(1)
    assert page.evaluate("location.hash").count("clicked=") == 1


def test_the_keyboard_keeps_its_place(shop, page):
    page.goto(f"{shop.url}/#explore")
    page.locator(".listed .name").first.press("Enter")
    expect(page.locator("#list")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#item")).to_be_focused()


def test_a_history_goes_on_past_its_first_page_and_its_times_say_utc(shop, page):
    events = [Event("regular", f"pets-{1 + n % 40}", time=MAY_DAY - 60 * n) for n in range(70)]
    shop.client.record_events(events)
    page.goto(f"{shop.url}/#explore?user=regular")
    expect(page.locator("#history li").first).to_contain_text("2024-05-01 09:30 UTC")
    for shown in (8, 58):
        expect(page.locator("#history")).to_contain_text(f"Newest {shown} of 70 events")
        page.get_by_text("Show older events").click()
    expect(page.locator("#history li")).to_have_count(70)
    expect(page.locator("#history li").last).to_contain_text("08:21 UTC")
    expect(page.get_by_text("Show older events")).to_be_hidden()


def test_a_pasted_space_is_dropped_unless_it_is_part_of_the_id(shop, page):
    shop.client.record_events([Event(" padded", "pets-1")])
    page.goto(f"{shop.url}/#explore")
    look_up(page, "User", " padded")
    expect(page.locator("#history li")).to_have_count(1)
    look_up(page, "User", " shopper-7 ")
    look_up(page, "Item", "pets-1 ")
    expect(page.get_by_label("User id")).to_have_value("shopper-7")
    expect(page.locator("#history li").nth(1)).to_be_visible()
    expect(page.locator("#item .title")).to_have_text(shop.client.get_item("pets-1").title)


def test_on_a_phone_a_long_type_fits_and_the_answer_to_why_is_on_the_screen(shop, phone):
    shop.client.record_events([Event("verbose", "pets-1", "w" * 64)])
    phone.goto(f"{shop.url}/#explore?user=verbose")
    row = phone.locator("#history li")
    assert row.locator(".name").bounding_box()["width"] > 120
    assert row.evaluate("row => row.scrollWidth <= row.clientWidth")
    phone.locator("#list").get_by_text("why?").first.click()
    expect(phone.locator(".verdict")).to_be_in_viewport(ratio=1)
    phone.get_by_role("link", name="Overview").click()
    expect(phone.locator("#types")).to_contain_text("w" * 64)


def test_markup_is_shown_as_text(shop, page):
    markup = "<img src=x><b>\"'&amp;?#</b>"
    shop.client.upsert_items([Item(markup, markup, [markup], numbers={markup: 1})])
    shop.client.record_events([Event(markup, markup, markup)])
    page.goto(f"{shop.url}/#explore")
    look_up(page, "User", markup)
    look_up(page, "Item", markup)
    for place in ("#history h2", "#history li", "#item .title", "#item .tags", "#types"):
        expect(page.locator(place)).to_contain_text(markup)
    assert page.locator("img").count() == 0
